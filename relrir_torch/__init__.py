"""Acoustic ranging from relative room impulse responses.

These are the names that most programs need, and the subpackages hold the rest. Each is imported when it is first used,
so that `import relrir_torch` and `relrir --help` load no torch.
"""

import importlib
import typing

_MODULES = {
    "PAPER_ROOMS": "generate",
    "Dataset": "data.dataset",
    "Experiment": "pipeline.experiment",
    "InputError": "errors",
    "Network": "models",
    "Recipe": "generate",
    "calibrate": "ranging",
    "estimate_distance": "ranging",
    "load_model": "models",
    "play": "report.listening",
    "plot_errors": "pipeline.errors_by_distance",
    "plot_pair": "report.plots",
    "plot_response": "report.plots",
    "plot_room": "report.plots",
    "plot_track": "report.plots",
    "run_benchmark": "pipeline.benchmark",
    "run_experiment": "pipeline.train",
    "track_distance": "applications",
}
# Type checkers read this list and the imports below, but cannot compute either.
__all__ = [
    "PAPER_ROOMS",
    "Dataset",
    "Experiment",
    "InputError",
    "Network",
    "Recipe",
    "calibrate",
    "estimate_distance",
    "load_model",
    "play",
    "plot_errors",
    "plot_pair",
    "plot_response",
    "plot_room",
    "plot_track",
    "run_benchmark",
    "run_experiment",
    "track_distance",
]

if typing.TYPE_CHECKING:
    from relrir_torch.applications import track_distance
    from relrir_torch.data.dataset import Dataset
    from relrir_torch.errors import InputError
    from relrir_torch.generate import PAPER_ROOMS, Recipe
    from relrir_torch.models import Network, load_model
    from relrir_torch.pipeline.benchmark import run_benchmark
    from relrir_torch.pipeline.errors_by_distance import plot_errors
    from relrir_torch.pipeline.experiment import Experiment
    from relrir_torch.pipeline.train import run_experiment
    from relrir_torch.ranging.calibrate import calibrate
    from relrir_torch.ranging.estimate import estimate_distance
    from relrir_torch.report.listening import play
    from relrir_torch.report.plots import plot_pair, plot_response, plot_room, plot_track
else:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> typing.Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
