"""The first arrival's azimuth in unseen everyday rooms, beside methods that hear only the array."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.generate import Recipe
from relrir_torch.generate.rows import generate_rows
from relrir_torch.identify.direction import find_direction
from relrir_torch.metrics import mean_error_pct
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.untimed import general_model, with_volume
from relrir_torch.rows import Rows, join_rows
from studies.context import SIGNALS, BySize, Context, Figures
from studies.recordings import RATE_HZ, TEST_SEED
from studies.scoring import azimuth_errors_deg, azimuth_figures, leave_one_out_constants_m

SCENE = f"room=everyday room.positions_per_room=1 array=circle estimator=wiener {SIGNALS['speech']}"
CONDITIONS = {"alone": "", "second_talker": "devices.talker_db=0"}
TUNING_SEED = 11  # The direction finder's constants were chosen on this seed too.
N_ROOMS = BySize(published=400, tiny=3)
N_TUNING_ROOMS = BySize(published=60, tiny=1)
BANDS_HZ = BySize(published=((300, 3500), (300, 7500), (1500, 5000), (2500, 7500)), tiny=((1500, 2500),))

_ARRAY_METHODS = {"srp_phat": "SRP", "music": "MUSIC", "norm_music": "NormMUSIC"}
_FRAME_SAMPLES = 256
_BATCH_ROWS = 4
_COLUMNS = "response", "far", "azimuth_deg", "elevation_deg", "distance_m", "first_arrival_m"


def direction(context: Context) -> Figures:
    """Each array method takes the band that suits it best on other rooms. Then every method is scored once."""
    figures: Figures = {"scene": SCENE, "seed": TEST_SEED, "n": context.sized(N_ROOMS)}
    for condition, overrides in CONDITIONS.items():
        # The general model's preprocessing aligns the clocks, so no direction below rests on a shared one.
        recipe = context.dataset(f"{SCENE} {overrides}").recipe.prepared_as(general_model()[1])
        assert recipe.array
        offsets_m = recipe.array.offsets_m()
        bands_hz, constant_deg = _tune(context, replace(recipe, seed=TUNING_SEED), offsets_m)
        batches = _batches(replace(recipe, seed=TEST_SEED), context.sized(N_ROOMS))
        rows = join_rows([_answered(batch, offsets_m, bands_hz) for batch in batches])
        rows["constant"] = np.full(len(rows["azimuth_deg"]), constant_deg)
        methods = "arrival_times", *_ARRAY_METHODS, "nearer_of_two", "constant"
        figures[condition] = {
            "bands_hz": bands_hz,
            "first_arrival": azimuth_figures(rows["first_arrival"], rows["azimuth_deg"], rows["doubt_deg"]),
            **{method: azimuth_figures(rows[method], rows["azimuth_deg"]) for method in methods},
            "distance": _distance_figures(rows, offsets_m.numpy()),
        }
    return figures


def _heard_columns() -> list[str]:
    """What the general model reads of each microphone."""
    return [name for name in general_model()[0].columns if name != VOLUME_COLUMN]


def _batches(recipe: Recipe, n_rooms: int) -> Iterator[Rows]:
    columns = [*_COLUMNS, *_heard_columns()]
    for first in ProgressBar(range(0, n_rooms, _BATCH_ROWS), "rooms", leave=False):
        yield generate_rows(recipe, range(first, min(first + _BATCH_ROWS, n_rooms)), columns=columns)


def _tune(context: Context, recipe: Recipe, offsets_m: torch.Tensor) -> tuple[dict[str, tuple[int, int]], float]:
    """The band with the least mean error for each array method, and the constant with the least."""
    rows = join_rows(list(_batches(recipe, context.sized(N_TUNING_ROOMS))))

    def best_band_hz(method: str) -> tuple[int, int]:
        def error_deg(band_hz: tuple[int, int]) -> float:
            answers_deg = [_array_answers_deg(method, far, offsets_m, band_hz)[0] for far in rows["far"]]
            return float(azimuth_errors_deg(answers_deg, rows["azimuth_deg"]).mean())

        return min(context.sized(BANDS_HZ), key=error_deg)

    constant_deg = azimuth_errors_deg(np.arange(360)[:, None], rows["azimuth_deg"]).mean(-1).argmin()
    return {method: best_band_hz(method) for method in _ARRAY_METHODS}, float(constant_deg)


def _array_answers_deg(
    method: str, far: np.ndarray, offsets_m: torch.Tensor, band_hz: tuple[int, int], n_sources: int = 1
) -> np.ndarray:
    """What pyroomacoustics makes of the array's sound (mics, time), on a grid of whole degrees."""
    from pyroomacoustics import doa  # Only this study needs it.

    window = torch.hann_window(_FRAME_SAMPLES)
    frames = torch.stft(torch.from_numpy(far), _FRAME_SAMPLES, _FRAME_SAMPLES // 2, window=window, return_complex=True)
    finder = doa.algorithms[_ARRAY_METHODS[method]](
        offsets_m[:, :2].T.numpy(), RATE_HZ, _FRAME_SAMPLES, num_src=n_sources, n_grid=360
    )
    finder.locate_sources(frames.numpy(), freq_range=list(band_hz))
    return np.degrees(finder.azimuth_recon)


def _answered(batch: Rows, offsets_m: torch.Tensor, bands_hz: dict[str, tuple[int, int]]) -> Rows:
    """The rows with each method's answer in place of their sound."""
    found = find_direction(torch.from_numpy(batch["response"]), offsets_m, RATE_HZ)
    rows = {name: column for name, column in batch.items() if name not in ("response", "far")}
    rows |= {"first_arrival": found.azimuth_deg.numpy(), "doubt_deg": found.doubt_deg.numpy()}
    # The strongest simple method fits a plane wave to each microphone's own first arrival, by least squares.
    lead_m = batch["first_arrival_m"].mean(-1, keepdims=True) - batch["first_arrival_m"]
    x, y = np.linalg.lstsq(offsets_m[:, :2].numpy(), lead_m.T)[0]
    rows["arrival_times"] = np.degrees(np.arctan2(y, x))
    for method, band_hz in bands_hz.items():
        rows[method] = np.array([_array_answers_deg(method, far, offsets_m, band_hz)[0] for far in batch["far"]])
    # An array alone cannot tell which talker is meant. This answer is told: it is the peak nearer to the truth.
    peaks_deg = [_array_answers_deg("norm_music", far, offsets_m, bands_hz["norm_music"], 2) for far in batch["far"]]
    pairs = zip(peaks_deg, batch["azimuth_deg"], strict=True)
    return rows | {"nearer_of_two": np.array([each[azimuth_errors_deg(each, truth).argmin()] for each, truth in pairs])}


def _distance_figures(rows: Rows, offsets_m: np.ndarray) -> Figures:
    """The first microphone's errors against its own distance, and those of all against the centre's."""
    centre_m, azimuth, elevation = (
        rows["distance_m"],
        np.radians(rows["azimuth_deg"]),
        np.radians(rows["elevation_deg"]),
    )
    towards = np.stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1
    )
    first_m = np.linalg.norm(centre_m[:, None] * towards - offsets_m[0], axis=-1)
    each_mic = (
        with_volume({name: rows[name][:, mic] for name in _heard_columns()}, None) for mic in range(len(offsets_m))
    )
    model_m, timed_m = np.stack([general_model()[0].predict_m(each) for each in each_mic], -1), rows["first_arrival_m"]
    return {
        "general_model_one_pct": mean_error_pct(model_m[:, 0], first_m),
        "general_model_all_pct": mean_error_pct(np.exp(np.log(model_m).mean(-1)), centre_m),
        "timing_one_pct": mean_error_pct(timed_m[:, 0], first_m),
        "timing_all_pct": mean_error_pct(np.median(timed_m, -1), centre_m),
        "constant_pct": mean_error_pct(leave_one_out_constants_m(centre_m), centre_m),
    }
