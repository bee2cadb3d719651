"""The figures of one training run."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from relrir_torch.report.names import error_label, error_text, setting_label, unit_text
from relrir_torch.report.style import colour, label, literal, one_panel, panels
from relrir_torch.targets import DISTANCE, Angle, Classes, Positive, Target

_LOG_AXIS_RATIO = 30  # Positive labels that span more than this factor get logarithmic axes.
_MARGIN = 0.15  # of the labels' range, beyond them
_LINEAR_UP_TO_PCT = 10  # Beyond it errors are drawn logarithmically, so that the constant does not squeeze the models.
_ERROR_TICKS_PCT = (0, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)


def predicted_against_true(
    target: Target, labels: np.ndarray, answers: dict[str, np.ndarray], errors: dict[str, float], title: str
) -> Figure:
    """One panel for each method, titled with its error. Points beyond the axes sit on their edge.

    Classes are counted instead. The values of a vector share one panel.
    """
    n_columns = min(len(answers), 3)
    figure, axes = panels(-(-len(answers) // n_columns), n_columns, (3.5, 3.4))
    quantity = target.column.removeprefix("true_")
    x_label, y_label = (literal(setting_label(f"{side}_{quantity}")) for side in ("true", "predicted"))
    for index, (each, (name, values)) in enumerate(zip(axes.flat, answers.items(), strict=False)):
        if isinstance(target, Classes):
            _count_classes(each, target.n_outputs, labels, values)
        else:
            _scatter(each, target, labels, values, colour(index))
        error = f"{errors[name]:.1f}%" if target == DISTANCE else f"{error_text(errors[name])} {unit_text(target.unit)}"
        each.set(title=f"{label(name)}: {literal(error)}", xlabel=x_label, ylabel=y_label)
    for unused in axes.flat[len(answers) :]:
        unused.set_visible(False)
    figure.suptitle(label(title))
    return figure


def _scatter(axes: Any, target: Target, labels: np.ndarray, answers: np.ndarray, shade: str) -> None:
    low, high = float(labels.min()), float(labels.max())
    if isinstance(target, Angle):  # An answer of 359° to 1° belongs beside the diagonal, not in the far corner.
        answers = labels + (answers - labels + 180) % 360 - 180
        ends = min(low, answers.min()), max(high, answers.max())
    elif isinstance(target, Positive) and target != DISTANCE and high > _LOG_AXIS_RATIO * low:
        axes.set(xscale="log", yscale="log")
        ends = low / 2, 2 * high
    elif isinstance(target, Positive):
        ends = 0, (1 + _MARGIN) * high
    else:
        ends = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    axes.plot(ends, ends, color="black", linewidth=0.8)
    axes.scatter(labels, answers.clip(*ends), s=7, alpha=0.5, color=shade, linewidths=0)


def _count_classes(axes: Any, n_classes: int, labels: np.ndarray, answers: np.ndarray) -> None:
    counts, *_ = axes.hist2d(labels, answers, np.arange(n_classes + 1) - 0.5, cmap="Blues")
    for place in np.argwhere(counts):
        count = counts[*place]
        axes.text(
            *place, f"{count:.0f}", ha="center", va="center", color="white" if count > counts.max() / 2 else "black"
        )
    axes.set(xticks=range(n_classes), yticks=range(n_classes))


def errors_figure(distance_m: np.ndarray, errors_pct: dict[str, np.ndarray], title: str, ax: Axes | None) -> Figure:
    """A curve over the distances (bins,) for each entry of the legend. Bins that are NaN are left out."""
    figure, ax = one_panel(ax, (8, 4))
    for index, (text, curve_pct) in enumerate(errors_pct.items()):
        known = ~np.isnan(curve_pct)
        ax.plot(distance_m[known], curve_pct[known], "o-", markersize=4, color=colour(index), label=text, clip_on=False)
    ax.set_yscale("symlog", linthresh=_LINEAR_UP_TO_PCT, linscale=0.6)
    ax.yaxis.set_major_locator(FixedLocator(_ERROR_TICKS_PCT))
    ax.yaxis.set_major_formatter("{x:g}")
    top_pct = max(1.3 * ax.dataLim.ymax, _LINEAR_UP_TO_PCT)
    ax.set(title=title, xlabel="True distance (m)", ylabel="Mean relative error (%)", ylim=(0, top_pct))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", frameon=False)
    return figure


def reliance_figure(
    edges_ms: list[float], centres_hz: list[float], by_span: list[float], by_band: list[float], unit: str
) -> Figure:
    """How much the error rises when one span of time, or one band, is swapped for another row's."""
    figure, ((spans, bands),) = panels(1, 2, (5, 3.6), sharey=True, width_ratios=(3, 2))
    spans.bar(
        range(len(by_span)), by_span, tick_label=[f"{a:g} to {b:g}" for a, b in pairwise(edges_ms)], color=colour(0)
    )
    spans.set(xlabel="Time after the first arrival (ms)", ylabel=literal(error_label(unit, "Rise in error")))
    spans.tick_params("x", rotation=60)
    bands.bar(range(len(by_band)), by_band, tick_label=[f"{centre:.0f}" for centre in centres_hz], color=colour(1))
    bands.set(xlabel="Band of the energy profile (Hz)")
    figure.suptitle("What the network uses: each part swapped for another position's")
    return figure
