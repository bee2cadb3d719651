"""Figures for the commands that work on recordings."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from relrir_torch.applications.geometry.locate import Layout
from relrir_torch.applications.ranking import Ranking
from relrir_torch.applications.scenes.analysis import SceneAnalysis
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.errors import InputError
from relrir_torch.ranging import Estimate
from relrir_torch.ranging.arrival import Arrival
from relrir_torch.report.style import colour, label, literal, panels

_RESPONSE_SHOWN_MS = (-10, 30)  # This holds the first arrival, anything just before it, and the early reflections.
_DECAY_SHOWN_DB = (-60, 2)  # This is the range over which T60 is defined.


def _device_labels(names: list[str]) -> list[str]:
    """Labels for devices. Files lose their folders, unless that makes two labels alike."""
    short = [Path(name).name if Path(name).suffix else name for name in names]
    return [literal(name) for name in (short if len(set(short)) == len(names) else names)]


def estimate_figure(estimate: Estimate) -> Figure:
    """The response around its first arrival, with what a peak had to reach to be that arrival, and its decay."""
    path, arrival = estimate.path, estimate.arrival
    if path is None or arrival is None:
        raise InputError("one recording gives no response to draw: leave out --plot")
    figure, ((response, decay),) = panels(1, 2, (5.2, 3.6))
    draw_arrival(response, arrival)
    if path.match.band:
        time_ms = 1000 * (np.arange(path.taps.shape[1]) - float(path.arrival_tap)) / path.match.pair.sample_rate_hz
        decay.plot(time_ms, path.decay_db, color=colour(0))
    else:
        decay.text(0.5, 0.5, "The sound lies above 8 kHz", transform=decay.transAxes, ha="center")
    decay.set(
        title="Energy decay",
        xlabel="Time after the first arrival (ms)",
        ylabel="Energy remaining (dB)",
        ylim=_DECAY_SHOWN_DB,
    )
    low_m, high_m = estimate.interval_m
    figure.suptitle(
        f"{estimate.distance_m:.2f} m (90%: {low_m:.2f} to {high_m:.2f} m), {estimate.method.replace('_', ' ')}"
    )
    return figure


def draw_arrival(axes: Axes, arrival: Arrival) -> None:
    """The envelope around the first arrival, with what a peak had to reach to be that arrival."""
    shown = (1000 * arrival.time_s > _RESPONSE_SHOWN_MS[0]) & (1000 * arrival.time_s < _RESPONSE_SHOWN_MS[1])
    time_ms = 1000 * arrival.time_s[shown]
    axes.plot(time_ms, arrival.envelope[shown], color=colour(0), linewidth=0.7)
    axes.axvline(0, color=colour(1), linestyle="--", linewidth=1, label="First arrival")
    axes.axvspan(-1000 * arrival.early_s, 1000 * arrival.late_s, color=colour(1), alpha=0.25, linewidth=0)
    before = time_ms <= 0
    axes.plot(time_ms[before], arrival.threshold[shown][before], color="0.4", linestyle=":", label="Threshold")
    axes.set(title="Relative response", xlabel="Time after the first arrival (ms)", ylabel="Envelope", ylim=(0, 1.3))
    axes.legend(loc="upper right", ncols=2)


def track_figure(fixes: list[Fix], others_m: dict[str, np.ndarray] | None = None) -> Figure:
    """A track with its interval, and any other distances at the same times. "Truth" is drawn as a line."""
    figure, ((axes,),) = panels(size=(10, 4))
    draw_track(axes, fixes, others_m or {})
    figure.legend(loc="outside right upper")
    return figure


def draw_track(axes: Axes, fixes: list[Fix], others_m: dict[str, np.ndarray]) -> None:
    """`track_figure` without its legend."""
    time_s, distance_m, low_m, high_m = np.array(fixes).T
    axes.fill_between(time_s, low_m, high_m, color=colour(0), alpha=0.25, linewidth=0, label="90% interval")
    axes.plot(time_s, distance_m, color=colour(0), linewidth=2, label="Track")
    for index, (name, values_m) in enumerate(others_m.items()):
        if name == "Truth":
            axes.plot(time_s, values_m, label=label(name), color="black", linewidth=0.8)
        else:
            axes.plot(time_s, values_m, label=label(name), color=colour(index), marker=".", markersize=3, linestyle="")
    top_m = max(1.25 * distance_m.max(), 1.05 * np.quantile(high_m, 0.9))  # A few wide intervals may run off the top.
    axes.set(xlabel="Time (s)", ylabel="Distance (m)", ylim=(0, top_m + 0.1))


def ranking_figure(ranking: Ranking) -> Figure:
    """Each microphone's closeness, DRR and C50, with the nearest microphone on top."""
    microphones = ranking.microphones
    columns_db = {
        "Closeness (dB)": [each.closeness_db for each in microphones],
        "Relative DRR (dB)": [each.drr_db for each in microphones],
        "Relative C50 (dB)": [each.c50_db for each in microphones],
    }
    ranks = range(len(microphones))
    figure, (row,) = panels(1, len(columns_db), (3.6, 1.4 + 0.35 * len(microphones)), sharey=True)
    for index, (title, values_db) in enumerate(columns_db.items()):
        row[index].plot(values_db, ranks, "o", color=colour(index))
        row[index].set(xlabel=title, ylim=(len(microphones) - 0.5, -0.5))
    row[0].set_yticks(ranks, _device_labels(ranking.ranking))
    figure.suptitle("Microphones from nearest (top) to farthest")
    return figure


def layout_figure(layout: Layout) -> Figure:
    """The devices seen along z and, in 3-D, along y, with the pairs used and those left out."""
    n_dimensions = len(next(iter(layout.coordinates_m.values())))
    figure, (row,) = panels(1, n_dimensions - 1, (5.5, 4.5))
    for upward_axis, axes in enumerate(row, start=1):
        _draw_layout(axes, layout, upward_axis)
    figure.suptitle("Devices and measured pairs" + (" (dashed: left out)" if layout.outliers else ""))
    return figure


def _draw_layout(axes: Axes, layout: Layout, upward_axis: int) -> None:
    """Draw one view, with x to the right and the coordinate `upward_axis` upwards."""
    places_m = {name: (point_m[0], point_m[upward_axis]) for name, point_m in layout.coordinates_m.items()}
    for a, b, _ in layout.distances_m:
        axes.plot(*np.transpose([places_m[a], places_m[b]]), linewidth=1, color="0.8")
    for a, b, _ in layout.outliers:
        axes.plot(*np.transpose([places_m[a], places_m[b]]), linewidth=1, color=colour(1), linestyle="--")
    for text, place_m in zip(_device_labels(list(places_m)), places_m.values(), strict=True):
        axes.plot(*place_m, "o", color=colour(0))
        axes.annotate(text, place_m, (4, 5), textcoords="offset points")
    axes.margins(0.15)
    axes.set_aspect("equal", "datalim")
    axes.set(xlabel="x (m)", ylabel=f"{'xyz'[upward_axis]} (m)")


def scene_figure(scene: SceneAnalysis) -> Figure:
    """The features over time, with a line at each change."""
    figure, grid = panels(3, 1, (10, 2.1), sharex=True)
    groups = {
        "Ratio (dB)": ("c50_db", "drr_db", "srr_db"),
        "T60 (s)": ("t60_s",),
        "Sparseness": ("sparseness",),
    }
    for axes, (title, names) in zip(grid.flat, groups.items(), strict=True):
        for index, name in enumerate(names):
            axes.plot(
                scene.features["time_s"], np.array(scene.features[name], float), color=colour(index), label=label(name)
            )
        for change in scene.changes:
            axes.axvline(change.time_s, color="black", linestyle="--", linewidth=0.8)
        axes.set_ylabel(title)
    top, bottom = grid[0, 0], grid[-1, 0]
    for change in scene.changes:
        top.text(change.time_s, 1.03, change.kind, transform=top.get_xaxis_transform(), ha="center", fontsize=9)
    top.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    bottom.set_xlabel("Time (s)")
    return figure
