"""Finding out before the work that its result could not be written."""

import os
from pathlib import Path

from relrir_torch.errors import require


def check_writable(path: Path) -> None:
    """Raise unless a file can be put at `path`, with any folders that it still needs."""
    require(not path.is_dir(), f"{path} is a folder, where a file is to be written")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    require(folder.is_dir(), f"cannot write {path}: {folder} is a file")
    require(os.access(folder, os.W_OK | os.X_OK), f"cannot write {path}: the folder {folder} is read-only")
