"""How much each imperfection of real devices hurts models that were trained with ideal ones."""

import numpy as np
from matplotlib.figure import Figure

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.models import load_model
from relrir_torch.models.saved import GENERAL_MODEL_DIR
from relrir_torch.pipeline.evaluate import evaluate
from relrir_torch.pipeline.experiment import BASE_COLUMNS
from relrir_torch.report.page import Page
from relrir_torch.report.style import colour, label, panels, save_figure
from relrir_torch.targets import DISTANCE
from studies.context import BySize, Context, Figures
from studies.networks import fixed_room_overrides

N_TEST_POSITIONS = BySize(published=150, tiny=2)
# The name that the figure shows for each imperfection, and the overrides that bring it about.
IMPERFECTIONS = {
    "ideal": "",
    # A lead of 192 taps is 12 ms, so the filter still holds a direct sound that comes 10 ms early.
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
    """Each method's error under each imperfection.

    Also writes robustness.png beside the results, and robustness.html in the work folder.
    """
    trained, folder = context.train(fixed_room_overrides(context, "small", "white"))
    models = {path.name: load_model(path)[0] for path in sorted((folder / "models").iterdir())}
    models["general"] = load_model(GENERAL_MODEL_DIR)[0]
    columns = [
        *{
            *BASE_COLUMNS,
            *DISTANCE.baselines.values(),
            *(column for model in models.values() for column in model.columns),
        }
    ]
    # The training used seed 0, so these positions are new.
    scene = f"room=small estimator=wiener n_positions={context.sized(N_TEST_POSITIONS)} seed=1"
    n_runs = min(N_FOLDS, context.sized(N_TEST_POSITIONS))  # one for each fold that has a row

    errors_pct = {}
    for imperfection, overrides in IMPERFECTIONS.items():
        summary = evaluate(context.rows(f"{scene} {overrides}", columns), models, n_runs, fit=False).summary()
        del summary["relative_error_pct"]["constant"]  # No imperfection changes it, as the mean distance shows.
        errors_pct[imperfection] = {method: error["mean"] for method, error in summary["relative_error_pct"].items()}
    _write_figure_and_page(context, errors_pct, trained["command"], scene)
    return {
        "trained_by": trained["command"],
        "tested_on": scene,
        "overrides": IMPERFECTIONS,
        "relative_error_pct": errors_pct,
    }


def _write_figure_and_page(context: Context, errors_pct: Figures, trained_by: str, scene: str) -> None:
    figure = _errors_figure(list(errors_pct), list(errors_pct.values()), "Simulated small room, white noise")
    save_figure(figure, context.results_dir / "robustness.png")
    page = Page("Robustness to imperfect devices")
    page.text(f"All but the general model come from `{trained_by}`, and are tested on `{scene}`.")
    page.figure(figure, "Relative error of each method under each imperfection")
    header = ["Devices", *map(label, errors_pct["ideal"])]
    lines = [[imperfection, *by_method.values()] for imperfection, by_method in errors_pct.items()]
    page.table("Mean relative error (%)", header, lines)
    page.write(context.work_dir / "robustness.html")


def _errors_figure(cases: list[str], errors_pct: list[dict[str, float]], what_varies: str) -> Figure:
    """One line of markers per case, one marker per method, on a logarithmic axis."""
    figure, ((axes,),) = panels(size=(9, 1.6 + 0.3 * len(cases)))
    for index, method in enumerate(dict.fromkeys(name for case in errors_pct for name in case)):
        values = [max(case.get(method, np.nan), 0.01) for case in errors_pct]
        axes.plot(values, range(len(cases)), "osD^vPX*<>h"[index % 11], color=colour(index), label=label(method))
    axes.set_yticks(range(len(cases)), map(label, cases))
    axes.set(
        xscale="log",
        xlabel="Mean relative error (%; lower values are drawn at 0.01)",
        ylim=(len(cases) - 0.5, -0.5),
    )
    axes.set_title(label(what_varies), loc="left")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper")
    return figure
