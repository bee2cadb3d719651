"""A batch of row indices in, data set rows out, all on one device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from relrir_torch.dsp import convolve
from relrir_torch.features import decay_curve_db, relative_features
from relrir_torch.features.shape import response_shape
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.room import Scenes
from relrir_torch.identify import first_arrival, gcc_phat_distance_m, npm_db, true_relative_response
from relrir_torch.pair import SPEED_OF_SOUND_M_S, MicPair, check_finite
from relrir_torch.randomness import Draws

Rows = dict[str, np.ndarray]  # columns by name, each with one entry per row
KEPT_TAPS = 2048


@dataclass(frozen=True)
class Recordings:
    """What the two microphones heard, with the truth behind it.

    Attributes:
        pair: The recordings, at the analysis rate.
        scenes: The rooms' responses and geometry.
        true_taps: Eq. (10) with the estimator's length and lead, shape (batch, n_taps).
        clips: The speech clips of each row.
    """

    pair: MicPair
    scenes: Scenes
    true_taps: torch.Tensor
    clips: list[str]


def record(recipe: Recipe, rows: torch.Tensor) -> Recordings:
    """Simulate the rows with these indices, shape (batch,), on that tensor's device."""
    signal, draws = recipe.signal, Draws(recipe.seed, rows)
    scenes = recipe.room.scenes(draws, signal.simulation_rate_hz, signal.ultrasonic)
    source, clips = signal.waveforms(draws, recipe.room.folds(rows))
    rirs = torch.stack(torch.broadcast_tensors(scenes.near_rir, scenes.far_rir))
    near, far = signal.to_analysis_rate(convolve(source, rirs))
    noise = draws.normal("noise", far.shape[-1])
    far = far + noise * (far.norm(dim=-1) / noise.norm(dim=-1) * 10 ** (-recipe.snr_db / 20))[:, None]
    # Eq. (10) is taken before the shift, whose sharp band edges would ring on before time zero.
    ratio = signal.simulation_rate_hz / signal.analysis_rate_hz
    lead_taps, spare = recipe.estimator.lead_taps, signal.analysis_rate_hz // 10 * signal.ultrasonic
    true_taps = true_relative_response(
        scenes.near_rir,
        scenes.far_rir,
        n_taps=round((recipe.n_taps + spare) * ratio),
        lead_taps=round((spare or lead_taps) * ratio),
    )
    true_taps = ratio * signal.to_analysis_rate(true_taps)[:, spare and spare - lead_taps :]
    return Recordings(MicPair.whole(near, far, signal.analysis_rate_hz), scenes, true_taps[:, : recipe.n_taps], clips)


def generate_rows(recipe: Recipe, rows: Sequence[int], device: torch.device | str = "cpu") -> Rows:
    """Simulate, estimate and describe rows. Only the columns leave `device`; see docs/data.md for them."""
    index = torch.tensor(rows, dtype=torch.int64, device=device)
    heard = record(recipe, index)
    pair, scenes, lead_taps = heard.pair, heard.scenes, recipe.estimator.lead_taps
    taps = recipe.estimator(pair, recipe.n_taps, heard.true_taps)
    arrival_tap = first_arrival(taps, envelope=recipe.signal.ultrasonic)
    features = relative_features(
        taps,
        pair.near,
        pair.far,
        pair.sample_rate_hz,
        lead_taps=lead_taps,
        decay_fit_db=recipe.decay_fit_db,
        direct_tap=arrival_tap,
    )
    shape = response_shape(taps, arrival_tap)
    flight_m = (arrival_tap - lead_taps) * SPEED_OF_SOUND_M_S / pair.sample_rate_hz
    values = {
        "position_m": scenes.position_m,
        "distance_m": scenes.distance_m,
        **features.as_dict(),
        "gcc_phat_m": gcc_phat_distance_m(pair),
        "first_arrival_m": flight_m + scenes.near_offset_m,
        "npm_db": npm_db(heard.true_taps, taps),
        "level_db": 20 * taps.norm(dim=-1).log10(),
        "decay_db": decay_curve_db(taps)[:, lead_taps :: pair.sample_rate_hz // 100],
        "taps": torch.nn.functional.pad(taps, (0, KEPT_TAPS))[:, :KEPT_TAPS],
        "opening": shape.opening,
        "profile_db": shape.profile_db,
    }
    check_finite(**values)
    labels = {"row": index, "fold": recipe.room.folds(index), "room_id": scenes.room_id}
    columns = labels | {name: value.float().contiguous() for name, value in values.items()}
    return {name: value.cpu().numpy() for name, value in columns.items()} | {"clips": np.array(heard.clips)}
