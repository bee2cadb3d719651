"""Signs that two files differ by a latency which the user did not give, and which would pass for flight."""

import math

from relrir_torch.errors import require
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.path import LEAST_SQUARES, AcousticPath
from relrir_torch.ranging.reverberation import decay_time_above_noise_s, noise_power, supported_t60_s

# A long flight is compared with the longest that the response's shape allows; see `_longest_distance_m`.
_ALWAYS_POSSIBLE_M = 6.0  # Most rooms have this much space, so a shorter flight is not questioned.
_MAX_VOLUME_M3_PER_S2 = 4000  # Rooms are at most about this times their T60 squared: 640 m³ at 0.4 s.
_MAX_DIRECTIVITY = 4  # A loudspeaker that faces the microphone sends it this many times its mean intensity.
_CRITICAL_DISTANCE_FACTOR = 0.057  # In m·(s/m³)^½, from Sabine's formula.
_ROUGH_T60_S = (0.3, 1.5)  # A T60 that the decay does not support is held within this range.
_DIRECT_S = 0.0025  # The direct sound is what lies within this of the first arrival, as in the DRR.
_MIN_ECHO_SHARE = 0.3  # The noise is known only roughly, so at least this share of the later energy counts as echoes.
_MAX_NOISE_SHARE = 0.25  # More noise than this passes for the echoes of a large room. Clean speech gives under 0.2.


def is_in_question(near: BandRecording, far: BandRecording, latency_s: float | None) -> bool:
    """Whether the latency needs checking. It does not if the user gave it, or if both are channels of one file."""
    return latency_s is None and not near.recording.is_from_file_of(far.recording)


def require_declared_delay(each: BandRecording) -> None:
    """Raise if a file's codec delays it by an amount that the file does not state."""
    require(
        not each.recording.has_undeclared_delay,
        f"{each.name} does not declare its codec's delay, which would pass for metres of flight. Record WAV "
        "or FLAC, give the far file's extra delay with --latency-ms, or use --clock two-way",
    )


def require_fitting_shape(crossing: Crossing, flight_m: float) -> None:
    """Raise if the response is too dry, in too small a room, for so long a flight, or is too noisy to tell."""
    if flight_m > _ALWAYS_POSSIBLE_M:
        path = AcousticPath.of(crossing.match, LEAST_SQUARES)
        require(
            path.match.band is not None and (path.noise_share < _MAX_NOISE_SHARE or path.features()["t60_s"]),
            f"the delay to {crossing.alignment.far.name} amounts to {flight_m:.1f} m, and the room's echo is too noisy "
            "or too high in pitch to show whether the files differ by a latency. Give it with --latency-ms, as 0 if "
            "there really is none",
        )
        longest_m = max(_longest_distance_m(path), _ALWAYS_POSSIBLE_M)
        require(
            flight_m <= longest_m,
            f"the delay to {crossing.alignment.far.name} amounts to {flight_m:.1f} m, but the room's echo fits "
            f"{longest_m:.1f} m at most, so the files differ by a latency. Give it with --latency-ms, as 0 if there "
            "really is none",
        )


def _longest_distance_m(path: AcousticPath) -> float:
    """The distance that a response's DRR would mean in the largest room that its T60 allows.

    Direct sound and reverberation are equally strong at the critical distance, and the DRR falls from there by 6 dB
    for each doubling.
    """
    rate_hz = path.match.pair.sample_rate_hz
    rough_t60_s = float(decay_time_above_noise_s(path.taps, path.arrival_tap, rate_hz).clamp(*_ROUGH_T60_S))
    t60_s = supported_t60_s(path.taps, path.arrival_tap, rate_hz) or rough_t60_s
    # The estimate's noise would pass for reverberation, so it is taken out.
    power, last = path.taps[0].double().square(), int(path.arrival_tap + _DIRECT_S * rate_hz)
    direct, echoes = float(power[max(last - round(2 * _DIRECT_S * rate_hz), 0) : last].sum()), float(power[last:].sum())
    noise = float(noise_power(path.taps, path.arrival_tap)) * (len(power) - last)
    echoes = max(echoes - noise, _MIN_ECHO_SHARE * echoes)
    critical_m = _CRITICAL_DISTANCE_FACTOR * math.sqrt(_MAX_DIRECTIVITY * _MAX_VOLUME_M3_PER_S2 * t60_s)
    return critical_m * math.sqrt(echoes / direct)
