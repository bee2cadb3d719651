"""The first stage of ranging: check the recordings, and find when and at which frequencies each one holds sound."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.fft import rfft

from relrir_torch.audio.recording import Recording, Source, as_recording
from relrir_torch.dsp import fft_size
from relrir_torch.dsp.bands import AUDIBLE, INAUDIBLE, INAUDIBLE_BAND_HZ, SAMPLE_RATE_HZ, Band
from relrir_torch.errors import require
from relrir_torch.ranging.refusals import channel_hint

MIN_DURATION_S = 2.0  # A shorter recording leaves no room for a response's decay. The sound in it may be brief.
ECHO_S = 0.5  # Models read this much of a room's echo.
MIN_BANDWIDTH_HZ = 1500  # A narrower band smears each arrival over more than 20 cm of flight.
LEVELS_PER_S = 10  # Levels are measured this often, which is enough to find pauses and turns.
FOCUS_WIDTH_HZ = 4000  # Recordings are aligned in a band of this width. A wider one would cost time and add little.

_MAX_FULL_RATE_HZ = 48_000  # Loudspeakers play nothing that a higher rate would add.
_FULL_RATE_STEP_HZ = 50  # At a multiple of this rate, every frame that ranging uses is a whole number of samples.
_EDGE_FADE_S = 0.005  # A recording's ends are faded, since two abrupt starts would match each other like a click.

_LEVEL_CHUNK_S = 10  # Levels are computed on this much sound at a time, which bounds the memory.
_LEVEL_BAND_HZ = 500  # Levels are kept for bands of this width.
_BACKGROUND_QUANTILE = 0.1  # Hum and noise are what a band holds in this quietest share of the time.
_STEADY_SHARE = 1e-3  # A sound that never changes is counted 30 dB down.
_MIN_RISE_DB = 6  # A band holds only background if it never rises this far above its own quiet level.
_CLEAR_RISE_DB = 20  # The sound has pauses, which show the background, if the focus band rises this far.
_FOCUS_POWER_EXPONENT = 0.25  # Adding up such roots of power lets a broad sound outweigh a louder hum.
_FOCUS_TILT_EXPONENT = -0.5  # Power is tilted by 1.5 dB an octave, since low frequencies survive drift and codecs best.
_MIN_FOCUS_SHARE = 0.6  # A band with less than this share of the best one's sum was chosen for what leaks into it.

_HIGH_PASS_RAMP_HZ = 200  # The filter for the inaudible band opens over this width. A sharper edge rings longer.
_HIGH_PASS_PADDING_SAMPLES = 4096  # These zeros keep the filter's ringing from wrapping around.

_SPECTRUM_LEVELS = 64  # The spectrum is the mean over this many tenths of a second, spread over the sound.
_MAX_BRIEF_LEVELS = 2  # A sound within this many of them may lie wholly at the edge of a window.
_SPECTRUM_RANGE_DB = 30  # The spectrum is taken only from moments within this of the loudest.
_BANDWIDTH_RANGE_DB = 60  # A frequency counts towards the bandwidth if it is within this of the strongest.

# A recording holds the inaudible probe if the probe's range stands above two audible ones by these margins.
_PROBE_RANGE_HZ = (15_500, 18_000)  # This is the lower part of the probe, since devices often cut the top.
_TREBLE_RANGE_HZ = (9_000, 14_000)  # Audible noise would be as strong here as in the probe's range.
_OVER_TREBLE_DB = 10
_SPEECH_RANGE_HZ = (2_000, 8_000)  # People may talk while the probe plays, so this margin is smaller.
_OVER_SPEECH_DB = 0

_ONE_IS_ENOUGH = (
    "One is enough only for `estimate --clock unknown` with a --model that reads nothing but `far`, as "
    "model=single_channel does"
)


@dataclass(frozen=True, eq=False)
class BandRecording:
    """A recording, with what listening found out about it.

    Timing reads its whole band with `full_band`, and counts in seconds. Models read one `band` of it with `read`,
    whose positions count samples at `rate_hz`.

    Attributes:
        energy: Of each tenth of a second in each band of 500 Hz, after a high-pass. Shape (levels, bands).
        focus_hz: The lower edge of the `FOCUS_WIDTH_HZ` in which its sound is strongest.
    """

    recording: Recording
    band: Band
    energy: np.ndarray
    focus_hz: int

    @property
    def name(self) -> str:
        """What messages call the recording."""
        return self.recording.name

    @property
    def duration_s(self) -> float:
        """The length by its own clock."""
        return self.recording.duration_s

    @property
    def rate_hz(self) -> int:
        """The rate at which models read it: 16 kHz, or 48 kHz for the inaudible band."""
        return self.band.sound_rate_hz

    @property
    def full_rate_hz(self) -> int:
        """The rate at which timing reads it, which for most files is their own."""
        return _full_rate_hz(self.recording)

    def __len__(self) -> int:
        return self.recording.n_samples * self.rate_hz // self.recording.sample_rate_hz

    def read(self, start: int, stop: int) -> torch.Tensor:
        """An excerpt without DC, shape (stop - start,). Samples outside the recording are zero."""
        samples = self.recording.read(start, stop - start, self.rate_hz)
        inside = samples[max(-start, 0) : max(len(self) - start, 0)]
        inside -= inside.mean()
        return _without_audible_sound(samples, self.rate_hz) if self.band.ultrasonic else samples

    def full_band(self, start: int, length: int) -> np.ndarray:
        """`length` samples at `full_rate_hz`, without DC and scaled to the recording's peak. Zero outside it."""
        rate_hz = self.full_rate_hz
        samples = self.recording.read(start, length, rate_hz).numpy()
        n_samples = int(self.duration_s * rate_hz)
        first, stop = np.clip([-start, n_samples - start], 0, length)
        samples[:first] = samples[stop:] = 0
        inside = samples[first:stop]
        if len(inside):
            inside -= inside.mean()
            inside /= self.recording.peak
        fade = np.linspace(0, 1, round(_EDGE_FADE_S * rate_hz))[: len(inside)]
        if start <= 0:
            inside[: len(fade)] *= fade
        if start + length >= n_samples:
            inside[::-1][: len(fade)] *= fade
        return samples

    @functools.cached_property
    def levels_db(self) -> np.ndarray:
        """The level of every tenth of a second, relative to the loudest."""
        lowest_hz = INAUDIBLE_BAND_HZ[0] if self.band.ultrasonic else 0
        return _relative_db(self.energy[:, lowest_hz // _LEVEL_BAND_HZ :].sum(-1))

    def focus_levels_db(self, *focus_hz: int) -> np.ndarray:
        """The same within the focus bands that start at these frequencies, where other sounds disturb it less."""
        band_hz = _LEVEL_BAND_HZ * np.arange(self.energy.shape[1])
        is_inside = np.any([(band_hz >= low_hz) & (band_hz < low_hz + FOCUS_WIDTH_HZ) for low_hz in focus_hz], 0)
        return _relative_db(self.energy[:, is_inside].sum(-1))

    def is_background(self, frequency_hz: np.ndarray) -> np.ndarray:
        """Whether there is only hum and noise at each frequency. That is known only if the sound has pauses."""
        is_steady = np.zeros(self.energy.shape[1] + 1, bool)
        background, highest = _background(self.energy), self.energy.max(0)
        focus = slice(self.focus_hz // _LEVEL_BAND_HZ, (self.focus_hz + FOCUS_WIDTH_HZ) // _LEVEL_BAND_HZ)
        if np.median(highest[focus] - 10 ** (_CLEAR_RISE_DB / 10) * background[focus]) > 0:
            is_steady[:-1] = highest < 10 ** (_MIN_RISE_DB / 10) * background
        return is_steady[np.minimum(frequency_hz // _LEVEL_BAND_HZ, len(is_steady) - 1).astype(int)]

    def loudest(self, length: int, within: range) -> range:
        """The `length` samples of `within` that hold the most sound, or all of `within` if it is no longer."""
        samples_per_level = self.rate_hz // LEVELS_PER_S
        first = math.ceil(within.start / samples_per_level)
        n_levels = length // samples_per_level
        # Summing amplitudes instead of powers lets a long sound outweigh a bang.
        amplitudes = 10 ** (self.levels_db[first : within.stop // samples_per_level] / 20)
        if len(amplitudes) <= n_levels:
            return within
        running_sum = np.cumsum(np.r_[0, amplitudes])
        window_sums = running_sum[n_levels:] - running_sum[:-n_levels]
        start = samples_per_level * (first + int(window_sums.argmax()))
        return range(start, start + length)


def _without_audible_sound(samples: torch.Tensor, rate_hz: int) -> torch.Tensor:
    n_fft = fft_size(len(samples) + _HIGH_PASS_PADDING_SAMPLES)
    frequency_hz = torch.fft.rfftfreq(n_fft, 1 / rate_hz)
    gain = ((frequency_hz - INAUDIBLE_BAND_HZ[0]) / _HIGH_PASS_RAMP_HZ + 1).clamp(0, 1)
    return torch.fft.irfft(torch.fft.rfft(samples, n_fft) * gain)[: len(samples)]


def _relative_db(energy: np.ndarray) -> np.ndarray:
    return 10 * np.log10(energy.astype(float) / max(energy.max(), np.finfo(np.float32).tiny) + 1e-12)


def listen(*recordings: Recording, may_be_brief: bool = False) -> list[BandRecording]:
    """Check recordings of one sound, and choose the models' band from the first, which is nearest to the loudspeaker.

    If the first `may_be_brief`, as the file of one chirp is, the others need only be long enough for it and its echo.

    Raises:
        InputError: A recording is too short, silent, given twice, or has too little bandwidth.
    """
    energies, least_s = [], MIN_DURATION_S
    if may_be_brief and recordings[0].duration_s < MIN_DURATION_S:
        least_s = min(recordings[0].duration_s + ECHO_S, MIN_DURATION_S)
        recordings = (_followed_by_silence(recordings[0]), *recordings[1:])
    for index, each in enumerate(recordings):
        require(
            each.duration_s >= least_s,
            f"{each.name} is too short: {each.duration_s:.2f} s, where {least_s:.3g} s are needed",
        )
        energies.append(_band_energy(each))
        require(energies[-1].any(), f"{each.name} is silent{channel_hint(each)}")
        for other in recordings[:index]:
            require(each.digest != other.digest, f"{other.name} and {each.name} are the same recording")
    spectrum = _spectrum_db(recordings[0], energies[0])
    band = _choose_band(recordings[0].name, *spectrum)
    if band.ultrasonic:
        for each in recordings:
            require(
                each.sample_rate_hz >= 2 * INAUDIBLE_BAND_HZ[1],
                f"{each.name} has too little bandwidth for the inaudible probe: record at 44.1 kHz or more",
            )
    n_common = min(energy.shape[1] for energy in energies)
    return [
        BandRecording(each, band, energy, _focus_hz(energy[:, :n_common], band, None if index else spectrum[1]))
        for index, (each, energy) in enumerate(zip(recordings, energies, strict=True))
    ]


def listen_to_pair(
    near: Source,
    far: Source | None,
    near_channel: int | None = None,
    far_channel: int | None = None,
    may_be_brief: bool = False,
) -> list[BandRecording]:
    """`listen` to the recordings of `open_pair`."""
    return listen(*open_pair(near, far, near_channel, far_channel), may_be_brief=may_be_brief)


def open_pair(
    near: Source, far: Source | None, near_channel: int | None = None, far_channel: int | None = None
) -> tuple[Recording, Recording]:
    """Two recordings or, without `far`, two channels of one file. Channels count from 1."""
    first = as_recording(near, near_channel)
    if far is not None:
        return first, as_recording(far, far_channel)
    require(not isinstance(near, Recording), f"a second recording is needed. {_ONE_IS_ENOUGH}")
    require(
        first.n_channels > 1, f"{near} has one channel: give a second file, or one with two channels. {_ONE_IS_ENOUGH}"
    )
    require(
        first.n_channels == 2 or (near_channel and far_channel),
        f"{near} has {first.n_channels} channels: choose two with --near-channel and --far-channel",
    )
    # If only one of a stereo file's channels is named, the other device has the other one.
    if near_channel is None and far_channel == 1:
        return open_pair(near, None, near_channel=2, far_channel=1)
    near_channel = near_channel or 1
    if far_channel is None:
        far_channel = 2 if near_channel == 1 else 1
    second = as_recording(near, far_channel)
    first.name = f"{near} channel {near_channel}"
    second.name = f"{near} channel {far_channel}"
    return first, second


def _followed_by_silence(recording: Recording) -> Recording:
    """A brief recording without DC, lengthened to `MIN_DURATION_S`."""
    samples = recording.read(0, math.ceil(MIN_DURATION_S * recording.sample_rate_hz))
    inside = samples[: recording.n_samples]
    inside -= inside.mean()
    longer = Recording.from_samples(samples, recording.sample_rate_hz, recording.name)
    longer.n_channels = recording.n_channels
    return longer


def _full_rate_hz(recording: Recording) -> int:
    rate_hz = recording.sample_rate_hz
    if rate_hz <= _MAX_FULL_RATE_HZ and rate_hz % _FULL_RATE_STEP_HZ == 0:
        return rate_hz
    return _MAX_FULL_RATE_HZ if rate_hz > SAMPLE_RATE_HZ else SAMPLE_RATE_HZ


def _band_energy(recording: Recording) -> np.ndarray:
    """`BandRecording.energy`. The high-pass is the difference of neighbouring samples, which discounts rumble."""
    rate_hz = _full_rate_hz(recording)
    block, n_levels = rate_hz // LEVELS_PER_S, int(recording.duration_s * LEVELS_PER_S)
    n_bands, bins_per_band = rate_hz // 2 // _LEVEL_BAND_HZ, _LEVEL_BAND_HZ // LEVELS_PER_S
    energy = np.zeros((n_levels, n_bands), np.float32)
    for first in range(0, n_levels if recording.peak else 0, _LEVEL_CHUNK_S * LEVELS_PER_S):
        chunk = energy[first : first + _LEVEL_CHUNK_S * LEVELS_PER_S]
        samples = recording.read(first * block, len(chunk) * block, rate_hz).numpy() / np.float32(recording.peak)
        spectra = rfft(np.diff(samples, append=samples[-1:]).reshape(-1, block))[:, : n_bands * bins_per_band]
        parts = spectra.view(np.float32).reshape(len(chunk), n_bands, -1)
        chunk[:] = np.einsum("lbk,lbk->lb", parts, parts)
    return energy


def _background(energy: np.ndarray) -> np.ndarray:
    """The energy that each band has even in the quiet moments, shape (bands,). Digital silence does not count."""
    is_recorded = energy.any(-1)
    return np.quantile(energy[is_recorded], _BACKGROUND_QUANTILE, 0) if is_recorded.any() else energy[0]


def _over_background(energy: np.ndarray) -> np.ndarray:
    """Each band's mean energy less nearly all of its background, so that a steady sound still leaves its shape."""
    mean = energy.mean(0, dtype=float)
    return np.maximum(mean - _background(energy), _STEADY_SHARE * mean)


def _focus_hz(energy: np.ndarray, band: Band, spectrum_db: np.ndarray | None) -> int:
    """`BandRecording.focus_hz`. The levels of `_spectrum_db`, if they are given, overrule a band without sound."""
    if band.ultrasonic:
        return _PROBE_RANGE_HZ[0]
    centres_hz = _LEVEL_BAND_HZ * (np.arange(energy.shape[1]) + 0.5)
    high_pass_gain = np.sin(np.pi * centres_hz / _MAX_FULL_RATE_HZ) ** 2

    def sums(power: np.ndarray) -> np.ndarray:
        tilted = power * centres_hz**_FOCUS_TILT_EXPONENT
        return np.convolve(tilted**_FOCUS_POWER_EXPONENT, np.ones(FOCUS_WIDTH_HZ // _LEVEL_BAND_HZ), "valid")

    power = _over_background(energy) / high_pass_gain
    first = sums(power).argmax()
    if spectrum_db is not None:
        # `energy` has no window, so a high sound leaks into the low bands, and undoing the high-pass raises that.
        true_power = (
            (10 ** (spectrum_db[: len(power) * _LEVEL_BAND_HZ // LEVELS_PER_S] / 10)).reshape(len(power), -1).sum(-1)
        )
        strongest = (power * high_pass_gain).argmax()
        true_sums = sums(np.minimum(power, true_power * power[strongest] / true_power[strongest]))
        first = first if true_sums[first] > _MIN_FOCUS_SHARE * true_sums.max() else true_sums.argmax()
    return _LEVEL_BAND_HZ * int(first)


def _choose_band(name: str, frequency_hz: np.ndarray, level_db: np.ndarray) -> Band:
    """The band in which models read a recording with that spectrum. Raises if it is little more than a tone."""
    bandwidth_hz = (level_db > level_db.max() - _BANDWIDTH_RANGE_DB).sum() * frequency_hz[1]
    require(
        bandwidth_hz >= MIN_BANDWIDTH_HZ,
        f"{name} has too little bandwidth: {bandwidth_hz:.0f} Hz, where {MIN_BANDWIDTH_HZ} Hz "
        "are needed. Play noise, a chirp, speech or music, not a tone",
    )
    return INAUDIBLE if _holds_inaudible_probe(frequency_hz, level_db) else AUDIBLE


def _spectrum_db(recording: Recording, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies, and the mean power spectrum of the recording's louder moments."""
    rate_hz = _full_rate_hz(recording)
    block = rate_hz // LEVELS_PER_S
    loud = np.flatnonzero(_relative_db(energy.sum(-1)) > -_SPECTRUM_RANGE_DB)
    chosen = loud[:: math.ceil(len(loud) / _SPECTRUM_LEVELS)]
    if len(loud) <= _MAX_BRIEF_LEVELS:
        # A window's slope would tilt the spectrum of a brief chirp. Windows that overlap this much add up to no slope.
        chosen = np.unique(chosen[:, None] + np.arange(-3, 4) / 4)
    frames = np.stack([recording.read(int(level * block), block, rate_hz).numpy() for level in chosen])
    frames = (frames - frames.mean()) / np.float32(recording.peak) * np.blackman(block).astype(np.float32)
    power = (np.abs(rfft(frames)) ** 2).mean(0, dtype=float)
    return np.fft.rfftfreq(block, 1 / rate_hz), 10 * np.log10(power + 1e-300)


def _holds_inaudible_probe(frequency_hz: np.ndarray, level_db: np.ndarray) -> bool:
    def median_db(low_hz: float, high_hz: float) -> float:
        return float(np.median(level_db[(frequency_hz > low_hz) & (frequency_hz < high_hz)]))

    if frequency_hz[-1] < INAUDIBLE_BAND_HZ[1]:
        return False
    probe_db = median_db(*_PROBE_RANGE_HZ)
    return (
        probe_db > median_db(*_TREBLE_RANGE_HZ) + _OVER_TREBLE_DB
        and probe_db > median_db(*_SPEECH_RANGE_HZ) + _OVER_SPEECH_DB
    )
