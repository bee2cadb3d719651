"""How well `relrir geometry` locates unsynchronised devices that play in turn."""

import numpy as np

from relrir_torch.applications.geometry.fitting import align
from relrir_torch.progress import ProgressBar
from relrir_torch.simulate.recorder import take_turns
from studies.context import SIGNALS, BySize, Context, Figures
from studies.recordings import RATE_HZ, SPACING_M, as_files, random_recorder, relrir, simulated_devices, sound

N_DEVICES = BySize(published=6, tiny=4)  # four are the fewest that span three dimensions
N_ROOMS_PER_SIGNAL = BySize(published=5, tiny=1)
TURN_S = BySize(published=4, tiny=3)

_FIRST_CASE = 500  # above the cases of the study `timing`, so that the rooms are others
_GAP_S = 0.5  # of silence around each turn, in which most of the room's echo dies away


def geometry(context: Context) -> Figures:
    """The RMS error of the devices' positions in 3-D, beside that of placing them all at their centre."""
    figures = {}
    for turn, signal in enumerate(SIGNALS):
        cases = _FIRST_CASE + turn + len(SIGNALS) * np.arange(context.sized(N_ROOMS_PER_SIGNAL))
        layouts = [_locate(context, signal, index) for index in ProgressBar(cases.tolist(), signal, leave=False)]
        errors_cm = [_rms_cm(found_m - true_m) for true_m, found_m in layouts if found_m is not None]
        spreads_cm = [_rms_cm(true_m - true_m.mean(0)) for true_m, _ in layouts]
        figures[signal] = {
            "n": len(layouts),
            "refused": len(layouts) - len(errors_cm),
            "rms_cm": np.sqrt(np.mean(np.square(errors_cm))),
            "worst_cm": max(errors_cm),
            "all_at_the_centre_rms_cm": np.sqrt(np.mean(np.square(spreads_cm))),
        }
    return figures


def _locate(context: Context, signal: str, index: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The true and the found positions in one room, each of shape (devices, 3). None stands for a refusal."""
    devices = range(context.sized(N_DEVICES))
    rirs, speakers_m = simulated_devices(index, len(devices))
    turns = [sound(context, signal, index + k, context.sized(TURN_S), "turn") for k in devices]
    heard, remote_rms = take_turns(turns, rirs, round(_GAP_S * RATE_HZ))
    recordings = [random_recorder(index, f"device {k}").capture(heard[k], RATE_HZ, remote_rms[k]) for k in devices]
    with as_files(recordings) as files:
        result = relrir("geometry", *files, "--offset-m", SPACING_M)
    true_m = speakers_m.numpy()
    if not result:
        return true_m, None
    # Distances fix a layout only up to a shift, a rotation and a mirror image.
    return true_m, align(np.array([result["coordinates_m"][str(file)] for file in files]), true_m)


def _rms_cm(offsets_m: np.ndarray) -> float:
    """The root mean square length of vectors (devices, 3)."""
    return float(100 * np.sqrt(np.square(offsets_m).sum(-1).mean()))
