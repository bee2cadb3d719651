"""The figure of `relrir benchmark`."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from relrir_torch.report.benchmark import Figures, distance_text, marked_name, sound_text
from relrir_torch.report.style import colour, literal, panels

_TICKS_PCT = (0, 25, 50, 75, 100, 200, 500, 1000, 10_000)
_LEAST_REACH_PCT = 55  # The axes reach at least this far, so that they have ticks.
_LEGEND_CHARACTERS = 120  # This many fit in a row of the legend.
_SAMPLE_CHARACTERS = 7  # An entry's line and marker are as wide as this many.
_MARKERS = "os^vDPX<>"
_INCHES_PER_ROOM = 0.26
_MOST_NAMED_ROOMS = 60  # With more, the worst rooms of the first model are shown.
_LINEAR_UP_TO_PCT = 100  # Beyond it the axes are logarithmic, so that one failed room does not hide the others.


def benchmark_figure(figures: Figures) -> Figure:
    """The errors when told nothing: in each room, and by distance in those of the main split."""
    methods, rooms, split = list(figures["relative_error_pct"]), figures["rooms"], figures["split"]
    errors_pct = {
        name: [room["given"]["nothing"][each]["error_pct"] for each in methods] for name, room in rooms.items()
    }
    names = sorted(rooms, key=lambda name: (rooms[name]["split"] != split, -errors_pct[name][0]))[:_MOST_NAMED_ROOMS]
    figure, ((by_room, by_distance),) = panels(1, 2, size=(5.6, max(4, 1.4 + _INCHES_PER_ROOM * len(names))))
    labels = []
    for index, (method, mean_pct) in enumerate(figures["relative_error_pct"].items()):
        style: dict[str, Any] = {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}
        if method == "constant":
            style = {"color": "black", "marker": "x", "linestyle": ":"}
        in_rooms_pct = [errors_pct[name][index] for name in names]
        by_room.plot(in_rooms_pct, range(len(names)), clip_on=False, **style | {"linestyle": ""})
        at_distances_pct = [each["error_pct"][method] for each in figures["by_distance"]]
        labels.append(f"{literal(marked_name(figures, method, split))}: {mean_pct:.1f}%")
        by_distance.plot(at_distances_pct, label=labels[-1], clip_on=False, **style)

    n_main = sum(rooms[name]["split"] == split for name in names)
    title = (
        f"{split.capitalize()} rooms" if len(names) == len(rooms) else f"The worst {len(names)} of {len(rooms)} rooms"
    )
    if n_main < len(names):
        by_room.axhspan(n_main - 0.5, len(names) - 0.5, color="black", alpha=0.07, linewidth=0)
        title += ", and development rooms (shaded)"
    by_room.set_yticks(range(len(names)), map(literal, names))
    by_room.set(ylim=(len(names) - 0.5, -0.5), xlabel="Relative error (%)", title=title)
    ranges = [distance_text(each["distance_m"]) for each in figures["by_distance"]]
    by_distance.set_xticks(range(len(ranges)), ranges)
    by_distance.set(
        xlabel="True distance (m)", ylabel="Relative error (%)", title=f"{split.capitalize()} rooms by distance"
    )
    by_room.set_xscale("symlog", linthresh=_LINEAR_UP_TO_PCT, linscale=1.5)
    by_distance.set_yscale("symlog", linthresh=_LINEAR_UP_TO_PCT, linscale=1.5)
    by_room.set_xlim(0, max(by_room.get_xlim()[1], _LEAST_REACH_PCT))
    by_distance.set_ylim(0, max(by_distance.get_ylim()[1], _LEAST_REACH_PCT))
    for axis in (by_room.xaxis, by_distance.yaxis):
        axis.set_major_locator(FixedLocator(_TICKS_PCT))
        axis.set_major_formatter("{x:g}")
    title = f"Mean over the {split} rooms, told nothing, with {sound_text(figures)}"
    if any(marked_name(figures, method, split) != method for method in methods):
        title += " (* has seen some of them)"
    n_columns = max(_LEGEND_CHARACTERS // (max(map(len, labels)) + _SAMPLE_CHARACTERS), 1)
    figure.legend(loc="outside lower center", ncols=n_columns, title=title)
    return figure
