"""A loudspeaker or microphone where it stands: what it faces, what shades it, and the surfaces beside it."""

from dataclasses import dataclass

import torch

_SPHERE_RINGS = 32  # A beam is averaged over this many rings of equal area.


@dataclass(frozen=True, kw_only=True)
class PlacedDevice:
    """One device in each row. All tensors are float64.

    Its beam loses `back_db`·((1 - cos θ)/2)^`beam_shape` at an angle θ from `axis`. Unlike a cardioid it has no
    null, since sound creeps round a cabinet or a body.

    Attributes:
        position_m: Shape (batch, 3).
        axis: The unit vector along which it is loudest, shape (batch, 3).
        back_db: How much weaker it is straight behind, in each band, shape (batch, bands).
        beam_shape: Below 1, more of that loss has set in at the side. Shape (batch, 1).
        surface_normal: The unit vector from each surface close by, such as a table or a screen, to the device.
            Shape (batch, surfaces, 3).
        surface_gap_m: How far away each is, shape (batch, surfaces).
        surface_reflection: The reflection coefficient of each, or 0 if it is absent. Shape (batch, surfaces).
    """

    position_m: torch.Tensor
    axis: torch.Tensor
    back_db: torch.Tensor
    beam_shape: torch.Tensor
    surface_normal: torch.Tensor
    surface_gap_m: torch.Tensor
    surface_reflection: torch.Tensor

    def gain(self, towards_m: torch.Tensor) -> torch.Tensor:
        """The beam's amplitude along vectors (batch, paths, 3) of any length. Shape (batch, paths, bands)."""
        return self._gain_at((towards_m * self.axis[:, None]).sum(-1) / towards_m.norm(dim=-1))

    def diffuse_power(self) -> torch.Tensor:
        """The beam's squared gain, averaged over the sphere. Shape (batch, bands)."""
        cosine = (torch.arange(_SPHERE_RINGS, device=self.axis.device) + 0.5) / (_SPHERE_RINGS // 2) - 1
        return self._gain_at(cosine[None]).square().mean(1)

    def _gain_at(self, cosine: torch.Tensor) -> torch.Tensor:
        turned = ((1 - cosine) / 2).clamp(0, 1) ** self.beam_shape
        return 10 ** (turned[..., None] * self.back_db[:, None] / -20)
