"""The network behind `RirNet`, as a plain torch module."""

from itertools import pairwise
from typing import Self

import torch
from torch import nn

from relrir_torch.features.shape import BAND_CENTRES, OPENING_LEAD_TAPS, OPENING_TAPS, SPAN_EDGES_TAPS

_FOLD = 4  # taps that enter the first layer as one step


class ResponseNetwork(nn.Module):
    """Convolutions over the opening, joined with the energy profile in a few dense layers.

    Args:
        width: Channels of the first convolution. 0 leaves the opening out.
        n_extras: Further scalar inputs.
    """

    def __init__(self, width: int = 32, n_extras: int = 0) -> None:
        super().__init__()
        n_bands, n_spans = len(BAND_CENTRES), len(SPAN_EDGES_TAPS) - 1
        n_scalars = (2 * n_bands + 1) * n_spans + n_extras + (17 if width else 0)
        self.scalars = nn.BatchNorm1d(n_scalars, affine=False)
        self.frozen_statistics = False
        self.convolutions = None
        if width:
            channels = (_FOLD + 4, width, width, 3 * width // 2, 2 * width)
            self.convolutions = nn.Sequential(
                *(
                    layer
                    for a, b in pairwise(channels)
                    for layer in (nn.Conv1d(a, b, 5, 2, 2, bias=False), nn.BatchNorm1d(b), nn.ReLU())
                )
            )
        # Four coarse time steps of the last convolution reach the dense layers.
        self.dense = nn.Sequential(
            nn.Linear(n_scalars + 8 * width, 192), nn.SiLU(), nn.Linear(192, 96), nn.SiLU(), nn.Linear(96, 2)
        )

    def train(self, mode: bool = True) -> Self:
        """As for any module, except that `frozen_statistics` keeps the batch normalisation fixed."""
        super().train(mode)
        for layer in self.modules():
            if self.frozen_statistics and isinstance(layer, nn.BatchNorm1d):
                layer.eval()
        return self

    def forward(self, opening: torch.Tensor, profile_db: torch.Tensor, extras: torch.Tensor) -> torch.Tensor:
        """From a `ResponseShape` and extras (batch, n_extras) to log distance and log spread, (batch, 2)."""
        energy = 10 ** (profile_db / 10)
        remaining = energy.flip(-1).cumsum(-1).flip(-1)
        # The second view cancels each band's own gain, which devices are free to choose.
        views = [energy.log(), (remaining / remaining[..., :1]).log(), energy.sum(1).log()]
        scalars = [view.flatten(1) for view in views] + [extras]
        if self.convolutions is None:
            return self.dense(self.scalars(torch.cat(scalars, -1)))

        peak = opening[:, OPENING_LEAD_TAPS, None].abs() + 1e-4
        scalars += [peak.log(), (opening[:, OPENING_LEAD_TAPS - 4 :][:, :16] / peak).asinh()]
        steps = opening.unflatten(-1, (OPENING_TAPS // _FOLD, _FOLD)).transpose(1, 2)
        power = steps.square().sum(1, keepdim=True)
        time = torch.arange(power.shape[-1], device=power.device).expand_as(power)
        # A reflection's strength against the direct sound, at its delay, is what tells the distance.
        channels = [
            (8 * steps / peak[..., None]).asinh(),
            (power / peak[..., None].square() + 1e-4).log() / 4 + 1,
            (power + 1e-6).log() / 4 + 2,
            (power.cumsum(-1) + 1e-3).log(),
            (time + 1).log() / 2 - 2,
        ]
        maps = self.convolutions(torch.cat(channels, 1))
        pooled = torch.stack([part.mean(-1) for part in maps.split([2, 2, 4, 8], -1)], -1).flatten(1)
        return self.dense(torch.cat([self.scalars(torch.cat(scalars, -1)), pooled], -1))
