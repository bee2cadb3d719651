import numpy as np
import pytest

from relrir_torch.errors import InputError
from relrir_torch.generate import CONSUMER, WhiteNoise, generate_rows
from relrir_torch.identify.estimators import Wiener
from tests.scenes import tiny_recipe


def test_a_clock_that_starts_late_gives_no_negative_distance():
    rows = generate_rows(tiny_recipe(devices=CONSUMER, signal=WhiteNoise()), [4, 14])
    np.testing.assert_allclose(rows["first_arrival_m"], [89.928, 0], atol=2e-3)


def test_a_filter_that_ends_within_50_ms_of_the_aligned_arrival_is_refused():
    with pytest.raises(InputError, match="too short"):
        generate_rows(
            tiny_recipe(devices=CONSUMER, signal=WhiteNoise(duration_s=3), estimator=Wiener(n_taps=1200)), [0]
        )


def test_rows_whose_arrival_is_noise_still_have_a_c50():
    rows = generate_rows(tiny_recipe(devices=CONSUMER, signal=WhiteNoise(duration_s=3), snr_db=-40), [28])
    assert np.abs(rows["c50_db"]).max() < 60
