import functools

import pytest
import torch

from relrir_torch.generate import Devices, WhiteNoise, generate_rows
from relrir_torch.identify import Wiener
from relrir_torch.models import save_model
from relrir_torch.rows import take
from relrir_torch.simulate import Recorder
from tests.scenes import RATE, hear, noise, speech, tiny_recipe


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Fit a model on a few rows, and return its folder."""

    def train(model, aligned=False, estimator=None, **changes):
        devices = Devices(align=aligned, clock_offset_s=0.05 * aligned)
        signal = WhiteNoise(duration_s=2.1)
        recipe = tiny_recipe(signal=signal, estimator=estimator or Wiener(), devices=devices, **changes)
        rows = generate_rows(recipe, range(24), columns={*model.columns, *model.labels, "profile_db", "distance_m"})
        folder = tmp_path_factory.mktemp("model")
        save_model(folder, model.fit(take(rows, slice(16)), take(rows, slice(16, 24))), recipe.preprocessing)
        return folder

    return train


@pytest.fixture(scope="session")
def pairs(corpus):
    """`near` and `far` (2, time): noise at 1.2 m with a drifting clock, and speech at 3 m with a gain of its own."""

    @functools.cache
    def make(seconds):
        n_samples, rows = seconds * RATE, []
        for sound, distance_m, recorder in (
            (noise(seconds), 1.2, Recorder(0.021, 60, seed=1)),
            (speech(corpus, seconds), 3.0, Recorder(-0.008, 0, -15, snr_db=30, seed=2)),
        ):
            near, far = hear(sound, distance_m)
            rows.append(torch.stack([near[:n_samples], recorder.capture(far, RATE)[:n_samples]]))
        return torch.stack(rows).unbind(1)

    return make
