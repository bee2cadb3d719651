"""The network behind `EchoNet`, as a plain torch module.

Reverberation starts at a power of 4πc/V, whereas the direct sound falls with the square of the distance. So the
distance follows from the direct sound's share of an echogram, once the room's volume V is known. Without it, the
network guesses the volume from how fast the echoes thicken and decay.

Saved weights hold only for the numbers in this file, so changing one needs a new format version for saved models.
"""

import torch
from torch import nn

from relrir_torch.features.echogram import ECHOGRAM_SHAPE, N_BANDS, PEAKINESS_BANDS
from relrir_torch.models.base import over_microphones

TYPICAL_VOLUME_M3 = 100  # Volumes enter and leave the network as the logarithm of their ratio to this.
_SEEN_VOLUMES_M3 = (8, 8000)  # A volume is held within those of the training rooms.
_FLOOR_DB = -70  # Below this share of a band's energy lies only the noise of an estimate.
_OFFSET_NOISE_SHARE = 0.5  # Training also shifts each whole channel, by this share of `input_noise`.
_DROPOUT = 0.1
_HEAD_WIDTHS = (128, 64)
_HALF_TRUST_DB = 3.0  # A band that is known this well counts half.
_BASS_BANDS = slice(1, 3)  # 250 and 500 Hz
_MOST_KNOWN_DB = 30.0  # Knowing a band better than this shows no more of its decay.


def views_db(echogram_db: torch.Tensor) -> torch.Tensor:
    """The echogram's rows, each band's energy so far, and its energy to come. Shape (batch, channels, spans).

    The sums make the direct sound's share plain to read, however long the loudspeaker's pulse is. An array's energies
    are averaged over its microphones.
    """
    if echogram_db.ndim > 1 + len(ECHOGRAM_SHAPE):
        echogram_db = 10 * (10 ** (echogram_db / 10)).mean(1).log10()
    energy = 10 ** (echogram_db[..., :N_BANDS, :] / 10)
    sums = torch.cat([energy.cumsum(-1), energy.flip(-1).cumsum(-1).flip(-1)], -2)
    return torch.cat([echogram_db, 10 * sums.log10()], -2).clamp_min(_FLOOR_DB).flatten(1, -2)


def trust(known_db: torch.Tensor) -> torch.Tensor:
    """How far a band counts, from 0 to 1, given how well it is known."""
    return known_db.square() / (known_db.square() + _HALF_TRUST_DB**2)


def lack_of_bass(known_db: torch.Tensor) -> torch.Tensor:
    """From 0 to 1, how far the bands of (batch, bands) or (batch, mics, bands) in which no device beams are unknown."""
    return 1 - trust(over_microphones(known_db, 2)[:, _BASS_BANDS]).mean(-1)


def trust_in_views(known_db: torch.Tensor) -> torch.Tensor:
    """The `trust` in each channel of `views_db`, from (batch, bands). Shape (batch, channels, 1)."""
    bands = trust(known_db)
    return torch.cat([bands, bands[:, PEAKINESS_BANDS].amax(-1, keepdim=True), bands, bands] * 2, -1)[..., None]


class EchogramNetwork(nn.Module):
    """Convolutions along time read the echogram, and dense layers join the volume to what they find.

    It is an ensemble. Each member is one group of every layer, so all are trained in one pass. Half of them read the
    plain echogram, which suits good loudspeakers better, and half the equalised one, which suits those that ring.

    Args:
        width: The channels of each member's convolutions.
        n_members: How many networks there are; an even number.
        input_noise: The standard deviation of the noise that training adds to the standardised inputs.
        reads_known_db: Whether it is also given how well each band is known, and ignores the unknown ones.
    """

    def __init__(self, width: int, n_members: int, input_noise: float = 0.0, reads_known_db: bool = False) -> None:
        super().__init__()
        self.n_members, self.input_noise = n_members, input_noise
        shape = views_db(torch.zeros(1, *ECHOGRAM_SHAPE)).shape[1:]
        self.mean, self.scale = nn.Buffer(torch.zeros(shape)), nn.Buffer(torch.ones(shape))
        # `EchoNet` multiplies its answers by these: the first value for rows without a volume, the second for the rest.
        self.distance_factor, self.spread_factor = nn.Buffer(torch.ones(2)), nn.Buffer(torch.ones(2))

        def layer(n_in: int, n_out: int, length: int = 1, stride: int = 1, padding: int = 0) -> nn.Module:
            return nn.Conv1d(n_members * n_in, n_members * n_out, length, stride, padding, groups=n_members)

        n_found, (first, second) = 3 * width, _HEAD_WIDTHS
        self.reader = nn.Sequential(
            nn.Conv1d(shape[0], n_members * width, 3, padding=1, groups=ECHOGRAM_SHAPE[0]),
            nn.SiLU(),
            layer(width, width, 4, 2, 1),
            nn.SiLU(),
            layer(width, width, 4, 2, 1),
            nn.SiLU(),
            nn.Dropout(_DROPOUT),
            nn.Flatten(),
            nn.Unflatten(1, (-1, 1)),
            layer(width * (shape[1] // 4), n_found),
            nn.SiLU(),
            layer(n_found, n_found),
            nn.SiLU(),
        )
        self.found, self.told = layer(n_found, first), nn.Linear(2, n_members * first, bias=False)
        self.head = nn.Sequential(nn.SiLU(), layer(first, second), nn.SiLU(), layer(second, 2))
        self.volume = layer(n_found, 1)
        if reads_known_db:
            self.known = nn.Linear(2 * N_BANDS, n_members * width, bias=False)
            # Likewise, a factor for sound without bass, and a floor under the spread.
            self.bassless_factor, self.least_spread = nn.Buffer(torch.ones(2)), nn.Buffer(torch.zeros(2))

    def forward(
        self, echogram_db: torch.Tensor, volume_m3: torch.Tensor, known_db: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Each member's log distance, log spread and guess at the log volume, shape (3, batch, members).

        `volume_m3` has shape (batch,), and is 0 where it is unknown. The guess does not depend on it.
        `known_db` has shape (batch, bands) or (batch, mics, bands).
        """
        views = (views_db(echogram_db) - self.mean) / self.scale
        if self.training and self.input_noise:
            offsets = _OFFSET_NOISE_SHARE * torch.randn_like(views[..., :1])
            views = views + self.input_noise * (torch.randn_like(views) + offsets)
        if known_db is None:
            found = self.reader(views)
        else:
            known_db = over_microphones(known_db, 2)
            known = self.known(torch.cat([trust(known_db), (known_db / _MOST_KNOWN_DB).clamp_max(1)], -1) - 0.5)
            found = self.reader[1:](self.reader[0](views * trust_in_views(known_db)) + known[..., None])
        is_told = (volume_m3 > 0).to(views.dtype)
        told = torch.stack([is_told, is_told * (volume_m3.clamp(*_SEEN_VOLUMES_M3) / TYPICAL_VOLUME_M3).log()], -1)
        answers = self.head(self.found(found) + self.told(told)[..., None]).view(-1, self.n_members, 2)
        return torch.cat([answers, self.volume(found)], -1).permute(2, 0, 1)
