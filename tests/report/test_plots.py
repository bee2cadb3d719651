import io

import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure

import relrir_torch as rr
from relrir_torch.applications.tracking.delay import Fix, Track
from relrir_torch.generate import Devices, WhiteNoise
from relrir_torch.mic_array import ARRAYS
from tests.scenes import TINY_ROOM, measured_rooms, tiny_recipe

TRACK = Track([Fix(0, 2, 1.5, 2.5), Fix(1, 3, 2.75, 3.25)], "shared", 0, 0)


@pytest.fixture(scope="module")
def example():
    return tiny_recipe(signal=WhiteNoise(duration_s=3)).example(3)


def drawn(figure):
    """The points of each line, by its label up to any comma."""
    return {line.get_label().partition(",")[0]: line.get_xydata() for line in figure.axes[0].lines}


def test_a_room_has_its_walls_and_its_devices_in_their_places(example):
    figure = rr.plot_room(example)
    assert figure.axes[0].patches[0].get_bbox().bounds == (0, 0, 4, 3)
    assert drawn(figure)["Loudspeaker"].tolist() == drawn(figure)["Near microphone"].tolist() == [[1.2, 1.1]]
    assert drawn(figure)["Far microphone"][0] == pytest.approx(example.columns("position_m")["position_m"][:2].numpy())
    assert drawn(rr.plot_room(TINY_ROOM)).keys() == drawn(rr.plot_room(example.recipe.example(0))).keys()


def test_an_array_has_a_point_for_each_microphone_and_one_response():
    example = tiny_recipe(array=ARRAYS["earbuds"]).example()
    left_m, right_m = drawn(rr.plot_room(example))["Far microphones"]
    assert np.linalg.norm(left_m - right_m) == pytest.approx(0.16)
    assert drawn(rr.plot_response(example))["Estimated"][:, 1].tolist() == example.response[0].tolist()
    assert len(rr.plot_pair(example).axes[0].collections) == 2


def test_a_response_arrives_after_its_flight_unless_the_clocks_were_aligned(example):
    lines = drawn(rr.plot_response(example))
    assert lines["First arrival"][0, 0] == pytest.approx((example.distance_m - 0.05) / 0.343, abs=0.05)
    assert lines["Estimated"] == pytest.approx(lines["True"], abs=0.005)
    aligned = tiny_recipe(signal=WhiteNoise(duration_s=3), devices=Devices(align=True)).example()
    assert drawn(rr.plot_response(aligned))["First arrival"][0, 0] == 0


def test_the_response_of_an_estimate_or_of_bare_taps_is_drawn(example):
    estimate = rr.estimate_distance(example.near, example.far, sample_rate_hz=16_000, clock="shared")
    assert drawn(rr.plot_response(estimate)).keys() >= {"First arrival", "Threshold"}
    (points,) = drawn(rr.plot_response(np.array([0, 1, 0.5]), sample_rate_hz=2000)).values()
    assert points.tolist() == [[0, 0], [0.5, 1], [1, 0.5]]


def test_a_pair_keeps_a_single_click_of_a_long_recording():
    near = np.zeros(480_000)
    near[240_001] = 0.2
    axes = rr.plot_pair(near, np.zeros(100), sample_rate_hz=48_000).axes[0]
    outline = axes.collections[0].get_paths()[0].vertices
    assert outline[outline[:, 1].argmax()] == pytest.approx([5, 0.45], abs=0.01) and len(outline) < 4000
    assert axes.get_yticklabels()[0].get_text() == "Near\npeak 0.2"


def test_a_stereo_file_is_played_as_the_pair_that_it_holds(example, tmp_path):
    soundfile.write(file := tmp_path / "pair.wav", np.stack([example.near, example.far], -1), 16000, "FLOAT")
    assert rr.play(file).data == rr.play(example).data


def test_a_pair_is_played_left_and_right_at_one_peak(example):
    pytest.importorskip("IPython")
    samples, rate_hz = soundfile.read(io.BytesIO(rr.play(example).data))
    assert rate_hz == 16_000
    for played, heard in zip(samples.T, (example.near, example.far), strict=True):
        assert played == pytest.approx((0.3 * heard / heard.abs().max()).numpy(), abs=1e-4)


def test_every_plot_draws_on_given_axes_or_else_shows_itself_in_a_notebook(example):
    for plot, given in (
        (rr.plot_room, example),
        (rr.plot_pair, example),
        (rr.plot_response, example),
        (rr.plot_track, TRACK),
    ):
        figure = Figure()
        unused, ax = figure.subfigures(1, 2)[0].subplots(2)
        assert plot(given, ax=ax) is figure and ax.has_data() and not unused.has_data()
    assert rr.plot_track(TRACK, [2, 3])._repr_png_().startswith(b"\x89PNG")


def test_measured_rooms_have_a_response_but_no_plan(tmp_path):
    example = tiny_recipe(room=measured_rooms(tmp_path), signal=WhiteNoise(duration_s=3)).example(1)
    assert rr.plot_response(example).axes[0].get_title() == "Relative response at 2.00 m"
    with pytest.raises(rr.InputError, match="real rooms cannot be drawn"):
        rr.plot_room(example)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda example: rr.plot_room(rr.Dataset(example.recipe, 5)), r"got Dataset: pass one .* \.example\(0\)"),
        (lambda example: rr.plot_pair(example.recipe), r"got Recipe: pass one .* \.example\(0\)"),
        (lambda example: rr.plot_response(example.response), "pass sample_rate_hz"),
        (lambda example: rr.plot_response(example, sample_rate_hz=8000), "only for an array of taps"),
        (lambda example: rr.plot_pair(example.near, sample_rate_hz=16_000), "both a near and a far"),
        (lambda example: rr.plot_pair(example, example.far), "brings its own far signal"),
        (lambda example: rr.plot_pair(example, ax=Figure().subplots(2)), "one matplotlib Axes, got ndarray"),
        (lambda example: rr.plot_track(TRACK, [1, 2, 3]), "one distance for each fix"),
        (lambda example: rr.plot_track(example), "what track_distance returns"),
    ],
)
def test_a_wrong_argument_is_named(example, call, cause):
    with pytest.raises(rr.InputError, match=cause):
        call(example)
