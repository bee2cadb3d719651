"""`relrir benchmark`."""

from argparse import Namespace
from pathlib import Path

from relrir_torch.cli.output import save_plot, show
from relrir_torch.cli.own_files import check_latex, check_plot, note_output
from relrir_torch.errors import require
from relrir_torch.pipeline.benchmark import run_benchmark
from relrir_torch.report.benchmark import benchmark_latex, benchmark_text
from relrir_torch.storage import write_text


def _named_models(words: list[str]) -> dict[str, str]:
    """A model without NAME= is called after its folder."""
    models: dict[str, str] = {}
    for word in words:
        name, equals, folder = word.partition("=")
        if not (equals and name) or Path(word).exists():  # A sweep's folders may have "=" in their names.
            name, folder = Path(word).resolve().name, word
        require(name not in models, f"two models are called {name!r}: name each with NAME=FOLDER")
        models[name] = folder
    return models


def benchmark(arguments: Namespace) -> None:
    """Score saved models in real rooms."""
    check_plot(arguments)
    check_latex(arguments)
    figures = run_benchmark(
        _named_models(arguments.models),
        arguments.rooms,
        sound=arguments.sound,
        development=arguments.development,
        imports=arguments.imports,
    )
    show(arguments, figures, benchmark_text(figures))
    if arguments.latex:
        write_text(arguments.latex, benchmark_latex(figures))
        note_output(arguments.latex)
    if arguments.plot:
        from relrir_torch.report.benchmark_figure import benchmark_figure

        save_plot(benchmark_figure(figures), arguments.plot)
