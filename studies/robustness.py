"""Every method, trained with ideal devices, under each imperfection."""

from relrir_torch.models import load_model
from relrir_torch.pipeline.evaluate import BASE_COLUMNS, evaluate
from relrir_torch.ranging.estimate import GENERAL_MODEL_DIR
from relrir_torch.report.page import Page
from relrir_torch.report.run_figures import comparison_figure
from relrir_torch.report.style import label, save_figure
from studies.context import Context, Figures
from studies.networks import SMALL_ROOM

SCENE = "room=small estimator=wiener n_positions=150 seed=1"
CASES = {
    "ideal": "",
    "offset ±10 ms, not aligned": "devices.clock_offset_s=0.01 devices.align=false estimator.lead_taps=192",
    "offset ±0.5 s": "devices.clock_offset_s=0.5",
    "drift ±20 ppm, not aligned": "devices.clock_drift_ppm=20 devices.align=false",
    "drift ±80 ppm": "devices.clock_drift_ppm=80",
    "gain ±20 dB": "devices.gain_db=20",
    "response ±4 dB": "devices.response_db=4",
    "clipping by 12 dB": "devices.clipping_db=12",
    "pink noise at 10 dB SNR": "devices.noise_slope_db=-3 snr_db=10",
    "talker at 0 dB": "devices.talker_db=0 signal.corpus=CORPUS",
    "direct path blocked by 10 dB": "devices.blocked_db=10",
    "consumer": "devices=consumer",
}


def robustness(context: Context) -> Figures:
    """Also writes robustness.png beside the results, and robustness.html in the work folder."""
    trained, folder = context.train(SMALL_ROOM)
    models = {path.name: load_model(path)[0] for path in sorted((folder / "models").iterdir())}
    models["general"] = load_model(GENERAL_MODEL_DIR)[0]
    columns = [*{*BASE_COLUMNS, *(column for model in models.values() for column in model.columns)}]
    errors = {}
    for case, overrides in CASES.items():
        summary = evaluate(context.rows(f"{SCENE} {overrides}", columns), models, 10, fit=False).summary()
        errors[case] = {method: error["mean"] for method, error in summary["relative_error_pct"].items()}

    figure = comparison_figure(list(errors), list(errors.values()), "Simulated small room, white noise")
    save_figure(figure, context.results_dir / "robustness.png")
    page = Page("Robustness to imperfect devices")
    page.text(f"All but the general model come from `{trained['command']}`, and are tested on `{SCENE}`.")
    page.figure(figure, "Relative error of each method under each imperfection")
    header = ["Devices", *map(label, errors["ideal"])]
    page.table("Mean relative error (%)", header, [[case, *row.values()] for case, row in errors.items()])
    page.write(context.work_dir / "robustness.html")
    return {
        "trained_by": trained["command"],
        "tested_on": SCENE,
        "overrides": CASES,
        "relative_error_pct": errors,
    }
