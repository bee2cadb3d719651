"""Whether a model's interval still holds in a room that it has not seen, and stays narrow in its own."""

import itertools

import numpy as np
from tqdm import tqdm

from relrir_torch.models import load_model
from relrir_torch.models.echonet_calibration import CalibratedEchoNet
from relrir_torch.ranging.estimate import path_for
from relrir_torch.ranging.untimed import answer, with_volume
from relrir_torch.rows import Rows, take
from studies.calibration import COUNTS, calibrated, calibration_figures
from studies.context import BySize, Context, Figures
from studies.general_scale import scaled_without, unscaled_network
from studies.measured_sound import MeasuredSound, mean_figures, measured_sound
from studies.scoring import interval_figures

SIZE = BySize(published="n_positions=2000", tiny="n_positions=20 trainer.max_epochs=1")
_UNLIKE_DEVICES = "devices=consumer devices.near_played_share=0.5"
# From the narrowest training to the one that is most like real rooms, and so the hardest to tell from them.
JOBS = {
    "small room, xgboost": "room=small model=xgboost",
    "small room, rirnet": "room=small model=rirnet",
    "random rooms, rirnet": "room=random model=rirnet",
    "furnished rooms, rirnet": f"room=furnished {_UNLIKE_DEVICES} model=rirnet",
    "everyday rooms, rirnet": f"room=everyday {_UNLIKE_DEVICES} model=rirnet",
}


def domain(context: Context) -> Figures:
    """Models from `train`, and each measured room's calibrations, are used in the (other) measured rooms."""
    sound = measured_sound(context)
    return {
        "trained": {name: _trained(context, sound, overrides) for name, overrides in JOBS.items()},
        "calibrated": _calibrated(context, sound),
    }


def _trained(context: Context, sound: MeasuredSound, overrides: str) -> Figures:
    trained, folder = context.train(f"{overrides} estimator=wiener {context.sized(SIZE)} n_runs=1")
    model, preprocessing = load_model(folder)
    paths = (path_for(match, preprocessing) for match in tqdm(sound.matches, overrides, leave=False))
    answers = [answer(path, model, "", None) for path in paths]
    answers_m, intervals_m = (
        np.array([each.distance_m for each in answers]),
        np.array([each.interval_m for each in answers]),
    )
    rooms = (sound.rows["fold"] == fold for fold in range(len(sound.room_names)))
    by_room = [interval_figures(answers_m[own], intervals_m[own], sound.rows["distance_m"][own]) for own in rooms]
    (at_home,) = trained["interval"].values()
    return {"command": trained["command"], "at_home": at_home, "measured": mean_figures(by_room)}


def _calibrated(context: Context, sound: MeasuredSound) -> list[Figures]:
    """Each room is calibrated without its volume, and with it where that is known, and is then used without one."""
    rows, network, counts = sound.rows, unscaled_network(context), context.sized(COUNTS)
    rooms = [take(rows, rows["fold"] == fold) for fold in range(len(sound.room_names))]
    generals = [scaled_without(network, rows, fold) for fold in range(len(rooms))]
    untold = [with_volume(room, None) for room in rooms]
    curve = []
    for count in tqdm((counts[0], counts[len(counts) // 2], counts[-1]), "calibrations", leave=False):
        elsewhere, at_home = [], []
        for home, tested in itertools.product(range(len(rooms)), repeat=2):
            order = np.random.default_rng([home, tested]).permutation(len(rooms[home]["fold"]))
            known = take((rooms if tested % 2 else untold)[home], order[: min(count, len(order) - 1)])
            model, test = calibrated(generals[tested], known), untold[tested]
            if home != tested:
                elsewhere.append(calibration_figures(model, generals[tested], test) | _known(model, test))
            at_home.append(_known(model, take(untold[home], order[len(known["fold"]) :])))
        curve.append({"n_positions": count, "other_rooms": mean_figures(elsewhere), "at_home": mean_figures(at_home)})
    return curve


def _known(model: CalibratedEchoNet, rows: Rows) -> Figures:
    return {"taken_for_its_room_pct": 100 * model.knows(rows, rows["distance_m"]).mean()}
