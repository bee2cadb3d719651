"""A pair of recordings for the eye or the ear, and a player for notebooks."""

from typing import TYPE_CHECKING

import numpy as np

from relrir_torch.audio.recording import Recording, as_recording
from relrir_torch.audio.samples import Sound, as_sources
from relrir_torch.errors import InputError, require
from relrir_torch.generate.example import Example
from relrir_torch.ranging.listening import open_pair

if TYPE_CHECKING:
    from IPython.display import Audio

_PLAYED_PEAK = 0.3  # of full scale, since noise at full scale is painfully loud


def wrong_kind(name: str, wanted: str, given: object) -> str:
    """The message for an argument of the wrong type."""
    advice = ": pass one of its rows, such as .example(0)" if hasattr(given, "example") else ""
    return f"{name} must be {wanted}, got {type(given).__name__}{advice}"


def shown_recordings(near: Example | Sound, far: Sound | None, sample_rate_hz: int | None) -> list[Recording]:
    """The one or two recordings that `play` and `plot_pair` are given. An array's first microphone stands for it."""
    require(isinstance(near, Example | Sound), wrong_kind("near", "an Example, a file or samples", near))
    if isinstance(near, Example):
        require(far is None and sample_rate_hz is None, "an Example brings its own far signal and sample rate")
        return shown_recordings(near.near, near.far, near.sample_rate_hz)
    first, second = as_sources(near, far, sample_rate_hz)
    if second is None and (alone := as_recording(first)).n_channels != 2:
        return [alone]
    if second is None:
        return list(open_pair(first, None))
    return [as_recording(first), as_recording(second[0] if isinstance(second, list) else second)]


def play(near: Example | Sound, far: Sound | None = None, *, sample_rate_hz: int | None = None) -> "Audio":
    """A player for a notebook, with the near signal on the left and the far one on the right.

    Each is scaled to the same peak, because the near one is far louder.

    Args:
        near: An `Example`, which brings both signals. Otherwise a file, or samples of shape (time,).
        far: Likewise a file or samples. Without it, a stereo file is the pair, and other sound is played alone.
        sample_rate_hz: The rate of samples.
    """
    try:
        from IPython.display import Audio
    except ImportError as error:
        raise InputError("play needs IPython, which comes with Jupyter: pip install ipython") from error

    recordings = shown_recordings(near, far, sample_rate_hz)
    rate_hz = max(each.sample_rate_hz for each in recordings)
    n_samples = round(rate_hz * max(each.duration_s for each in recordings))
    channels = np.stack([each.read(0, n_samples, rate_hz).numpy() / (each.peak or 1) for each in recordings])
    return Audio(_PLAYED_PEAK * channels, rate=rate_hz, normalize=False)
