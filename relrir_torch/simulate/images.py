"""The image sources of a shoebox, as one short table per axis.

The image-source method (Allen and Berkley, 1979) replaces each reflection by a mirror image of the loudspeaker.
An image's offset from the microphone and its gain both separate by axis, so a million images are
described by three tables of some hundred entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from relrir_torch.errors import require

_SPHERE_RINGS = 256  # A pattern is averaged over this many rings of equal area.


@dataclass(frozen=True)
class Directivity:
    """A polar pattern with gain (omni + (1 - omni)·cos θ)^order, θ measured from `axis`.

    Attributes:
        axis: Where it points, shape (3,) or (batch, 3).
        omni: 1 is omnidirectional, 0.5 a cardioid, 0 a figure of eight. A number, one per band
            (n_bands,), or (batch, n_bands).
        order: Higher orders narrow the beam.
    """

    axis: torch.Tensor | Sequence[float]
    omni: float | Sequence[float] | torch.Tensor = 0.5
    order: int = 1

    def expanded(self, batch: int, n_bands: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Unit axes (batch, 3) and omni shares (batch, n_bands), float64."""
        axis, omni = (torch.as_tensor(v, dtype=torch.float64, device=device) for v in (self.axis, self.omni))
        require(axis.shape[-1:] == (3,) and (axis.norm(dim=-1) > 0).all(), "a pattern's axis must be 3-D")
        require(((omni >= 0) & (omni <= 1)).all(), "a pattern's omni share must lie from 0 to 1")
        require(self.order in range(1, 9), f"a pattern's order must be 1 to 8, got {self.order}")
        return (axis / axis.norm(dim=-1, keepdim=True)).expand(batch, 3), omni.expand(batch, n_bands)

    def diffuse_power(self, batch: int, n_bands: int, device: torch.device) -> torch.Tensor:
        """The squared gain averaged over the sphere, shape (batch, n_bands)."""
        omni = self.expanded(batch, n_bands, device)[1][..., None]
        cosine = (torch.arange(_SPHERE_RINGS, device=device) + 0.5) / (_SPHERE_RINGS // 2) - 1
        return (omni + (1 - omni) * cosine).pow(2 * self.order).mean(-1)


OMNI = Directivity((1.0, 0.0, 0.0), 1.0)


@dataclass(frozen=True)
class ImageTable:
    """Images along x, y and z, side by side on the last axis. All float64.

    Attributes:
        counts: How many entries belong to x, to y and to z.
        offset_m: Image minus microphone coordinate, shape (batch, entries).
        gain: Product of the reflection coefficients met, shape (batch, n_bands, entries).
        facing_m: Summed over the axes and divided by the distance, these are the cosines at the
            source and at the microphone. Shape (batch, 2, entries).
        omni: The two patterns' omni shares, shape (batch, n_bands, 2).
        orders: The two patterns' orders.
        directional: Whether any omni share is below 1.
        radius_m: Images at this distance from the microphone, or farther, are left out. Shape (batch,).
    """

    counts: tuple[int, ...]
    offset_m: torch.Tensor
    gain: torch.Tensor
    facing_m: torch.Tensor
    omni: torch.Tensor
    orders: tuple[int, int]
    directional: bool
    radius_m: torch.Tensor

    def __getitem__(self, rows: slice | torch.Tensor) -> "ImageTable":
        return replace(
            self,
            offset_m=self.offset_m[rows],
            gain=self.gain[rows],
            facing_m=self.facing_m[rows],
            omni=self.omni[rows],
            radius_m=self.radius_m[rows],
        )

    def in_cells(self, cells_per_m: float, n_cells: int) -> list[torch.Tensor]:
        """The offsets, gains, facings, omni shares and radii as contiguous tensors, with lengths in the grid's cells.

        The gains are scaled so that they can be divided by a distance in cells.
        """
        gain = self.gain.clone()
        gain[..., : self.counts[0]] *= cells_per_m
        radius = (self.radius_m * cells_per_m).clamp_max(n_cells - 1)
        tensors = self.offset_m * cells_per_m, gain, self.facing_m * cells_per_m, self.omni, radius
        return [tensor.contiguous() for tensor in tensors]


def axis_images(
    room_m: torch.Tensor, source_m: torch.Tensor, reflection: torch.Tensor, axis: int, cell: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The images that lie `cell` (images,) rooms away along one axis. The other shapes are as in `image_table`.

    Returns:
        Their coordinates (batch, images), -1 for those that are mirrored and otherwise 1 (images,), and the product
        of the reflection coefficients that they meet (batch, n_bands, images).
    """
    mirrored = cell % 2
    flip = 1 - 2 * mirrored
    coordinate_m = (cell + mirrored) * room_m[:, axis, None] + flip * source_m[:, axis, None]
    low_hits = (cell.abs() + (cell < 0)) // 2
    low, high = reflection[:, 2 * axis, :, None], reflection[:, 2 * axis + 1, :, None]
    return coordinate_m, flip, low.pow(low_hits) * high.pow(cell.abs() - low_hits)


def image_table(
    room_m: torch.Tensor,
    source_m: torch.Tensor,
    mics_m: torch.Tensor,
    reflection: torch.Tensor,
    radius_m: float | torch.Tensor,
    source_pattern: Directivity,
    mic_pattern: Directivity,
) -> ImageTable:
    """Every image within `radius_m` of the microphone.

    The room and both positions have shape (batch, 3), and `reflection` has (batch, 6, n_bands). `radius_m` is one
    number or has shape (batch,).
    """
    batch, _, n_bands = reflection.shape
    source_axis, source_omni = source_pattern.expanded(batch, n_bands, room_m.device)
    mic_axis, mic_omni = mic_pattern.expanded(batch, n_bands, room_m.device)
    offsets, gains, facings = [], [], []
    radius_m = radius_m * torch.ones_like(room_m[:, 0])
    for axis, rooms_in_radius in enumerate((radius_m[:, None] / room_m).amax(0).tolist()):
        most = int(rooms_in_radius) + 1
        cell = torch.arange(-most, most + 1, device=room_m.device)
        coordinate_m, flip, gain = axis_images(room_m, source_m, reflection, axis, cell)
        offset = coordinate_m - mics_m[:, axis, None]
        offsets.append(offset)
        gains.append(gain)
        at_source, at_mic = -offset * flip * source_axis[:, axis, None], offset * mic_axis[:, axis, None]
        facings.append(torch.stack([at_source, at_mic], 1))
    omni = torch.stack([source_omni, mic_omni], -1)
    return ImageTable(
        tuple(offset.shape[-1] for offset in offsets),
        torch.cat(offsets, -1),
        torch.cat(gains, -1),
        torch.cat(facings, -1),
        omni,
        (source_pattern.order, mic_pattern.order),
        bool((omni < 1).any()),
        radius_m,
    )
