"""Whether a model's interval still holds in a room that it has not seen, and stays narrow in its own."""

import numpy as np

from relrir_torch.models import Model
from relrir_torch.pipeline.benchmark import Entrant, score_models
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows, count_rows, take
from studies.calibration import COUNTS, calibrated, calibration_figures
from studies.context import BySize, Context, Figures
from studies.general_rows import by_room, measured_rows
from studies.scoring import mean_figures, over_splits

SIZE = BySize(published="n_positions=2000", tiny="n_positions=20 trainer.max_epochs=1")
# Fewer than about 300 rows outline one room so loosely that a bare room of like size passes for it.
_ONE_ROOM_SIZE = BySize(published=SIZE.published, tiny="n_positions=400 trainer.max_epochs=1")
_UNLIKE_DEVICES = "devices=consumer devices.near_played_share=0.5"
# From the narrowest training to one that is more like real rooms. The study `real_rooms` has the everyday ones.
JOBS = {
    "small room, xgboost": "room=small model=xgboost",
    "small room, rirnet": "room=small model=rirnet",
    "random rooms, rirnet": "room=random model=rirnet",
    "furnished rooms, rirnet": f"room=furnished {_UNLIKE_DEVICES} model=rirnet",
}


def domain(context: Context) -> Figures:
    """Models from `train`, and each measured room's calibrations, are used in the (other) measured rooms."""
    return {"trained": _trained(context), "calibrated": _calibrated(context)}


def _trained(context: Context) -> Figures:
    jobs = {}
    for name, job in JOBS.items():
        size = context.sized(_ONE_ROOM_SIZE if "room=small" in job.split() else SIZE)
        jobs[name] = context.train(f"{job} estimator=wiener {size} n_runs=1")
    table = score_models({name: folder for name, (_, folder) in jobs.items()}, context.recordings)["table"]
    figures = {}
    for name, (trained, _) in jobs.items():
        (at_home,) = trained["interval"].values()
        measured = {split: given["nothing"][name] for split, given in table.items()}
        figures[name] = {"command": trained["command"], "at_home": at_home, **measured}
    return figures


def _calibrated(context: Context) -> list[Figures]:
    """Each room is calibrated without its volume and with it, where that is known, and is then used without one."""
    general, recordings, counts = Entrant.open("general"), context.recordings, context.sized(COUNTS)
    rooms = by_room(measured_rows(general, recordings))
    curve = []
    for count in ProgressBar(sorted({counts[0], counts[len(counts) // 2], counts[-1]}), "calibrations", leave=False):
        elsewhere: dict[str, list[Figures]] = {name: [] for name in rooms}
        at_home: dict[str, list[Figures]] = {name: [] for name in rooms}
        for home, rows in rooms.items():
            for seed, volume_m3 in enumerate((None, rows["room_volume_m3"][0])):
                order = np.random.default_rng(seed).permutation(count_rows(rows))
                known, rest = (take(rows, part) for part in np.split(order, [min(count, len(order) - 1)]))
                model = calibrated(general.model, with_volume(known, volume_m3))
                at_home[home].append(_known(model, rest))
                for name in (name for name in rooms if name != home):
                    figures = calibration_figures(model, general.model, rooms[name])
                    elsewhere[name].append(figures | _known(model, rooms[name]))
        means = {
            where: over_splits({name: mean_figures(each) for name, each in found.items()}, recordings)
            for where, found in {"other_rooms": elsewhere, "at_home": at_home}.items()
        }
        curve.append({"n_positions": count} | means)
    return curve


def _known(model: Model, rows: Rows) -> Figures:
    return {"taken_for_its_room_pct": 100 * model.knows(with_volume(rows, None), rows["distance_m"]).mean()}
