"""The real-room benchmark's figures, for the terminal and for LaTeX. `figures` is what `run_benchmark` returns."""

from typing import Any

from relrir_torch.report.tables import LATEX_FIT_WIDTH, latex_text, text_table

Figures = dict[str, Any]
GIVEN = {
    "nothing": "told nothing",
    "volume": "told the volume",
    "one_position": "given one position",
    "walk": "on a walk",
}
_SEEN_MARK = "*"


def sound_text(figures: Figures) -> str:
    """What was played."""
    return "noise and speech" if figures["sound"] == "mixed" else f"{figures['sound']} alone"


def _has_seen(figures: Figures, method: str, split: str, room: str | None = None) -> bool:
    """Whether the method has seen that room, or else any room of the split."""
    seen = figures["models"].get(method, {}).get("seen_rooms", [])
    return any(figures["rooms"][name]["split"] == split and room in (None, name) for name in seen)


def marked_name(figures: Figures, method: str, split: str) -> str:
    """The method's name, with a star if it has seen a room of the split."""
    return method + _SEEN_MARK * _has_seen(figures, method, split)


def _error_text(score: Figures, dash: str) -> str:
    interval = " ({:.0f}{dash}{:.0f})".format(*score["interval_pct"], dash=dash) if score["interval_pct"] else ""
    return f"{score['error_pct']:.1f}{interval}"


def _split_rows(figures: Figures, split: str, dash: str) -> list[list[str]]:
    """A row for each method: its name, the error and coverage for each of `GIVEN`, and its refusals."""
    table, rows = figures["table"][split], []
    for method, untold in table["nothing"].items():
        cells = [marked_name(figures, method, split)]
        for what in GIVEN:
            score = table[what][method] if what in table else None
            cells += [_error_text(score, dash), f"{score['coverage_pct']:.0f}"] if score else [dash, dash]
        rows.append([*cells, str(untold["n_refused"])])
    return rows


def _split_title(figures: Figures, split: str) -> str:
    table = figures["table"][split]
    nothing, volume, position, walk = (table[what]["constant"]["n_rooms"] if what in table else 0 for what in GIVEN)
    parts = f"{volume} with a volume, {position} with several distances, {walk} with walks"
    return f"{split.capitalize()} rooms: {nothing} ({parts})"


def _notes(figures: Figures) -> list[str]:
    notes = [
        "Each error is the mean of the rooms' mean relative errors, in %, with its 95% interval over rooms.",
        "Coverage is the share of true distances inside the 90% intervals. No method has a shared clock.",
        f"The constant answers {figures['constant_m']:g} m, and stands in for each refusal.",
    ]
    n_refused = {
        method: sum(given["walk"][method]["n_refused"] for given in figures["table"].values() if "walk" in given)
        for method in figures["models"]
    }
    if any(n_refused.values()):
        notes.append(f"Walks with {max(n_refused.values())} rests in all could not be tracked, and count as refusals.")
    if any(len(room["given"]) < len(GIVEN) for room in figures["rooms"].values()):
        notes.append("The errors are means over different rooms, so compare down a column and not along a row.")
    if any(model["seen_rooms"] for model in figures["models"].values()):
        notes.append(
            f"{_SEEN_MARK} The model has learnt from, or was scaled on, some of these rooms. That flatters it."
        )
    return notes


def _room_table(figures: Figures) -> str:
    methods = list(figures["relative_error_pct"])
    rows = [
        [name, room["split"], room["n_recordings"]]
        + [
            f"{room['given']['nothing'][method]['error_pct']:.1f}"
            + (_SEEN_MARK if _has_seen(figures, method, room["split"], name) else "")
            for method in methods
        ]
        for name, room in sorted(figures["rooms"].items(), key=lambda item: item[1]["split"] != "test")
    ]
    return text_table(["room", "used for", "recordings", *methods], rows)


def distance_text(range_m: list[float]) -> str:
    """A range of `by_distance`, without its unit."""
    return "–".join(dict.fromkeys(f"{end_m:.2g}" for end_m in range_m))


def _distance_table(figures: Figures) -> str:
    rows = [
        [distance_text(each["distance_m"]), each["n_rooms"], *(f"{error:.1f}" for error in each["error_pct"].values())]
        for each in figures["by_distance"]
    ]
    return text_table(["distance m", "rooms", *figures["relative_error_pct"]], rows)


def _model_table(figures: Figures) -> str:
    rows = [
        [
            name,
            model["n_parameters"] and f"{model['n_parameters']:,}",
            f"{model['weights_bytes'] / 1000:,.0f}",
            f"{1000 * model['seconds_per_recording']:.0f}",
            "yes" if model["reads_volume"] else "no",
        ]
        for name, model in figures["models"].items()
    ]
    return text_table(["model", "parameters", "weights kB", "ms a recording, on one core", "reads the volume"], rows)


def benchmark_text(figures: Figures) -> str:
    """The details first, so that the main table is what stays on the screen."""
    details = [
        f"Error in each room, told nothing (%):\n{_room_table(figures)}",
        f"Error by distance in the {figures['split']} rooms, told nothing (%):\n{_distance_table(figures)}",
        _model_table(figures),
    ]
    return "\n\n".join([*details, main_table_text(figures)])


def main_table_text(figures: Figures) -> str:
    """The means over the test rooms and over the development rooms, with what a reader must know."""
    header = ["method", *(title for text in GIVEN.values() for title in (text, "coverage")), "refused"]
    rooms = figures["manifest"] or "the public rooms"
    tables = [
        f"{_split_title(figures, split)}\n{text_table(header, _split_rows(figures, split, '-'))}"
        for split in figures["table"]
    ]
    refusals = [
        f"The first refusal of {name}: {model['first_refusal']}"
        for name, model in figures["models"].items()
        if model["first_refusal"]
    ]
    title = f"Real-room benchmark, version {figures['benchmark_version']}, in {rooms}, with {sound_text(figures)}"
    return "\n\n".join([title, *tables, "\n".join([*_notes(figures), *refusals])])


def benchmark_latex(figures: Figures) -> str:
    """The main table, to `\\input` into a document that loads booktabs and graphicx."""
    rooms = "rooms other than its public ones" if figures["manifest"] else "its public rooms"
    title = f"The real-room benchmark, version {figures['benchmark_version']}, in {rooms}, with {sound_text(figures)}."
    caption = " ".join([title, *_notes(figures)])
    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage{graphicx}.",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{latex_text(caption)}}}",
        LATEX_FIT_WIDTH,
        rf"\begin{{tabular}}{{l{'rr' * len(GIVEN)}r}}",
        r"\toprule",
        "".join(rf" & \multicolumn{{2}}{{c}}{{{text.capitalize()}}}" for text in GIVEN.values()) + r" & \\",
        "Method" + " & Error & Coverage" * len(GIVEN) + r" & Refused \\",
    ]
    for split in figures["table"]:
        lines += [
            r"\midrule",
            rf"\multicolumn{{{2 * len(GIVEN) + 2}}}{{l}}{{\emph{{{_split_title(figures, split)}}}}} \\",
        ]
        lines += [" & ".join(map(latex_text, row)) + r" \\" for row in _split_rows(figures, split, "--")]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table*}", ""])
