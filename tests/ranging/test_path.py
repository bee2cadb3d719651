import pytest
import torch
from scipy.signal import butter, chirp, sosfilt

from relrir_torch.dsp import convolve, delay
from relrir_torch.errors import InputError
from relrir_torch.identify.clock import GUARD_TAPS, Clock
from relrir_torch.pair import MicPair
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.path import AcousticPath
from tests.scenes import RATE, noise


def path_of(near, far):
    pair = MicPair.whole(near[None], delay(far, GUARD_TAPS)[None], RATE)
    return AcousticPath.of(Match(pair, range(len(near)), Clock(0, 0), RATE, (0, 1), ultrasonic=False))


@pytest.mark.parametrize("low_cut_hz", [1, 100])
def test_a_copy_of_a_chirp_is_no_room(low_cut_hz):
    sound = chirp(torch.arange(4 * RATE) / RATE, 1000, 4, RATE / 2) * torch.hann_window(4 * RATE).numpy() ** 0.1
    near = torch.nn.functional.pad(torch.tensor(sound).float(), (0, RATE))
    copy = torch.tensor(sosfilt(butter(1, low_cut_hz, "high", fs=RATE, output="sos"), near)).float()
    with pytest.raises(InputError, match="copies of one"):
        path_of(near, 0.5 * copy).require_room("near", "far")


def test_a_close_pair_in_noise_is_no_copy():
    response = 0.003 * noise(0.25, 1) * (-torch.arange(RATE // 4) / 500).exp()
    response[0] = 1
    path = path_of(noise(3), convolve(noise(3)[None], response[None])[0] + 0.5 * noise(3, 2))
    assert path.features()["drr_db"] == pytest.approx(-20 * response[40:].norm().log10().item(), abs=3)
    path.require_room("near", "far")


def test_noise_alone_supports_no_feature():
    features = path_of(noise(3), 0.1 * noise(3, 1)).features()
    assert set(features.values()) == {None}
