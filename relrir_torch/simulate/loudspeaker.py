"""What a cheap loudspeaker does to the sound that it is given."""

import math

import torch

from relrir_torch.dsp import high_pass_response, with_real_ends

_RESPONSE_S = 0.064  # This holds the ringing of a low cut at 60 Hz.


def loudspeaker_response(
    low_cut_hz: torch.Tensor,
    resonance_hz: torch.Tensor,
    resonance_db: torch.Tensor,
    decay_s: torch.Tensor,
    sample_rate_hz: int,
) -> torch.Tensor:
    """The minimum-phase taps of loudspeakers with little bass and a few resonances, shape (batch, taps).

    Args:
        low_cut_hz: The corner of a fourth-order high-pass filter, as of a vented box. Shape (batch, 1).
        resonance_hz: Shape (batch, resonances), like the next two.
        resonance_db: The height of each.
        decay_s: The time in which its ringing falls to 1/e.
        sample_rate_hz: The taps' rate.
    """
    n_taps = round(_RESPONSE_S * sample_rate_hz)
    frequency_hz = torch.fft.rfftfreq(2 * n_taps, 1 / sample_rate_hz, device=low_cut_hz.device)
    s = 1j * frequency_hz / resonance_hz[..., None]
    damping = 1 / (math.pi * resonance_hz * decay_s)[..., None]
    peaks = (s * s + damping * 10 ** (resonance_db[..., None] / 20) * s + 1) / (s * s + damping * s + 1)
    spectrum = high_pass_response(frequency_hz, low_cut_hz).square()
    for peak in peaks.unbind(1):
        spectrum = spectrum * peak
    return torch.fft.irfft(with_real_ends(spectrum))[:, :n_taps]


def steep_low_cut(low_cut_hz: torch.Tensor, sample_rate_hz: int) -> torch.Tensor:
    """The taps (batch, taps) of sixth-order Butterworth high-pass filters with these corners (batch, 1)."""
    n_taps = round(_RESPONSE_S * sample_rate_hz)
    # By the bilinear transform, s = rise / fall. An analogue response would not be causal once it is sampled.
    angle = math.pi * torch.fft.rfftfreq(2 * n_taps, device=low_cut_hz.device)
    rise, fall = 1j * angle.sin(), angle.cos() * (math.pi * low_cut_hz / sample_rate_hz).tan()
    spectrum = torch.ones_like(rise)
    for pole_deg in (15, 45, 75):
        damping = 2 * math.cos(math.radians(pole_deg))
        spectrum = spectrum * rise * rise / (rise * rise + damping * rise * fall + fall * fall)
    return torch.fft.irfft(with_real_ends(spectrum))[:, :n_taps]


def overdriven(sound: torch.Tensor, drive: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """`sound` (batch, time) from a cone that saturates.

    Args:
        drive: The sound's RMS over the level at which it saturates, shape (batch, 1). Near 0 nothing changes.
        bias: How far off centre the cone rests, in the same unit, which gives even harmonics. Shape (batch, 1).
    """
    scale = drive / sound.square().mean(-1, keepdim=True).sqrt().clamp_min(torch.finfo(sound.dtype).tiny)
    return ((scale * sound + bias).tanh() - bias.tanh()) / scale
