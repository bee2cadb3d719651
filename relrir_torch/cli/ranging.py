"""`relrir estimate`, `evaluate`, `calibrate`, `probe` and `demo`."""

import itertools
import shlex
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from relrir_torch import ranging
from relrir_torch.audio.array_table import read_array
from relrir_torch.audio.decode import holds_sound
from relrir_torch.cli.output import channels, options, save_plot, show
from relrir_torch.cli.own_files import check_plot
from relrir_torch.errors import require
from relrir_torch.ranging.clocks import CLOCKS
from relrir_torch.ranging.evaluation import PairEvaluation
from relrir_torch.report.tables import text_table

_DEMO_FIXES = slice(6, None, 20)  # The demo prints a line of its walk for about every third second.
_ROOM_AND_DEVICES = ("room_volume_m3", "near_offset_m", "far_offset_m", "temperature_c")


def _azimuth_text(result: ranging.Estimate) -> str:
    if result.azimuth_deg is None or result.azimuth_interval_deg is None:
        return "unknown"
    doubt_deg = result.azimuth_interval_deg[1] - result.azimuth_deg
    answers = " or ".join(
        f"{each:.1f}°" for each in (result.azimuth_deg, result.mirror_azimuth_deg) if each is not None
    )
    return f"{answers}  (90% interval ±{doubt_deg:.1f}°), anticlockwise from x, by {result.n_microphones} microphones"


def _estimate_text(result: ranging.Estimate) -> str:
    low_m, high_m = result.interval_m
    clocks = f"offset {result.offset_s:+.4f} s, drift {result.drift_ppm:+.2f} ppm" if result.path else "one recording"
    lines = [
        f"distance  {result.distance_m:.3f} m  (90% interval {low_m:.3f} to {high_m:.3f} m)",
        f"method    {result.method}",
        f"clock     {result.clock}: {clocks}",
    ]
    if result.precision_m is not None:
        parts = f"timing ±{result.precision_m:.3f} m, and ±{result.allowance_m:.3f} m for the devices and the air"
        lines.insert(1, f"interval  {parts}")
    if result.n_microphones:
        lines.insert(-2, f"azimuth   {_azimuth_text(result)}")
    if features := [f"{name} {value:.2f}" for name, value in result.features.items() if value is not None]:
        lines.append("features  " + ", ".join(features))
    if result.model_distance_m is not None:
        lines.append(f"model     {result.model_distance_m:.3f} m")
    return "\n".join(lines + [f"note      {note}" for note in result.notes])


def _estimate_options(arguments: Namespace) -> dict[str, Any]:
    return options(arguments, "clock", "model", "imports", "latency_ms", *_ROOM_AND_DEVICES) | channels(arguments)


def estimate(arguments: Namespace) -> None:
    """Two recordings in, a distance out."""
    check_plot(arguments)
    settings = _estimate_options(arguments)
    if arguments.array:  # All the far channels are read, so --channel can mean only the near one.
        settings |= {"array_m": read_array(arguments.array).positions_m, "far_channel": arguments.far_channel}
    result = ranging.estimate_distance(arguments.near, arguments.far, **settings)
    if arguments.plot:
        from relrir_torch.report.ranging_figures import estimate_figure

        save_plot(estimate_figure(result), arguments.plot)
    show(arguments, result.as_dict(), _estimate_text(result))


def _evaluation_text(result: PairEvaluation) -> str:
    header = "far", "true m", "estimate m", "low m", "high m", "error %"
    rows = [
        (
            pair.far or pair.near,
            pair.distance_m,
            pair.estimate_m,
            *(pair.interval_m or (None, None)),
            pair.relative_error_pct,
        )
        for pair in result.pairs
    ]
    refusals = [f"line {pair.line} was refused: {pair.refusal}" for pair in result.pairs if pair.refusal]
    figures_pct = {
        "relative error": result.relative_error_pct,
        "the model's error": result.model_error_pct,
        "the constant": result.constant_error_pct,
        "inside the 90% interval": result.coverage_pct,
    }
    summary = [f"  {name:<25}{value:5.1f}%" for name, value in figures_pct.items() if value is not None]
    count = f"{result.n_pairs - result.n_refused} of {result.n_pairs} pairs answered, {result.n_refused} refused"
    if result.n_refused and result.overall_error_pct is not None:
        summary += [
            "Overall, with each refusal scored as the constant",
            f"  {'relative error':<25}{result.overall_error_pct:5.1f}%",
            f"  {'the constant':<25}{result.overall_constant_error_pct:5.1f}%",
        ]
    if result.seen_error_pct is not None:
        summary.append(f"Where the model was fitted, which is no test, its error is {result.seen_error_pct:.1f}%")
    notes = [f"note: {note}" for note in result.notes]
    return "\n".join([text_table(header, rows), *refusals, "", count, *summary, *notes])


def evaluate(arguments: Namespace) -> None:
    """Score the estimates of a table of pairs."""
    check_plot(arguments)
    result = ranging.evaluate_pairs(arguments.manifest, **_estimate_options(arguments))
    if arguments.plot:
        from relrir_torch.report.evaluation_figure import evaluation_figure

        save_plot(evaluation_figure(result), arguments.plot)
    show(arguments, asdict(result), _evaluation_text(result))
    require(
        result.n_refused < result.n_pairs, f"no pair was answered. The first was refused: {result.pairs[0].refusal}"
    )


def _calibration_text(result: ranging.Calibration, folder: Path) -> str:
    volume = f"{result.room_volume_m3:g} m³" if result.room_volume_m3 else None
    nearest_m, farthest_m = min(result.distances_m), max(result.distances_m)
    if result.n_distances == 1:
        lines = [f"Calibrated at {nearest_m:.2f} m. One place leaves no other to test on. The error there before:"]
    else:
        counts = (
            f"{result.n_recordings} {'rests' if result.scale_factor else 'recordings'} at {result.n_distances} places"
        )
        lines = [f"Cross-validated error over {counts}, from {nearest_m:.2f} to {farthest_m:.2f} m:"]
    errors_pct = {
        "calibrated": result.error_pct,
        "general model": result.general_error_pct,
        "a constant": result.constant_error_pct,
    }
    lines += [f"  {name:<16}{error_pct:5.1f}%" for name, error_pct in errors_pct.items() if error_pct is not None]
    if result.scale_factor:
        doubt = f"The walk gave those distances, and they may all be off by a factor of {result.scale_factor:.2f}."
        lines.append(f"{doubt} The errors leave that out; the interval holds it.")
    if result.general_error_pct is not None:
        lines.append(f"It remembers the volume of {volume}." if volume else "--room-volume-m3 would make it surer.")
    lines.append(f"The 90% interval is a factor of about {result.interval_factor:.2f} either way. Use it with:")
    return "\n".join([*lines, f"  relrir estimate NEAR FAR --clock unknown --model {shlex.quote(str(folder))}"])


def calibrate(arguments: Namespace) -> None:
    """Fit a room."""
    settings = channels(arguments) | {"overwrite": arguments.force}
    if arguments.far or holds_sound(arguments.source):
        from relrir_torch.applications import calibrate_from_walk

        has_offset = arguments.near_offset_m or arguments.far_offset_m
        require(not has_offset, "a walk has no use for --near-offset-m and --far-offset-m, which time two-way pairs")
        settings |= options(arguments, "room_volume_m3", "temperature_c")
        result = calibrate_from_walk(arguments.source, arguments.far, arguments.out, **settings)
    else:
        result = ranging.calibrate(
            arguments.source, arguments.out, **settings, **options(arguments, *_ROOM_AND_DEVICES)
        )
    show(arguments, asdict(result), _calibration_text(result, arguments.out))


def probe(arguments: Namespace) -> None:
    """Write the sound to play."""
    for path in ranging.write_probe(arguments.out, arguments.kind, arguments.seconds, arguments.force, stereo=True):
        print(f"Wrote {path}")


def demo(arguments: Namespace) -> None:
    """Simulate files, and put them through the commands."""
    from relrir_torch.pipeline import demo as simulated  # only it needs the simulator

    names = (Path("demo" if number == 1 else f"demo-{number}") for number in itertools.count(1))
    folder = arguments.out or next(name for name in names if not name.exists())
    clocks = [arguments.clock] if arguments.clock else [] if arguments.walk else list(CLOCKS)
    for clock in clocks:
        simulated.demo_files(folder, clock, arguments.force)
    if not arguments.clock:
        simulated.walk_files(folder, arguments.force)
    if clocks:
        print(f"A simulated room, with the devices {arguments.distance_m:.3f} m apart.")
    for clock in clocks:
        near, far = simulated.write_demo(folder, clock, arguments.distance_m, arguments.force)
        sides, spacing_m = CLOCKS[clock].players if CLOCKS[clock].timing else (), simulated.SPACING_M
        flags = [word for side in sides for word in (f"--{side}-offset-m", str(spacing_m))]
        print("\n$", shlex.join(["relrir", "estimate", str(near), str(far), "--clock", clock, *flags]))
        result = ranging.estimate_distance(near, far, clock=clock, near_offset_m=spacing_m, far_offset_m=spacing_m)
        print(_estimate_text(result))
    if not arguments.clock:
        walk = simulated.track_demo_walk(folder, arguments.force)
        print("\n" * bool(clocks) + "A simulated walk, with no shared clock and no starting distance.")
        print("\n$", shlex.join(["relrir", "track", str(walk.near), str(walk.far), "--clock", "unknown"]))
        rows = [(*fix, true_m) for fix, true_m in zip(walk.fixes, walk.true_m, strict=True)][_DEMO_FIXES]
        print(text_table(("time_s", "distance_m", "low_m", "high_m", "true_m"), rows))
        print(f"Every line is drawn in {walk.plot}")


COMMANDS = {"estimate": estimate, "evaluate": evaluate, "calibrate": calibrate, "probe": probe, "demo": demo}
