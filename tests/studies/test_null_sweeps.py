def test_null_sweeps(run_study):
    figures = run_study("null_sweeps")
    for name in ("xgboost", "dnn", "rirnet"):
        assert figures[name]["error_spread_pct"] > 0 and figures[name]["3_jobs_one_run_claims_pct"] < 50
