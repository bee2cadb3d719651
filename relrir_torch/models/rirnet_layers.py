"""The network behind `RirNet`, as a plain, differentiable torch module.

A reflection that arrives τ after the direct sound has travelled d + cτ, so its strength against the
direct sound tells the distance d. The network therefore reads the strongest reflections as a set,
which needs far fewer rooms to learn than convolutions over the taps do.
"""

from itertools import pairwise

import torch
from torch import nn

from relrir_torch.features.shape import BAND_CENTRES, OPENING_LEAD_TAPS, OPENING_TAPS, SPAN_EDGES_TAPS

_N_PEAKS, _PEAK_VALUES, _UPSAMPLING = 32, 6, 4
_TEXTURE_EDGES_TAPS = (16, 32, 64, 128, 224, 352, 512, 736, OPENING_TAPS - OPENING_LEAD_TAPS)
_TEXTURE_VALUES = 5


def _profile_views(profile_db: torch.Tensor) -> list[torch.Tensor]:
    energy = 10 ** (profile_db / 10)
    remaining = energy.flip(-1).cumsum(-1).flip(-1)
    # The second view cancels each band's own gain, which devices are free to choose.
    return [view.log().flatten(1) for view in (energy, remaining / remaining[..., :1], energy.sum(1))]


def _texture(span: torch.Tensor) -> torch.Tensor:
    """How strong, how spiky and how lopsided a stretch of reflections is, shape (batch, 5)."""
    size, power = span.abs(), span.square()
    mean_power = power.mean(-1) + 1e-6
    levels = [
        mean_power,
        power.square().mean(-1) / mean_power + 1e-6,
        power.amax(-1) + 1e-5,
        size.mean(-1) + 1e-3,
    ]
    return torch.stack([*map(torch.log, levels), (power * span).mean(-1) / ((power * size).mean(-1) + 1e-9)], -1)


def _peaks(reflections: torch.Tensor) -> torch.Tensor:
    """The strongest peaks' height, sign, delay and rank, each scaled to about ±2. Shape (batch, 32, 6)."""
    size = reflections.abs()
    height, place = (size * (size >= nn.functional.max_pool1d(size.detach(), 17, 1, 8))).topk(_N_PEAKS)
    delay_taps = place / _UPSAMPLING + _TEXTURE_EDGES_TAPS[0]
    rank = torch.arange(1, _N_PEAKS + 1, device=place.device).expand_as(place)
    heights = (height + 1e-3).log() + 1.5, 3 * height.clamp_max(4) - 1, reflections.gather(-1, place).sign()
    return torch.stack([*heights, delay_taps.log() - 5.5, delay_taps / 300 - 1.5, rank.log() - 2.5], -1)


class ResponseNetwork(nn.Module):
    """A shared small network on each peak, pooled, and joined with the energy profile in dense layers.

    Args:
        width: Of the peaks' network. 0 leaves the opening out, and reads the profile alone.
        n_extras: Further scalar inputs.
        input_noise: Added to the standardised inputs in training.
    """

    def __init__(self, width: int = 48, n_extras: int = 0, input_noise: float = 0.0) -> None:
        super().__init__()
        self.width, self.input_noise = width, input_noise
        n_scalars = (2 * len(BAND_CENTRES) + 1) * (len(SPAN_EDGES_TAPS) - 1) + n_extras
        if width:
            n_scalars += _TEXTURE_VALUES * (len(_TEXTURE_EDGES_TAPS) - 1)
            self.peak, self.context = nn.Linear(_PEAK_VALUES, width), nn.Linear(n_scalars, width)
            self.each_peak = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.mean, self.scale = nn.Buffer(torch.zeros(n_scalars)), nn.Buffer(torch.ones(n_scalars))
        self.dense = nn.Sequential(
            nn.Linear(n_scalars + 2 * width, 128), nn.SiLU(), nn.Linear(128, 64), nn.SiLU(), nn.Linear(64, 2)
        )

    def summarise(
        self, opening: torch.Tensor, profile_db: torch.Tensor, extras: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The part without weights, which training runs once and not every epoch: scalars and peaks."""
        scalars = [*_profile_views(profile_db), extras]
        if not self.width:
            return torch.cat(scalars, -1), opening[:, :0]
        # Between the taps, a peak's height no longer depends on its fractional delay.
        fine = torch.fft.irfft(torch.fft.rfft(opening), _UPSAMPLING * OPENING_TAPS)
        split = _UPSAMPLING * (OPENING_LEAD_TAPS + _TEXTURE_EDGES_TAPS[0])
        # A real loudspeaker spreads its pulse over most of a millisecond, and starts with a small part.
        direct = fine.gather(-1, fine[:, :split].abs().argmax(-1, keepdim=True))
        reflections = fine[:, split:] / (direct + 1e-5 * torch.ones_like(direct).copysign(direct))
        spans = reflections.split([_UPSAMPLING * (b - a) for a, b in pairwise(_TEXTURE_EDGES_TAPS)], -1)
        return torch.cat([*scalars, *map(_texture, spans)], -1), _peaks(reflections)

    def head(self, scalars: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
        """From a summary to log distance and log spread, shape (batch, 2)."""
        scalars = (scalars - self.mean) / self.scale
        if self.training and self.input_noise:
            scalars, peaks = (each + self.input_noise * torch.randn_like(each) for each in (scalars, peaks))
        if not self.width:
            return self.dense(scalars)
        each = self.each_peak(self.peak(peaks) + 0.2 * self.context(scalars)[:, None])
        return self.dense(torch.cat([scalars, each.mean(1), each.amax(1)], -1))

    def forward(self, opening: torch.Tensor, profile_db: torch.Tensor, extras: torch.Tensor) -> torch.Tensor:
        """From a `ResponseShape` and extras (batch, n_extras) to log distance and log spread, (batch, 2)."""
        return self.head(*self.summarise(opening, profile_db, extras))
