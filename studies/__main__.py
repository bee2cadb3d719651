"""Run studies by name, and merge their figures into the result files."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from relrir_torch.cli.failure import one_line_errors
from studies.catalogue import STUDIES
from studies.context import Context, Size


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    parser.add_argument("names", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--corpus", required=True, help="a folder of speech, or ljspeech")
    parser.add_argument("--measured", type=Path, required=True, help="a manifest of measured responses")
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
        "--model", type=Path, help="where general_training and general_model save the model; default WORK/general_model"
    )
    return parser


def main(words: Sequence[str] | None = None) -> None:
    """Run a command line, by default the process's own."""
    parser = _parser()
    arguments = parser.parse_args(words)
    if arguments.model and {"general_training", "general_model"}.isdisjoint(arguments.names):
        parser.error("--model would do nothing without the study general_training or general_model")
    with one_line_errors():
        context = Context(
            corpus_source=arguments.corpus,
            manifest=arguments.measured.expanduser(),
            results_dir=(arguments.results or arguments.work / "results").expanduser(),
            work_dir=arguments.work.expanduser(),
            model_dir=(arguments.model or arguments.work / "general_model").expanduser(),
            size=arguments.size,
        )
        for name in arguments.names:
            study = STUDIES[name]
            context.publish(study.file, name, study.run(context))


if __name__ == "__main__":
    main()
