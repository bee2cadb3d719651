import math

import numpy as np
import pytest
import scipy.io
import soundfile
from scipy import signal

from relrir_torch.errors import InputError
from studies import real_pairs
from tests.ranging.devices import RATE, chirp, hiss, looped, one_way
from tests.studies.known import as_published, constants_without_each_m, error_pct

CAPE_TOWN_M = [
    math.dist(speaker_m, mic_m)
    for mic_m in ((0, 0), (0, 6.31), (3.68, 0), (3.68, 6.31))
    for speaker_m in ((1.84, 3.155), (2.86, 3.17))
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Simulated files under the real ones' names. In one of the robots' files the code is missing."""
    folder = tmp_path_factory.mktemp("recordings")

    def place(name):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / name

    def write(name, samples):
        soundfile.write(place(name), samples / np.abs(samples).max(), RATE)

    sweep, code, noise = chirp(0.3, 100, 7900), hiss(0.3), hiss(2)
    town = "RavoDavo/Acoustic-Triangulation-using-TDOA/bf1a8df0"
    take = f"{town}/Example_Recordings/X_2p86_Y_3p17stats1"
    write(f"{town}/chirp_0_15000_5s.wav", sweep)
    place(f"{take}/results.txt").write_text("".join(f"T1 mic{k}: 0.7s\nTsnd mic{k}: 2.2s\n" for k in range(1, 5)))
    for number in range(1, 5):
        write(f"{take}/pi{number}.wav", one_way(looped(sweep, 1.5, 2), 40)[1])
    for played, recorded in (("a89c9e99", "19e1a569"), ("ce4b4892", "19be2657")):
        robots = "xrgman/ThesisResearch/{}/recordings/convolution".format
        write(f"{robots(played)}/encoding1.wav", code)
        write(f"{robots(recorded)}/los/300cm_0deg.wav", np.stack(one_way(code, 40)[::-1], -1))
        write(f"{robots(recorded)}/los/50cm_90deg.wav", np.ones(2 * RATE))
    x, y = signal.resample_poly(one_way(noise), 1, 2, axis=1)[..., None]
    hospital = "scientist375/Noise-Cancellation-For-Hospital-Rooms/2008ee92/RoomMeasurements/quiet.mat"
    scipy.io.savemat(place(hospital), {"x": x, "y": y})
    for name in ("breizhn/DTLN-aec/9d24e128/a/b_nearend_singletalk", "fjiang9/NKF-AEC/8ac58fb8/c/d_doubletalk"):
        write(f"{name}_lpb.wav", noise)
        write(f"{name}_mic.wav", one_way(noise)[1])
    write("jaakkopasanen/Impulcifer/a4b6d45b/data/sweep-seg-FL-mono-6.15s-48000Hz.wav", sweep)
    write("jaakkopasanen/Impulcifer/a4b6d45b/data/demo/room-FC-left.wav", one_way(sweep, 40)[1])
    return folder


def test_real_recordings(run_study, folder):
    figures = run_study("real_recordings", "--recordings", folder)
    counts = {name: (each["pairs"], each["refused"]) for name, each in figures.items() if isinstance(each, dict)}
    assert counts == {
        "cape_town": (8, 0),
        "robots_first": (2, 1),
        "robots_second": (2, 1),
        "hospital": (1, 0),
        "calls": (1, 0),
        "sweeps": (1, 0),
        "all": (15, 2),
        "with_distances": (12, 2),
    }
    robots, town = figures["robots_first"], figures["cape_town"]
    assert figures["all"]["causes"].startswith("2: far is silent")
    assert robots["error_pct"] == pytest.approx(error_pct(robots["median_answer_m"], 3.0), abs=0.1)
    assert robots["coverage_pct"] == 100
    assert town["constant_error_pct"] == as_published(error_pct(constants_without_each_m(CAPE_TOWN_M), CAPE_TOWN_M))


def test_a_file_is_cut_midway_between_its_chirps_and_a_missing_one_is_named(folder, tmp_path):
    pairs = list(real_pairs.cape_town(folder))
    assert [pair.distance_m for pair in pairs] == pytest.approx(CAPE_TOWN_M)
    assert [pair.far.duration_s for pair in pairs[:2]] == pytest.approx([1.6, 3.6])
    with pytest.raises(InputError, match="has no RavoDavo/"):
        next(real_pairs.cape_town(tmp_path))
