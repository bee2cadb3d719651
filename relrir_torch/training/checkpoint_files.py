"""Writing and reading a checkpoint's file."""

import io
import logging
from pathlib import Path
from typing import Any

import torch

from relrir_torch.storage import atomic_path

log = logging.getLogger(__name__)


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Write atomically."""
    torch.save(content, buffer := io.BytesIO())  # Writing a file itself, torch would not name a full disk as the cause.
    with atomic_path(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint's content, which may hold nothing but tensors and plain data."""
    return torch.load(path, map_location="cpu", weights_only=True)


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """A checkpoint's content, or None if there is none that can be read without running code."""
    if not path.exists():
        return None
    try:
        return load_checkpoint(path)
    except Exception as error:  # damaged bytes surface as nearly any error
        log.warning("%s cannot be resumed from (%s), so training starts again", path, type(error).__name__)
        return None
