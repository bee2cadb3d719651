"""`relrir track`, `rank`, `geometry` and `scene`."""

import math
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from relrir_torch import applications
from relrir_torch.applications.geometry.locate import Layout
from relrir_torch.applications.scenes.analysis import SceneAnalysis
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.audio.decode import holds_sound
from relrir_torch.cli.output import channels, options, save_plot, show
from relrir_torch.cli.own_files import check_plot, check_track_table, note_output
from relrir_torch.errors import require
from relrir_torch.report.tables import text_table, write_csv

_TRACK_DECIMALS = 4  # A tenth of a millimetre is finer than any track's error.
_MAX_SCENE_ROWS = 30  # The printed features are thinned to fit one screen. --json gives them all.


def track(arguments: Namespace) -> None:
    """Follow a moving wearer, and print or write the distance over time."""
    check_plot(arguments)
    check_track_table(arguments)
    result = applications.track_distance(
        arguments.near,
        arguments.far,
        clock=arguments.clock,
        start_m=arguments.start_m,
        smooth=arguments.smooth,
        near_offset_m=arguments.near_offset_m,
        temperature_c=arguments.temperature_c,
        latency_ms=arguments.latency_ms,
        max_distance_m=arguments.max_distance_m,
        **options(arguments, "room_volume_m3", "model", "imports"),
        **channels(arguments),
    )
    rows = [[round(value, _TRACK_DECIMALS) for value in fix] for fix in result.fixes]
    if arguments.out:
        write_csv(arguments.out, Fix._fields, rows)
        note_output(arguments.out)
    if arguments.plot:
        from relrir_torch.report.ranging_figures import track_figure

        save_plot(track_figure(result.fixes), arguments.plot)
    columns = dict(zip(Fix._fields, zip(*rows, strict=True), strict=True))
    content = {"clock": result.clock, "offset_s": result.offset_s, "drift_ppm": result.drift_ppm, **columns}
    content["notes"] = result.notes
    text = f"Wrote {len(rows)} rows to {arguments.out}" if arguments.out else text_table(Fix._fields, rows)
    show(arguments, content, "\n".join([text, *(f"note: {note}" for note in result.notes)]))


def rank(arguments: Namespace) -> None:
    """Print the microphones from nearest to farthest."""
    check_plot(arguments)
    result = applications.rank_microphones(arguments.near, arguments.fars, **channels(arguments))
    if arguments.plot:
        from relrir_torch.report.ranging_figures import ranking_figure

        save_plot(ranking_figure(result), arguments.plot)
    rows = [(each.name, each.closeness_db, each.c50_db, each.drr_db) for each in result.microphones]
    show(arguments, asdict(result), text_table(("nearest first", "closeness_db", "c50_db", "drr_db"), rows))


def geometry(arguments: Namespace) -> None:
    """Print the devices' coordinates, from a table of distances or from their recordings."""
    check_plot(arguments)
    result = _locate(arguments)
    if arguments.plot:
        from relrir_torch.report.ranging_figures import layout_figure

        save_plot(layout_figure(result), arguments.plot)
    show(arguments, asdict(result), _layout_text(result, arguments.dimensions))


def _locate(arguments: Namespace) -> Layout:
    anchors_m = applications.read_anchors(arguments.anchors, arguments.dimensions) if arguments.anchors else None
    if len(arguments.inputs) > 1:
        return applications.locate_from_recordings(
            arguments.inputs,
            offset_m=arguments.offset_m,
            temperature_c=arguments.temperature_c,
            channel=arguments.channel,
            dimensions=arguments.dimensions,
            anchors_m=anchors_m,
            tolerance_m=arguments.tolerance_m,
        )
    (table,) = arguments.inputs
    require(not holds_sound(Path(table)), "give one recording per device, or one table of distances")
    return applications.locate_devices(
        applications.read_distances(table),
        dimensions=arguments.dimensions,
        anchors_m=anchors_m,
        tolerance_m=arguments.tolerance_m,
    )


def _layout_text(layout: Layout, dimensions: int) -> str:
    header = ("device", *("x_m", "y_m", "z_m")[:dimensions], "uncertainty_m")
    rows = [(name, *point_m, layout.uncertainty_m[name]) for name, point_m in layout.coordinates_m.items()]
    lines = [text_table(header, rows), "", f"{len(layout.distances_m)} distances fit to {layout.residual_m:.3f} m RMS"]
    lines += [f"left out as an outlier: {a} to {b}, {length_m:.2f} m" for a, b, length_m in layout.outliers]
    lines += [f"note: {note}" for note in layout.notes]
    return "\n".join(lines)


def scene(arguments: Namespace) -> None:
    """Print the features over time, and the moments at which the path changed."""
    check_plot(arguments)
    result = applications.analyse_scene(
        arguments.near, arguments.far, clock=arguments.clock, latency_ms=arguments.latency_ms, **channels(arguments)
    )
    if arguments.plot:
        from relrir_torch.report.ranging_figures import scene_figure

        save_plot(scene_figure(result), arguments.plot)
    show(arguments, asdict(result), _scene_text(result))


def _scene_text(analysis: SceneAnalysis) -> str:
    rows = list(zip(*analysis.features.values(), strict=True))
    stride = math.ceil(len(rows) / _MAX_SCENE_ROWS)
    table = text_table(list(analysis.features), rows[::stride])
    changes = [f"{change.time_s:.2f} s  {change.kind}" for change in analysis.changes] or ["the path did not change"]
    return "\n".join([table, "", *changes])


COMMANDS = {"track": track, "rank": rank, "geometry": geometry, "scene": scene}
