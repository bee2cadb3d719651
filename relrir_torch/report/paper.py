"""The figures that Nespoli, Barreda and Naylor (2022) report."""

from typing import Any

ROOMS = ("small", "medium", "large")
SIGNALS = ("white", "speech")

# Figs. 2 and 4: mean and variance of the relative error in percent, by room.
_ERRORS = {
    ("white", "xgboost"): ((9.01, 0.24), (10.25, 0.23), (11.98, 0.32)),
    ("white", "dnn"): ((9.96, 0.37), (10.98, 0.38), (12.47, 0.66)),
    ("white", "gcc_phat"): ((11.7, 0.18), (19.2, 0.29), (23.7, 0.38)),
    ("speech", "xgboost"): ((15.57, 0.22), (17.51, 0.28), (18.67, 0.35)),
    ("speech", "dnn"): ((15.82, 0.58), (18.71, 0.62), (20.90, 0.94)),
}

# Table 1, in the order of FEATURE_NAMES and then distance.
CORRELATIONS = (
    (1.00, -0.32, -0.43, 0.18, -0.50, 0.49),
    (-0.32, 1.00, 0.83, -0.27, 0.91, -0.56),
    (-0.43, 0.83, 1.00, -0.29, 0.88, -0.79),
    (0.18, -0.27, -0.29, 1.00, -0.32, 0.29),
    (-0.50, 0.91, 0.88, -0.32, 1.00, -0.78),
    (0.49, -0.56, -0.79, 0.29, -0.78, 1.00),
)

_P_VALUES = {"srr_db": ("0.34", "0.31", "0.68"), "c50_db": ("0.015", "0.001", "< 0.001")}


def errors_pct(room: str, signal: str) -> dict[str, dict[str, float]]:
    """The paper's `mean` and `variance` by method; empty for a condition that it lacks."""
    return {
        method: dict(zip(("mean", "variance"), values[ROOMS.index(room)], strict=True))
        for (its_signal, method), values in _ERRORS.items()
        if its_signal == signal and room in ROOMS
    }


def errors_pct_beside(statistics: dict[str, Any]) -> dict[str, dict[str, float]]:
    """`errors_pct` for a condition's statistics; empty unless their `paper_scene` names a room and a signal."""
    return errors_pct(*statistics["paper_scene"]) if statistics["paper_scene"] else {}


def p_value(room: str, signal: str, model: str, feature: str) -> str:
    """What the paper says of its t-test for leaving a feature out; empty if nothing."""
    if signal != "white":
        return "< 0.05" if signal == "speech" else ""
    return _P_VALUES[feature][ROOMS.index(room)] if model == "xgboost" and feature in _P_VALUES else ""
