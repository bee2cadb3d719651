"""The real-room benchmark: saved models on the same recordings of measured rooms. docs/benchmark.md defines it."""

from relrir_torch.pipeline.benchmark.reading import Entrant
from relrir_torch.pipeline.benchmark.recordings import Recordings
from relrir_torch.pipeline.benchmark.run import run_benchmark, score_models

__all__ = ["Entrant", "Recordings", "run_benchmark", "score_models"]
