"""A response's shape: what is left once its delay, level and polarity are taken out."""

import math
from dataclasses import dataclass

import torch

from relrir_torch.dsp import band_weights, excerpt, fft_size
from relrir_torch.identify.arrival import first_arrival

OPENING_LEAD_TAPS, OPENING_TAPS = 32, 1024
# At 16 kHz the bands are centred on 125 Hz to 7 kHz, and the spans run from -2 ms to 400 ms.
BAND_CENTRES = (1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 7 / 16)
SPAN_EDGES_TAPS = (-32, 16, 40, 80, 160, 320, 560, 880, 1280, 1920, 2880, 4160, 6400)


@dataclass(frozen=True)
class ResponseShape:
    """A response aligned to its first arrival, positive there, with unit energy over the spans.

    Attributes:
        opening: Its first taps, the arrival exactly at `OPENING_LEAD_TAPS`, shape (batch, 1024).
        profile_db: Its energy by band and span, floored at -80 dB, shape (batch, 7, 12).
    """

    opening: torch.Tensor
    profile_db: torch.Tensor


def response_shape(taps: torch.Tensor, arrival_tap: torch.Tensor | None = None) -> ResponseShape:
    """Align and normalise responses (batch, n_taps). Gradients reach `taps`.

    `arrival_tap` (batch,) defaults to `first_arrival(taps)`.
    """
    arrival_tap = first_arrival(taps) if arrival_tap is None else arrival_tap
    length, margin = SPAN_EDGES_TAPS[-1] + OPENING_LEAD_TAPS, 32
    n_fft = fft_size(length + 1024)
    whole = arrival_tap.floor()
    cut = excerpt(taps, whole.long() - OPENING_LEAD_TAPS - margin, length + 2 * margin)
    frequency = torch.fft.rfftfreq(n_fft, device=taps.device, dtype=taps.dtype)
    phase = 2 * math.pi * frequency * ((arrival_tap - whole).to(taps.dtype)[:, None] + margin)
    advance = torch.complex(phase.cos(), phase.sin())
    # No resampler or fractional delay keeps the top of the band, so the models never get to see it.
    roll_off = (math.pi / 2 * ((0.46 - frequency) / 0.06).clamp(0, 1)).sin().square()
    spectrum = torch.fft.rfft(cut, n_fft) * advance * roll_off
    bands = torch.fft.irfft(spectrum[:, None] * band_weights(BAND_CENTRES, n_fft, 1, taps.device), n_fft)
    bands = bands[..., :length]
    aligned = bands.sum(1)
    scale = aligned.norm(dim=-1, keepdim=True).clamp_min(torch.finfo(taps.dtype).tiny)
    widths = torch.tensor(SPAN_EDGES_TAPS).diff().tolist()
    spans = (bands / scale[..., None]).square().split(widths, -1)
    profile_db = 10 * (torch.stack([span.sum(-1) for span in spans], -1) + 1e-8).log10()
    return ResponseShape(aligned[:, :OPENING_TAPS] / scale * aligned[:, [OPENING_LEAD_TAPS]].sign(), profile_db)
