"""Writing a model as a file that runs without this package."""

from relrir_torch.export.job import Exported, export_model

__all__ = ["Exported", "export_model"]
