"""The imperfections of a data set's devices, and drawing them for each row. `simulate` holds their physics."""

import functools
import math
from dataclasses import dataclass, replace

import torch

from relrir_torch.audio.clips import VoicedClips
from relrir_torch.dsp import convolve
from relrir_torch.errors import require
from relrir_torch.generate import hardships
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS, Scenes, played_rir
from relrir_torch.generate.some_rows import change_rows
from relrir_torch.generate.speech import as_clips
from relrir_torch.identify.drift import MAX_DRIFT
from relrir_torch.mic_array import MicArray
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.randomness import Draws
from relrir_torch.simulate.loudspeaker import loudspeaker_response, overdriven
from relrir_torch.simulate.microphone import RESPONSE_BANDS_HZ, block_direct_sound, echo_filter, microphone_response
from relrir_torch.simulate.recorder import Recorder

_LOW_CUT_HZ = (50, 200)  # the range in which small microphones roll off
# The microphones of an array are of one make, and each differs from that make's response by up to this much.
_SENSITIVITY_MISMATCH_DB = 1.0
_RESPONSE_MISMATCH_DB = 0.25  # in each half octave
_LOW_CUT_MISMATCH = 0.05  # as a share of the frequency

_CHEAP_SHARE = 0.4
_SPEAKER_LOW_CUT_HZ = (80, 900)  # from a smart speaker to a phone
_N_RESONANCES = 4
_RESONANCE_HZ = (300, 7000)
_RESONANCE_DB = (0, 14)
_RATTLE_DB = (-20, 5)  # the dense echoes inside the case, relative to the sound itself
_DECAYS_IN_RINGING = 3  # Ringing counts as over when it has fallen to 1/e³, which is -26 dB.
_RINGING_SHARE = (0.1, 1)  # of `ringing_ms`, for each resonance and for the case
_DRIVE_RANGE_DB = 30  # The quietest loudspeaker is driven this much less than the loudest.
_MAX_CONE_BIAS = 0.5

_HARDSHIP_SHARES = ("tiny_share", "rumble_share", "hum_share", "suppression_share", "auto_gain_share", "codec_share")


@dataclass(frozen=True, kw_only=True)
class Devices:
    """Imperfections, all off by default. Those marked ± are drawn uniformly for each row.

    The microphones of an array share them, and have one clock and one gain.

    Attributes:
        clock_offset_s: ± when the wearable starts recording.
        clock_drift_ppm: ± its clock's rate.
        align: Find and undo offset and drift before estimating. None does so if there are any.
        gain_db: ± the wearable's gain.
        response_db: ± its gain in each half octave, minimum phase, with a low cut at 50-200 Hz. Each microphone of
            an array then also differs a little from the others.
        clipping_db: It clips this far below its signal's peak.
        noise_slope_db: Its noise's slope per octave above 100 Hz: -3 is pink, -6 brown.
        talker_db: Level at the wearable of someone talking elsewhere in the room, relative to the signal.
        talker_corpus: What they say, given as for `Speech`.
        talker_reversed: In a row whose signal plays any of the talker's clips, the talker's speech runs backwards, so
            that it is no echo of the signal. None means yes for an array or a voice, and otherwise no.
        blocked_db: Attenuation of the direct sound, and of whatever arrives within about 1 ms of it.
        near_played_share: Share of rows whose near signal is the one played, not a microphone's.
        ringing_ms: Two in five loudspeakers are cheap ones, which lack bass and ring for up to this long.
        distortion_db: Those distort too. Their sound's RMS is at most this far below the level that saturates them.
        snr_spread_db: ± each row's SNR.
        talker_spread_db: ± each row's `talker_db`.
        tiny_share: Share of rows whose loudspeaker is tiny, with a steep low cut at 400-1500 Hz.
        rumble_share: Share of rows with rumble below 100-300 Hz, from 15 dB under the far signal to 15 dB over it.
        hum_share: Share of rows with mains hum, from 30 dB under the far signal to 5 dB over it.
        suppression_share: Share of rows whose wearable suppresses steady noise, by up to 6-20 dB.
        auto_gain_share: Share of rows whose wearable sets its own gain as it records.
        codec_share: Share of rows whose far recording went through an imitation of a lossy codec.
        spared_share: This share of the rows has none of those six, nor a recorded noise that has a share of its own.
            Their shares still count among all rows, so they meet more often in the rest.
    """

    clock_offset_s: float = 0.0
    clock_drift_ppm: float = 0.0
    align: bool | None = None
    gain_db: float = 0.0
    response_db: float = 0.0
    clipping_db: float = 0.0
    noise_slope_db: float = 0.0
    talker_db: float | None = None
    talker_corpus: VoicedClips | None = None
    blocked_db: float = 0.0
    near_played_share: float = 0.0
    ringing_ms: float | None = None
    distortion_db: float | None = None
    snr_spread_db: float | None = None
    talker_spread_db: float | None = None
    talker_reversed: bool | None = None
    tiny_share: float | None = None
    rumble_share: float | None = None
    hum_share: float | None = None
    suppression_share: float | None = None
    auto_gain_share: float | None = None
    codec_share: float | None = None
    spared_share: float | None = None

    def __post_init__(self) -> None:
        limits = {
            "clock_offset_s": (0, 30),
            "clock_drift_ppm": (0, 1e6 * MAX_DRIFT),
            "gain_db": (0, 60),
            "response_db": (0, 20),
            "clipping_db": (0, 60),
            "noise_slope_db": (-12, 12),
            "talker_db": (-100, 40),
            "blocked_db": (0, 100),
            "near_played_share": (0, 1),
            "ringing_ms": (0, 30),
            "distortion_db": (-20, 60),
            "snr_spread_db": (0, 60),
            "talker_spread_db": (0, 60),
            "spared_share": (0, 1),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name) or 0
            require(low <= value <= high, f"devices.{name} must be {low} to {high:g}, got {value}")
        for name in _HARDSHIP_SHARES:
            self.check_share(f"devices.{name}", getattr(self, name))
        require(self.talker_db is None or self.talker_corpus, "devices.talker_db needs a talker_corpus")
        for name in ("talker_spread_db", "talker_reversed"):
            require(self.talker_db is not None or not getattr(self, name), f"devices.{name} needs a talker_db")
        if self.talker_corpus is not None:
            object.__setattr__(self, "talker_corpus", as_clips(self.talker_corpus))

    @property
    def aligns(self) -> bool:
        """Whether the recordings are aligned before estimating."""
        return bool(self.clock_offset_s or self.clock_drift_ppm) if self.align is None else self.align

    def check_share(self, name: str, share: float | None) -> None:
        """Raise unless that share of all rows fits among those that are not spared."""
        most = round(1 - (self.spared_share or 0), 9)
        reason = ", which is what devices.spared_share leaves" if self.spared_share else ""
        require(0 <= (share or 0) <= most, f"{name} must be 0 to {most:g}{reason}, got {share}")

    def suffers(self, draws: Draws, hardship: str, share: float) -> torch.Tensor:
        """True for that share of all rows, none of which is spared. Shape (batch, 1)."""
        spared_share = self.spared_share or 0
        is_hit = draws.uniform(f"has {hardship}") * (1 - spared_share) < share
        return is_hit & ~draws.chance("is spared", spared_share)

    def alter_paths(self, scenes: Scenes, draws: Draws, sample_rate_hz: int, array: MicArray | None = None) -> Scenes:
        """The responses as these devices hear them, which is then what a filter should find."""
        far = scenes.far_rir
        if self.blocked_db:
            # The loss lasts until the direct sound has passed the whole array, from whatever side it comes.
            radius_m = array.offsets_m().norm(dim=-1).max().item() if array else 0
            direct_s = (scenes.distance_m[:, None].float() + radius_m) / SPEED_OF_SOUND_M_S
            far = block_direct_sound(far, for_all_mics(direct_s, far), self.blocked_db, RIR_LEAD_TAPS, sample_rate_hz)
        far = self.picked_up(far, draws, sample_rate_hz)
        if self.ringing_ms:
            loudspeaker = _cheap_loudspeakers(draws, self.ringing_ms, sample_rate_hz)
            near = convolve(scenes.near_rir.expand(len(far), -1), loudspeaker)
            scenes, far = replace(scenes, near_rir=near), convolve(far, for_all_mics(loudspeaker, far))
        if self.tiny_share:
            is_tiny = self.suffers(draws, "tiny loudspeaker", self.tiny_share)

            def without_bass(rir: torch.Tensor, own: Draws) -> torch.Tensor:
                return convolve(rir, for_all_mics(hardships.tiny_loudspeakers(own, sample_rate_hz), rir))

            near = change_rows(scenes.near_rir.expand(len(far), -1), is_tiny, draws, without_bass)
            scenes, far = replace(scenes, near_rir=near), change_rows(far, is_tiny, draws, without_bass)
        if not self.near_played_share:
            return replace(scenes, far_rir=far)
        played = self.near_is_played(draws)
        near = torch.where(played, played_rir(scenes.near_rir), scenes.near_rir)
        return replace(scenes, near_rir=near, far_rir=far, near_offset_m=scenes.near_offset_m * ~played[:, 0])

    def picked_up(self, far: torch.Tensor, draws: Draws, sample_rate_hz: int) -> torch.Tensor:
        """A sound or a response, (batch, time) or (batch, mics, time), after the wearable's own response and gain."""
        if self.response_db:
            gains_db = draws.uniform("response", len(RESPONSE_BANDS_HZ), -self.response_db, self.response_db).float()
            low_cut_hz = draws.uniform("low cut", 1, *_LOW_CUT_HZ).float()
            if far.ndim == 3:
                gains_db, low_cut_hz = _mismatched(gains_db, low_cut_hz, draws, far.shape[1])
            far = convolve(far, microphone_response(gains_db, low_cut_hz, sample_rate_hz))
        return far * for_all_mics(self.gain(draws), far)

    def radiated(self, played: torch.Tensor, draws: Draws) -> torch.Tensor:
        """What the loudspeakers make of the signals (batch, time), apart from their linear response."""
        if self.distortion_db is None:
            return played
        drive_db = -self.distortion_db - draws.uniform("drive", 1, 0, _DRIVE_RANGE_DB).float()
        bias = draws.uniform("cone bias", 1, 0, _MAX_CONE_BIAS).float()
        return overdriven(played, 10 ** (drive_db / 20), bias).where(_is_cheap(draws), played)

    def processed(self, far: torch.Tensor, draws: Draws, sample_rate_hz: int) -> torch.Tensor:
        """A recording, (batch, time) or (batch, mics, time), after the wearable's own processing."""
        channels = far if far.ndim == 3 else far[:, None]
        for name, share, stage in (
            ("suppression", self.suppression_share, hardships.noise_suppressed),
            ("automatic gain", self.auto_gain_share, hardships.automatically_gained),
            ("codec", self.codec_share, hardships.coded),
        ):
            if share:
                change = functools.partial(stage, sample_rate_hz=sample_rate_hz)
                channels = change_rows(channels, self.suffers(draws, name, share), draws, change)
        return channels if far.ndim == 3 else channels[:, 0]

    def gain(self, draws: Draws) -> torch.Tensor:
        """The wearable's gain, shape (batch, 1)."""
        return random_gain(draws, "gain", self.gain_db)

    def near_is_played(self, draws: Draws) -> torch.Tensor:
        """Shape (batch, 1)."""
        return draws.chance("near played", self.near_played_share)

    def wearable(self, draws: Draws) -> Recorder:
        """The wearable's recorder, with a clock for each row. Its gain is already in `alter_paths`."""
        recorder = Recorder(noise_slope_db=self.noise_slope_db, clipping_db=self.clipping_db)
        if not (self.clock_offset_s or self.clock_drift_ppm):
            return recorder
        return replace(
            recorder,
            offset_s=draws.uniform("offset", 1, -self.clock_offset_s, self.clock_offset_s),
            drift_ppm=draws.uniform("drift", 1, -self.clock_drift_ppm, self.clock_drift_ppm),
        )


def random_gain(draws: Draws, purpose: str, spread_db: float) -> torch.Tensor:
    """An amplitude within ±`spread_db` for each row, shape (batch, 1)."""
    return 10 ** (draws.uniform(purpose, 1, -spread_db, spread_db).float() / 20)


def for_all_mics(shared: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
    """A device's values (batch, n), shaped to broadcast against `far`, which may have a microphone axis."""
    return shared[:, None] if far.ndim == 3 else shared


def _mismatched(
    gains_db: torch.Tensor, low_cut_hz: torch.Tensor, draws: Draws, n_mics: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each microphone's own gains (batch, mics, bands) and low cut (batch, mics, 1), from those of their make."""

    def deviations(purpose: str, count: int, limit: float) -> torch.Tensor:
        return draws.uniform(purpose, n_mics * count, -limit, limit).float().unflatten(1, (n_mics, count))

    own_db = deviations("response mismatch", gains_db.shape[-1], _RESPONSE_MISMATCH_DB)
    own_db = own_db + deviations("sensitivity mismatch", 1, _SENSITIVITY_MISMATCH_DB)
    return gains_db[:, None] + own_db, low_cut_hz[:, None] * (1 + deviations("low cut mismatch", 1, _LOW_CUT_MISMATCH))


def _is_cheap(draws: Draws) -> torch.Tensor:
    return draws.chance("is cheap", _CHEAP_SHARE)


def _cheap_loudspeakers(draws: Draws, ringing_ms: float, sample_rate_hz: int) -> torch.Tensor:
    """Each row's loudspeaker as a filter (batch, taps). Those that are not cheap pass the sound as it is."""
    decay_ms = ringing_ms / _DECAYS_IN_RINGING * draws.log_uniform("ringing", 1 + _N_RESONANCES, *_RINGING_SHARE)
    cone = loudspeaker_response(
        draws.log_uniform("speaker low cut", 1, *_SPEAKER_LOW_CUT_HZ).float(),
        draws.log_uniform("resonances", _N_RESONANCES, *_RESONANCE_HZ).float(),
        draws.uniform("resonance heights", _N_RESONANCES, *_RESONANCE_DB).float(),
        decay_ms[:, 1:].float() / 1000,
        sample_rate_hz,
    )
    rattle = draws.normal("rattle", math.ceil(ringing_ms * sample_rate_hz / 1000))
    taps = convolve(
        cone, echo_filter(rattle, decay_ms[:, :1], draws.uniform("rattle level", 1, *_RATTLE_DB), sample_rate_hz)
    )
    return taps.where(_is_cheap(draws), torch.arange(taps.shape[-1], device=taps.device) == 0)


CONSUMER = Devices(clock_offset_s=0.5, clock_drift_ppm=80, gain_db=20, response_db=4, clipping_db=3, noise_slope_db=-3)
