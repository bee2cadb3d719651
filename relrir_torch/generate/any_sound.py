"""Whatever people and ranging systems play: noise, voices, music and probes; once, briefly, or again and again."""

import math
from dataclasses import dataclass, field

import torch

from relrir_torch.dsp import fft_size, sample_at
from relrir_torch.errors import require
from relrir_torch.generate import probes
from relrir_torch.generate.music import music
from relrir_torch.generate.some_rows import change_rows, chosen_rows
from relrir_torch.generate.speech import join_speech
from relrir_torch.generate.varied_sound import VariedSound
from relrir_torch.randomness import Draws

# Voices.
_OTHER_VOICE_SHARE = 0.7
_VOICE_SPEED = (0.7, 1.25)  # Pitch, formants and tempo all change by this factor.

# Probes. These shares are of the rows that play one.
_SWEEP_SHARE = 0.5
_OTHER_PROBE_SHARES = {
    probes.phase_codes: 0.12,
    probes.frequency_codes: 0.08,
    probes.chirp_codes: 0.08,
    probes.noise_bursts: 0.22,
}
_BAND_START_SHARES = {(20, 500): 0.3, (700, 1400): 0.25, (500, 3000): 0.15, (3000, 5000): 0.3}  # by range in Hz
_LOWER_TOP_SHARE = 0.3  # The other bands reach half the sample rate.
_LEAST_TOP_HZ = 2500
_LEAST_WIDTH_HZ = 1000
_HARD_EDGES_SHARE = 0.5  # These have nothing outside their band.
_HARD_EDGE_HZ = 100  # A hard edge rises over this width, inside the band.
_SOFT_EDGE_ORDER = 8  # Past a soft edge, the gain falls with this power of the frequency.

# Timing. Each pair of shares is for probes, and for the other sounds.
_SHORT_SHARES = (0.2, 0.07)
_REPEATED_SHARES = (0.55, 0.08)
_SHORT_S = (0.1, 1.0)
_PERIOD_S = (0.05, 2.5)  # The longer of two draws is taken, so two in three periods are over half a second.
_GAPLESS_SHARE = 0.35
_DUTY = (0.1, 0.9)  # A repeated sound with gaps fills this share of its period.
_FADE_S = 0.002  # Every sound starts and ends this gently.
_MARGIN_S = 0.03  # This much silence at both ends holds the ringing of a hard edge.


@dataclass(frozen=True, kw_only=True)
class AnySound(VariedSound):
    """Each row plays noise, speech in one of many voices, synthetic music, or a probe in a band of its own.

    Most sounds last from `shortest_s` to `duration_s`, and some of those repeat. The others last only 0.1 to 1 s.

    Attributes:
        music_share: The share of the rows that play music.
        probe_share: The share that play a sweep, a code or bursts of noise. The rows that are left play noise.
    """

    name: str = field(default="anything", compare=False)
    duration_s: float = 4.0
    speech_share: float = 0.3
    music_share: float = 0.1
    probe_share: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        shares = self.speech_share, self.music_share, self.probe_share
        require(
            min(shares) >= 0 and round(sum(shares), 9) <= 1,
            "signal.speech_share, signal.music_share and signal.probe_share must not be negative, and must add up to "
            f"1 at most, got {shares}",
        )

    def waveforms(self, draws: Draws, folds: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        rate_hz, n_fft = self.simulation_rate_hz, fft_size(self.n_samples)
        speaks, is_music, is_probe, is_noise = _dealt(
            draws, "kind of sound", [self.speech_share, self.music_share, self.probe_share, 1]
        )
        length, period, n_played = self._timing(draws, is_probe)
        sound, clips = self._speech(draws, folds, speaks)
        sound = change_rows(sound, is_music, draws, lambda _, own: music(own, self.n_samples, rate_hz))
        sound = change_rows(sound, is_noise, draws, lambda _, own: own.normal("source", self.n_samples))
        sound = self._with_probes(sound, draws, is_probe, length)

        spectrum = torch.fft.rfft(self._arranged(sound, length, period, n_played), n_fft)
        spectrum = change_rows(spectrum, is_probe, draws, lambda bins, own: bins * self._band_gain(own, n_fft))
        spectrum = change_rows(spectrum, ~is_probe, draws, lambda bins, own: bins * self._colour(own, n_fft))
        return torch.fft.irfft(spectrum, n_fft)[:, : self.n_samples], clips

    def band_hz(self, draws: Draws) -> torch.Tensor:
        """Where each row's probe starts and ends, if it plays one. Shape (batch, 2)."""
        in_ranges = _dealt(draws, "range of band start", list(_BAND_START_SHARES.values()))
        starts_hz = [draws.log_uniform("band start", 1, *span) for span in _BAND_START_SHARES]
        low_hz = (torch.stack(starts_hz) * torch.stack(in_ranges)).sum(0)
        nyquist_hz, least_hz = self.simulation_rate_hz / 2, (low_hz + _LEAST_WIDTH_HZ).clamp_min(_LEAST_TOP_HZ)
        missing = draws.uniform("band top") * draws.chance("has lower top", _LOWER_TOP_SHARE)
        return torch.cat([low_hz, nyquist_hz - missing * (nyquist_hz - least_hz)], -1)

    def _timing(self, draws: Draws, is_probe: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """In samples: one sound's length, the period at which it repeats, and when playing stops. Each (batch, 1)."""
        lot = draws.uniform("timing")
        is_short = (lot < _SHORT_SHARES[0]).where(is_probe, lot < _SHORT_SHARES[1])
        repeats = (1 - lot < _REPEATED_SHARES[0]).where(is_probe, 1 - lot < _REPEATED_SHARES[1])
        played_s = draws.log_uniform("short length", 1, *_SHORT_S).where(
            is_short, draws.uniform("length", 1, self.shortest_s, self.duration_s)
        )
        played_s = played_s.clamp_max(self.duration_s - 2 * _MARGIN_S)
        period_s = draws.log_uniform("period", 2, *_PERIOD_S).amax(-1, keepdim=True).minimum(played_s)
        period_s = period_s.where(repeats, played_s)
        has_gaps = repeats & ~draws.chance("is gapless", _GAPLESS_SHARE)
        length_s = period_s * draws.uniform("duty", 1, *_DUTY).where(has_gaps, 1)
        length, period, n_played = ((each * self.simulation_rate_hz).long() for each in (length_s, period_s, played_s))
        return length, period, n_played

    def _speech(self, draws: Draws, folds: torch.Tensor, speaks: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        """Speech in the rows that speak and silence in the others, and each row's clips."""
        sound, clips = torch.zeros(len(folds), self.n_samples, device=folds.device), [""] * len(folds)
        places, own = chosen_rows(speaks, draws)
        if not len(places):
            return sound, clips
        n_read = math.ceil(self.n_samples * _VOICE_SPEED[1])
        speech, names = join_speech(self.corpus, own, "speech", folds[places], n_read, self._n_folds)
        speech = change_rows(speech, own.chance("has other voice", _OTHER_VOICE_SHARE), own, _in_other_voice)
        for place, name in zip(places.tolist(), names, strict=True):
            clips[place] = name
        return sound.index_copy(0, places, speech[:, : self.n_samples]), clips

    def _with_probes(
        self, sound: torch.Tensor, draws: Draws, is_probe: torch.Tensor, length: torch.Tensor
    ) -> torch.Tensor:
        time_s = torch.arange(self.n_samples, dtype=torch.float64, device=sound.device) / self.simulation_rate_hz
        band_hz = self.band_hz(draws)
        is_sweep, *are_others = _dealt(draws, "kind of probe", [_SWEEP_SHARE, *_OTHER_PROBE_SHARES.values()])
        places, own = chosen_rows(is_probe & is_sweep, draws)
        sound[places] = probes.sweeps(own, band_hz[places], time_s, length[places].double() / self.simulation_rate_hz)
        for probe, is_kind in zip(_OTHER_PROBE_SHARES, are_others, strict=True):
            places, own = chosen_rows(is_probe & is_kind, draws)
            if len(places):
                sound[places] = probe(own, band_hz[places], time_s)
        return sound

    def _arranged(
        self, sound: torch.Tensor, length: torch.Tensor, period: torch.Tensor, n_played: torch.Tensor
    ) -> torch.Tensor:
        """The first `length` samples of each sound, once in every `period`, until `n_played` samples have passed."""
        tick = torch.arange(self.n_samples, device=sound.device) - round(_MARGIN_S * self.simulation_rate_hz)
        place = tick % period
        to_edge = place.minimum(length - place).minimum(n_played - tick).minimum(tick)
        return sound.gather(-1, place) * (to_edge / (_FADE_S * self.simulation_rate_hz)).clamp(0, 1)

    def _band_gain(self, draws: Draws, n_fft: int) -> torch.Tensor:
        """Each probe's gain at each frequency, shape (batch, bins)."""
        frequency_hz = torch.fft.rfftfreq(n_fft, 1 / self.simulation_rate_hz, device=draws.rows.device).clamp_min(1)
        low_hz, high_hz = self.band_hz(draws).float().split(1, -1)
        inside_hz = (frequency_hz - low_hz).minimum(high_hz - frequency_hz)
        hard = (math.pi / 2 * (inside_hz / _HARD_EDGE_HZ).clamp(0, 1)).sin().square()
        soft = (_SOFT_EDGE_ORDER * (frequency_hz / low_hz).minimum(high_hz / frequency_hz).log().clamp(-3, 0)).exp()
        return hard.where(draws.chance("has hard edges", _HARD_EDGES_SHARE), soft)


def _dealt(draws: Draws, purpose: str, shares: list[float]) -> list[torch.Tensor]:
    """A mask (batch, 1) for each share. Every row is in exactly one, and the last takes all that are left."""
    lot, ends = draws.uniform(purpose), [sum(shares[:count]) for count in range(len(shares))] + [math.inf]
    return [(lot >= ends[kind]) & (lot < ends[kind + 1]) for kind in range(len(shares))]


def _in_other_voice(speech: torch.Tensor, draws: Draws) -> torch.Tensor:
    """The speech (batch, time), played slower or faster. What that moves past half the sample rate folds back."""
    ticks = torch.arange(speech.shape[-1], device=speech.device)
    return sample_at(speech, ticks * draws.log_uniform("voice speed", 1, *_VOICE_SPEED))
