"""Whole takes on separate recorders, for demonstrations and for testing commands on files."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from relrir_torch.dsp import convolve, sample_at
from relrir_torch.randomness import Draws


@dataclass(frozen=True)
class Recorder:
    """One device's clock, gain and noise.

    Attributes:
        offset_s: What its clock reads at the take's time zero; negative if it starts late.
        drift_ppm: How much faster its clock runs.
        snr_db: White noise below the reference level; None adds none.
    """

    offset_s: float = 0.0
    drift_ppm: float = 0.0
    gain_db: float = 0.0
    snr_db: float | None = 20.0
    seed: int = 0

    def capture(self, sound: torch.Tensor, sample_rate_hz: int, reference_rms: float | None = None) -> torch.Tensor:
        """Its file of `sound` (time,), to the end of the take. The reference defaults to the sound's RMS."""
        rms = reference_rms or float(sound.square().mean().sqrt())
        if self.offset_s or self.drift_ppm:
            offset, rate = self.offset_s * sample_rate_hz, 1 + 1e-6 * self.drift_ppm
            ticks = torch.arange(round(offset + rate * len(sound)), dtype=torch.float64, device=sound.device)
            sound = sample_at(sound[None], ((ticks - offset) / rate)[None])[0]
        if self.snr_db is not None:
            noise = Draws(self.seed, torch.zeros(1, dtype=torch.int64, device=sound.device)).normal(
                "recorder", len(sound)
            )
            sound = sound + noise[0] * rms * 10 ** (-self.snr_db / 20)
        return sound * 10 ** (self.gain_db / 20)


def take_turns(sounds: Sequence[torch.Tensor], rirs: torch.Tensor, gap: int) -> tuple[torch.Tensor, list[float]]:
    """Devices play one after another, `gap` samples apart.

    Args:
        sounds: Each device's, shape (time,).
        rirs: From each loudspeaker to each microphone, shape (devices, devices, taps).
        gap: Also the silence before the first and after the last.

    Returns:
        The sound at each microphone, shape (devices, time), and the RMS of the other devices' turns there.
    """
    total = sum(len(sound) + gap for sound in sounds) + gap
    heard, start, powers = rirs.new_zeros(len(sounds), total), gap, []
    for sound, responses in zip(sounds, rirs, strict=True):
        turn = convolve(torch.nn.functional.pad(sound, (0, responses.shape[-1])), responses)[:, : total - start]
        heard[:, start : start + turn.shape[-1]] += turn
        powers.append(turn.square().sum(-1) / len(sound))
        start += len(sound) + gap
    others = torch.stack(powers).fill_diagonal_(0).sum(0) / (len(sounds) - 1)
    return heard, others.sqrt().tolist()
