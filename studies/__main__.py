"""Run studies by name, and merge their figures into the result files."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from relrir_torch.cli.failure import one_line_errors
from studies.catalogue import STUDIES
from studies.context import Context, Size
from studies.real_rooms import JOBS

_ON_THE_GENERAL_MODEL = ("general_convnet", "general_scale", "simulator_check", "real_rooms")
_STUDIES_BY_OPTION = {
    "model": ("general_training", *_ON_THE_GENERAL_MODEL),
    "development": (*_ON_THE_GENERAL_MODEL, "calibration", "domain", "unknown_clock", "walk_scale"),
    "noise": ("general_training", "general_convnet", "simulator_check"),
    "trained": ("real_rooms",),
    "recordings": ("real_recordings",),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    parser.add_argument("names", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--corpus", required=True, help="a folder of speech, or ljspeech")
    parser.add_argument("--noise", type=Path, help="a folder of recorded noise, for the general model's rows")
    parser.add_argument("--measured", type=Path, help="a manifest of measured responses; default the public rooms")
    parser.add_argument("--development", action="store_true", help="leave out the benchmark's test rooms")
    parser.add_argument(
        "--trained", type=Path, help="a folder with the finished jobs of real_rooms: " + ", ".join(JOBS)
    )
    parser.add_argument("--recordings", type=Path, help="the files of real_recordings; default WORK/recordings")
    parser.add_argument(
        "--size",
        type=Size,
        choices=list(Size),
        default=Size.PUBLISHED,
        help="default published; tiny takes seconds, and only shows that a study runs",
    )
    parser.add_argument(
        "--results", type=Path, help="default WORK/results; docs/results replaces the published figures"
    )
    parser.add_argument(
        "--work", type=Path, default=Path("outputs/studies"), help="default outputs/studies; keeps finished training"
    )
    parser.add_argument(
        "--model", type=Path, help="where the network for any sound is saved and read; default WORK/any_sound"
    )
    return parser


def main(words: Sequence[str] | None = None) -> None:
    """Run a command line, by default the process's own."""
    parser = _parser()
    arguments = parser.parse_args(words)
    for option, users in _STUDIES_BY_OPTION.items():
        if getattr(arguments, option) and set(users).isdisjoint(arguments.names):
            parser.error(f"--{option} would do nothing without one of the studies {', '.join(users)}")
    with one_line_errors():
        context = Context(
            corpus_source=arguments.corpus,
            noise_dir=arguments.noise and arguments.noise.expanduser(),
            manifest=arguments.measured and arguments.measured.expanduser(),
            development_only=arguments.development,
            trained_dir=arguments.trained and arguments.trained.expanduser(),
            recordings_dir=arguments.recordings and arguments.recordings.expanduser(),
            results_dir=(arguments.results or arguments.work / "results").expanduser(),
            work_dir=arguments.work.expanduser(),
            model_dir=(arguments.model or arguments.work / "any_sound").expanduser(),
            size=arguments.size,
        )
        for name in arguments.names:
            study = STUDIES[name]
            context.publish(study.file, name, study.run(context))


if __name__ == "__main__":
    main()
