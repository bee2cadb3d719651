"""The `relrir` command. Nothing heavy is imported until a subcommand runs, so --help is instant."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from relrir_torch.cli.failure import one_line_errors
from relrir_torch.cli.importing import lasting_imports
from relrir_torch.errors import InputError

_CLOCK_HELP = {
    "shared": "one audio interface, or synchronised devices",
    "two-way": "no synchronisation; each device plays in turn while both record",
    "unknown": "no synchronisation, one loudspeaker",
}
_HYDRA_COMMANDS = {
    "train": "run the paper's experiment, or a sweep: relrir train room=large signal=speech",
    "generate": "fill the cache with a data set, or one part of it",
    "reproduce": "redo every table and figure of the paper as an HTML report",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _pair(command: argparse.ArgumentParser, *clocks: str) -> None:
    command.add_argument("near", metavar="NEAR", help="the recording beside the loudspeaker, or the signal played")
    command.add_argument("far", metavar="FAR", nargs="?", help="the other device's; omit if NEAR has both channels")
    _clock(command, *clocks)


def _clock(command: argparse.ArgumentParser, *clocks: str) -> None:
    command.add_argument("--clock", metavar="MODE", help="; ".join(f"{name}: {_CLOCK_HELP[name]}" for name in clocks))
    command.add_argument(
        "--latency-ms", type=float, metavar="MS", help="shared clock: FAR's known extra delay; 0 vouches for none"
    )
    _channels(command)


def _channels(command: argparse.ArgumentParser) -> None:
    command.add_argument("--channel", type=int, metavar="N", help="the channel of every file, from 1 (default 1)")
    command.add_argument("--near-channel", type=int, metavar="N", help="the near file's channel")
    command.add_argument("--far-channel", type=int, metavar="N", help="the far file's channel")


def _volume(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--room-volume-m3",
        type=float,
        metavar="V",
        help="length × width × height, to within a quarter; it makes a model's answer more accurate",
    )


def _model(command: argparse.ArgumentParser) -> None:
    _volume(command)
    command.add_argument("--model", type=Path, metavar="DIR", help="from calibrate or train (default: the general one)")
    _imports(command)


def _imports(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of your own that the model needs, or its .py file; may be repeated",
    )


def _air(command: argparse.ArgumentParser, *offsets: str) -> None:
    for name in offsets:
        command.add_argument(
            name, type=float, default=0.0, metavar="M", help="loudspeaker to its own microphone (default 0)"
        )
    command.add_argument("--temperature-c", type=float, default=20.0, metavar="T", help="of the air (default 20)")


def _output(command: argparse.ArgumentParser, plot: bool = True) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")
    if plot:
        command.add_argument("--plot", type=Path, metavar="FILE", help="draw it to a .png, .pdf or .svg file")
        command.add_argument("--force", action="store_true", help="replace a file that is not an earlier output")


def build_parser() -> argparse.ArgumentParser:
    """Every subcommand with its options."""
    parser = _Parser(prog="relrir", description="Acoustic ranging from relative room impulse responses.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    command = add("estimate", "the distance between two devices, from their recordings")
    _pair(command, *_CLOCK_HELP)
    command.add_argument(
        "--array", type=Path, metavar="FILE.csv", help="x_m, y_m, z_m of each channel of FAR; adds the direction"
    )
    _model(command)
    _air(command, "--near-offset-m", "--far-offset-m")
    _output(command)

    command = add("evaluate", "score estimate on tape-measured recordings")
    command.add_argument("manifest", type=Path, metavar="PAIRS.csv", help="columns near, far and distance_m")
    _clock(command, *_CLOCK_HELP)
    _model(command)
    _air(command, "--near-offset-m", "--far-offset-m")
    _output(command)

    command = add("benchmark", "score saved models in real rooms, which are downloaded once")
    command.add_argument("models", nargs="+", metavar="MODEL", help="a saved model's folder, NAME=FOLDER, or general")
    command.add_argument("--rooms", type=Path, metavar="MANIFEST", help="measured rooms of your own instead")
    command.add_argument("--development", action="store_true", help="only the rooms in which to make your choices")
    command.add_argument(
        "--sound", default="mixed", help="mixed (noise and speech, the default), noise, speech, chirp-1k or chirp-4k"
    )
    command.add_argument("--latex", type=Path, metavar="FILE.tex", help="write the table for a paper")
    _imports(command)
    _output(command)

    command = add("calibrate", "fit a room from one walk, or from positions that were tape-measured or two-way")
    command.add_argument(
        "source",
        type=Path,
        metavar="MANIFEST.csv|NEAR",
        help="a table with the columns near, far and distance_m, which two-way pairs may omit; or a walk's recording",
    )
    command.add_argument(
        "far", metavar="FAR", nargs="?", help="the wearable's, of a walk; omit if NEAR has both channels"
    )
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="the model's folder")
    command.add_argument("--force", action="store_true", help="replace a model that is there")
    _volume(command)
    _air(command, "--near-offset-m", "--far-offset-m")
    _channels(command)
    _output(command, plot=False)

    command = add("export", "write a model, from two waveforms to metres, as a file that runs without this package")
    command.add_argument("model", metavar="MODEL", help="a folder from train or calibrate, or general")
    command.add_argument("file", type=Path, metavar="FILE", help="a .pt2 file for torch, or an .onnx file")
    _volume(command)
    command.add_argument(
        "--seconds", type=float, default=30.0, metavar="S", help="the most sound that the file reads (default 30)"
    )
    command.add_argument(
        "--own-interval",
        action="store_true",
        help="a smaller, faster file, whose interval does not widen for rooms unlike the model's own",
    )
    command.add_argument("--force", action="store_true", help="replace a file that is not an earlier output")
    _imports(command)
    _output(command, plot=False)

    command = add("probe", "write the sound to play")
    command.add_argument("kind", nargs="?", default="white", choices=("white", "inaudible", "two-way"))
    command.add_argument("--out", type=Path, default=Path("probe.wav"), metavar="FILE", help="default probe.wav")
    command.add_argument("--seconds", type=float, metavar="S", help="that each device plays (default 10; two-way 3)")
    command.add_argument("--force", action="store_true", help="replace existing files")

    command = add("demo", "simulate pairs of files and estimate their distance, and track a walk")
    only = command.add_mutually_exclusive_group()
    only.add_argument("--clock", choices=tuple(_CLOCK_HELP), help="only that mode; default: each in turn, and the walk")
    only.add_argument("--walk", action="store_true", help="only the walk")
    command.add_argument("--distance-m", type=float, default=2.5, metavar="M", help="default 2.5")
    command.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder called demo")
    command.add_argument("--force", action="store_true", help="replace existing files")

    command = add("track", "the distance of a moving wearer over time")
    _pair(command, "shared", "unknown")
    command.add_argument(
        "--out", type=Path, metavar="FILE.csv", help="time_s, distance_m, low_m, high_m (default: print)"
    )
    command.add_argument(
        "--start-m",
        type=float,
        metavar="M",
        help="the distance while still for the first 5 s (default: the walk tells)",
    )
    command.add_argument("--smooth", action="store_true", help="let later sound correct earlier rows")
    command.add_argument(
        "--max-distance-m", type=float, default=12.0, metavar="M", help="the search range (default 12)"
    )
    _model(command)
    _air(command, "--near-offset-m")
    _output(command)

    command = add("rank", "order unsynchronised microphones from nearest to farthest")
    command.add_argument("near", metavar="NEAR", help="the recording beside the loudspeaker, or the signal played")
    command.add_argument("fars", metavar="FAR", nargs="+", help="one recording per microphone")
    _channels(command)
    _output(command)

    command = add("geometry", "device coordinates from pairwise distances or from recordings")
    command.add_argument(
        "inputs", metavar="FILE", nargs="+", help="a table of a, b, distance_m; or one recording per device"
    )
    command.add_argument("--dimensions", type=int, choices=(2, 3), default=3, help="default 3")
    command.add_argument("--anchors", type=Path, metavar="FILE.csv", help="known positions: name, x_m, y_m, z_m")
    command.add_argument(
        "--tolerance-m", type=float, default=0.1, metavar="M", help="a good distance's largest error (0.1)"
    )
    command.add_argument("--channel", type=int, metavar="N", help="the channel of every recording, from 1")
    _air(command, "--offset-m")
    _output(command)

    command = add("scene", "the relative features over time, and when the path changed")
    _pair(command, "shared", "unknown")
    _output(command)

    command = add("compare", "compare finished runs of train, and test which differences the data support")
    command.add_argument("folders", type=Path, nargs="+", metavar="FOLDER", help="a job's out_dir, or a sweep's")
    command.add_argument("--out", type=Path, default=Path("comparison"), metavar="DIR", help="default comparison")
    command.add_argument("--force", action="store_true", help="replace files that no earlier comparison wrote")

    for name, summary in _HYDRA_COMMANDS.items():
        add(name, summary)
    return parser


def _version() -> str:
    from importlib import metadata  # slow enough for --help to notice

    try:
        return metadata.version("relrir-torch")
    except metadata.PackageNotFoundError:
        return "(not installed, so of unknown version)"


def _hydra_command(name: str) -> Callable[[], None]:
    """Each is imported only when it runs, since they need different heavy packages."""
    if name == "train":
        from relrir_torch.cli.train import main
    elif name == "generate":
        from relrir_torch.cli.generate import main
    else:
        from relrir_torch.cli.reproduce import main
    return main


def _command(name: str) -> Callable[[argparse.Namespace], None]:
    if name == "compare":
        from relrir_torch.cli.compare import compare

        return compare
    if name == "benchmark":
        from relrir_torch.cli.benchmark import benchmark

        return benchmark
    if name == "export":
        from relrir_torch.cli.export import export

        return export
    from relrir_torch.cli import applications, ranging

    return (ranging.COMMANDS | applications.COMMANDS)[name]


def main(argv: Sequence[str] | None = None) -> None:
    """Run a subcommand."""
    words = list(sys.argv[1:] if argv is None else argv)
    with one_line_errors():
        if words and words[0] in _HYDRA_COMMANDS:
            sys.argv = [f"relrir {words[0]}", *words[1:]]
            _hydra_command(words[0])()
            return
        parser = build_parser()
        arguments = parser.parse_args(words)
        if arguments.version:
            print("relrir", _version())
            return
        if not arguments.command:
            parser.print_help()
            return
        with lasting_imports():
            command = _command(arguments.command)
        command(arguments)
