"""Ordering unsynchronised microphones by their distance from the loudspeaker."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from relrir_torch.audio.recording import Source, as_recording
from relrir_torch.errors import require
from relrir_torch.pair import MicPair
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.judge.one_way import one_way_crossing
from relrir_torch.ranging.listening import listen
from relrir_torch.ranging.path import MIN_SAMPLES_PER_TAP, AcousticPath
from relrir_torch.ranging.untimed import general_model, with_volume
from relrir_torch.rows import Rows, join_rows

MAX_MICROPHONES = 64  # All responses are estimated in one batch, and this bounds its memory.

# These select from the bands and time spans of an energy profile; see `relrir_torch.features.shape`.
_BANDS = slice(3, 6)  # These are at 1, 2 and 4 kHz. In lower bands, the direct pulse outlasts its span.
_DIRECT_SPAN = 0  # The direct sound's span ends 1 ms after the first arrival.
_LATE_SPANS = slice(5, 10)


@dataclass(frozen=True)
class Microphone:
    """How near one microphone is to the loudspeaker.

    Attributes:
        name: Its recording's name.
        closeness_db: The measure that the ranking follows. It falls by about 5 dB when the distance doubles, and only
            its differences between microphones mean anything.
        c50_db: Relative C50, counted from the first arrival.
        drr_db: Relative DRR.
    """

    name: str
    closeness_db: float
    c50_db: float
    drr_db: float


@dataclass(frozen=True)
class Ranking:
    """The `microphones` from nearest to farthest, and in `ranking` their names in the same order."""

    ranking: list[str]
    microphones: list[Microphone]


def rank_microphones(
    near: Source, fars: Sequence[Source], *, near_channel: int | None = None, far_channel: int | None = None
) -> Ranking:
    """Order recordings of one sound in one room by distance. They need not share a clock or a gain.

    Args:
        near: The recording beside the loudspeaker, or the signal that it played.
        fars: One recording per microphone.
        near_channel: The near file's channel, counted from 1.
        far_channel: The channel of every far file.
    """
    require(
        2 <= len(fars) <= MAX_MICROPHONES,
        f"ranking takes 2 to {MAX_MICROPHONES} far recordings, got {len(fars)}",
    )
    near_sound, *far_sounds = listen(
        as_recording(near, near_channel), *(as_recording(far, far_channel) for far in fars), may_be_brief=True
    )
    matches = [
        one_way_crossing(near_sound, each).match for each in ProgressBar(far_sounds, "aligning", delay=2, leave=False)
    ]
    paths = _paths(matches)
    for far_sound, path in zip(far_sounds, paths, strict=True):
        path.require_room(near_sound.name, far_sound.name)
        path.match.require_band()
    rows = join_rows([path.rows(columns=general_model()[0].columns) for path in paths])
    closeness_db = closeness_in_one_room_db(rows, matches[0].ultrasonic)
    microphones = [
        Microphone(far_sound.name, *map(float, measures))
        for far_sound, *measures in zip(far_sounds, closeness_db, rows["c50_db"], rows["drr_db"], strict=True)
    ]
    microphones.sort(key=lambda microphone: -microphone.closeness_db)
    return Ranking([microphone.name for microphone in microphones], microphones)


def closeness_in_one_room_db(rows: Rows, ultrasonic: bool = False) -> np.ndarray:
    """`Microphone.closeness_db` of responses from one room, shape (rows,)."""
    ratio_db = direct_to_late_db(torch.from_numpy(rows["profile_db"])).numpy()
    if ultrasonic:  # The general model knows only audible sound.
        return ratio_db
    general, _ = general_model()
    # All share one volume. A guess from each response alone would move them against each other.
    volume_m3 = general.common_volume_m3(rows)
    model_db = -20 * np.log10(general.predict_m(with_volume(rows, volume_m3)))
    return (ratio_db + model_db) / 2  # They make different errors, so their mean is better than either.


def direct_to_late_db(profile_db: torch.Tensor) -> torch.Tensor:
    """The direct sound's energy over that of the late reverberation, from energy profiles (batch, bands, spans).

    Late reverberation is about the same all over a room, so it is a reference level that needs no known gain.
    Taking the ratio band by band cancels each microphone's frequency response too. The result has shape (batch,).
    """
    energy = 10 ** (profile_db[:, _BANDS] / 10)
    ratios = energy[..., _DIRECT_SPAN] / energy[..., _LATE_SPANS].sum(-1)
    return (10 * ratios.log10()).mean(-1)


def _paths(matches: list[Match]) -> list[AcousticPath]:
    """The matches' responses, estimated in one batch so that all have the same length."""
    pairs = [match.pair for match in matches]
    batch = MicPair(
        near=pad_sequence([pair.near[0] for pair in pairs], batch_first=True),
        far=pad_sequence([pair.far[0] for pair in pairs], batch_first=True),
        n_valid=torch.cat([pair.n_valid for pair in pairs]),
        sample_rate_hz=pairs[0].sample_rate_hz,
    )
    preprocessing = general_model()[1]
    n_taps = min(preprocessing.n_taps, int(batch.n_valid.min()) // MIN_SAMPLES_PER_TAP)
    found = preprocessing.estimator.identify(batch, n_taps)
    return [AcousticPath(match, preprocessing, found.of_row(row)) for row, match in enumerate(matches)]
