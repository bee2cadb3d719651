"""gpuRIR behind `shoebox_rirs`' conventions.

gpuRIR is AGPL, so users install it themselves. It ends the process when it finds no GPU or runs out
of memory, so it is imported only once CUDA is known to work, and is given a few receivers at a time.
"""

import importlib
import importlib.util
import math
import sys

import numpy as np
import torch

from relrir_torch.errors import require
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.simulate.geometry import Geometry, Values
from relrir_torch.simulate.shoebox import shoebox_rirs
from relrir_torch.simulate.specular import SINC_HALF_TAPS

_BYTES_PER_IMAGE = 8
_IMAGES_PER_PARTIAL_SUM = 512  # it also holds one partial response for about this many images


def require_gpurir() -> None:
    """Raise unless gpuRIR can be imported safely."""
    require(torch.cuda.is_available(), "simulator=gpurir needs a CUDA GPU, and torch finds none")
    require(
        "gpuRIR" in sys.modules or importlib.util.find_spec("gpuRIR"),
        "gpuRIR is not installed; see https://github.com/DavidDiazGuerra/gpuRIR#installation",
    )


def gpurir_rirs(
    room_m: Values,
    source_m: Values,
    mics_m: Values,
    *,
    reflection: Values,
    n_taps: int,
    sample_rate_hz: int,
    lead_taps: int = 0,
) -> torch.Tensor:
    """`shoebox_rirs` for one room and loudspeaker, computed by gpuRIR. Shape (batch, n_taps).

    gpuRIR has no taps before time zero, and so cuts off part of a near microphone's pulse. Our own
    simulator supplies that lead.
    """
    geometry = Geometry.checked(room_m, source_m, mics_m)
    fixed = torch.cat([geometry.room_m, geometry.source_m], -1)
    require((fixed == fixed[0]).all(), "gpuRIR simulates one room and one loudspeaker at a time")
    require_gpurir()
    library = importlib.import_module("gpuRIR")
    room, source = geometry.room_m[0].cpu().numpy(), geometry.source_m[:1].cpu().numpy()
    # It negates the coefficients that it is given.
    beta = -torch.as_tensor(reflection).cpu().expand(6).numpy().astype(np.float32)
    span_taps = n_taps - lead_taps
    duration_s = (span_taps + 1) / sample_rate_hz  # one spare, as it rounds the length in float32
    # t2n counts cells across the whole diameter, which falls a cell short on each side.
    n_images = [count + 2 for count in library.t2n(duration_s, room, SPEED_OF_SOUND_M_S)]
    bytes_per_mic = math.prod(n_images) * (_BYTES_PER_IMAGE + 8 * span_taps / _IMAGES_PER_PARTIAL_SUM)
    torch.cuda.empty_cache()
    at_once = int(torch.cuda.mem_get_info()[0] / 2 / bytes_per_mic)
    require(at_once >= 1, f"gpuRIR needs {2 * bytes_per_mic / 1e9:.1f} GB of free GPU memory for this room")
    parts = [
        library.simulateRIR(
            room, beta, source, mics.numpy(), n_images, duration_s, sample_rate_hz, c=SPEED_OF_SOUND_M_S
        )[0, :, :span_taps]
        for mics in geometry.mics_m.cpu().split(min(at_once, 256))
    ]
    direct_taps = geometry.distance_m.max().item() / SPEED_OF_SOUND_M_S * sample_rate_hz
    opening_taps = min(n_taps, lead_taps + 2 * SINC_HALF_TAPS + math.ceil(direct_taps))
    lead = shoebox_rirs(
        room_m,
        source_m,
        mics_m,
        reflection=reflection,
        n_taps=opening_taps,
        sample_rate_hz=sample_rate_hz,
        lead_taps=lead_taps,
    )[:, :lead_taps]
    return torch.cat([lead, torch.from_numpy(np.concatenate(parts)).to(lead.device)], -1)
