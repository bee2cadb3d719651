"""Comparing finished jobs: their figures with confidence intervals, and which differences the data support."""

from relrir_torch.pipeline.comparison.jobs import compare_jobs
from relrir_torch.pipeline.comparison.outputs import compare_folders

__all__ = ["compare_folders", "compare_jobs"]
