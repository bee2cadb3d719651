from relrir_torch.applications import locate_devices
from relrir_torch.applications.geometry.locate import Layout
from relrir_torch.applications.ranking import Microphone, Ranking
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.report.ranging_figures import layout_figure, ranking_figure, track_figure


def test_a_plot_shows_names_as_they_were_typed():
    a, b, c = "Küche 1/2", "mean", "$5 or $6"
    figure = layout_figure(locate_devices([(a, b, 3), (a, c, 4), (b, c, 5)], dimensions=2))
    assert [text.get_text() for text in figure.axes[0].texts] == [a, b, r"\$5 or \$6"]


def test_a_layout_is_drawn_from_above_and_from_the_side_with_its_outlier_dashed():
    coordinates_m = {"a": [0, 1, 2], "b": [3, 4, 5], "c": [6, 7, 8]}
    above, side = layout_figure(Layout(coordinates_m, {}, [("a", "b", 1)], [("b", "c", 1)], 0, ())).axes
    assert [text.xy for text in above.texts] == [(0, 1), (3, 4), (6, 7)]
    assert [line.get_xydata().tolist() for line in side.lines if line.get_linestyle() == "--"] == [[[3, 5], [6, 8]]]


def test_a_ranking_has_each_measure_in_its_own_panel_and_the_nearest_on_top():
    microphones = [Microphone("x/a.wav", 1, c50_db=2, drr_db=3), Microphone("x/b.wav", -1, c50_db=-2, drr_db=-3)]
    panels = ranking_figure(Ranking(["x/a.wav", "x/b.wav"], microphones)).axes
    drawn = {axes.get_xlabel(): list(axes.lines[0].get_xdata()) for axes in panels}
    assert drawn == {"Closeness (dB)": [1, -1], "Relative C50 (dB)": [2, -2], "Relative DRR (dB)": [3, -3]}
    assert [text.get_text() for text in panels[0].get_yticklabels()] == ["a.wav", "b.wav"]
    assert panels[0].yaxis_inverted()


def test_a_track_is_drawn_inside_its_interval():
    (axes,) = track_figure([Fix(0, 2, 1.5, 2.5), Fix(1, 3, 2.75, 3.25)]).axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 2], [1, 3]]
    assert set(map(tuple, axes.collections[0].get_paths()[0].vertices)) == {(0, 1.5), (0, 2.5), (1, 2.75), (1, 3.25)}
