"""Files on disk: atomic writes, format versions, hashes, and results that are made only once."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from relrir_torch.errors import InputError, require

RESULTS_VERSION = 1  # of a job's `results.json`, and of the files that stand beside it


def check_writable(path: Path) -> None:
    """Raise unless a file can be put at `path`, with any folders that it still needs."""
    require(not path.is_dir(), f"{path} is a folder, where a file is to be written")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    require(folder.is_dir(), f"cannot write {path}: {folder} is a file")
    require(os.access(folder, os.W_OK | os.X_OK), f"cannot write {path}: the folder {folder} is read-only")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`; the file replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays last because writers pick the format from it.
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any], format_version: int) -> None:
    """Write strict JSON (no NaN) atomically, stamped with its format version."""
    stamped = {"format_version": format_version, **content}
    write_text(path, json.dumps(stamped, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, format_version: int, *migrations: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """Read a file from `write_json`, refusing versions that this release does not know.

    Each of `migrations` changes the content in place from one version to the next, the last to `format_version`.
    """
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    require(isinstance(content, dict), f"{path} was not written by relrir_torch")
    found = content.pop("format_version", None)
    for version, migrate in enumerate(migrations, format_version - len(migrations)):
        if found == version:
            migrate(content)
            found = version + 1
    check_version(path, found, format_version)
    return content


def check_version(path: Path, found: object, supported: int) -> None:
    """Raise unless a stored file's version is the supported one."""
    require(
        found == supported,
        f"{path} has format version {found}, but this release of relrir_torch reads version {supported}",
    )


def read_or_make[Result](path: Path, read: Callable[[Path], Result], make: Callable[[Path], Result]) -> Result:
    """The result that is kept at `path`. If it is absent or damaged, one process makes it while others wait.

    Args:
        path: A file or a folder. Its name must hold a hash of everything that the result depends on.
        read: Returns the result, or raises `InputError`, `OSError` or `KeyError`.
        make: Computes the result, writes it to the path, and returns it.
    """
    from filelock import FileLock  # the numeric core does without it

    unreadable = suppress(InputError, OSError, KeyError)
    with unreadable:  # before locking, so that a read-only cache serves too
        return read(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with unreadable:
            return read(path)
        return make(path)


def cache_folder(chosen: Path | str | None = None) -> Path:
    """Where data sets and corpora are kept: `chosen`, or else $RELRIR_CACHE_DIR, or else the user's cache folder."""
    import platformdirs  # the numeric core does without it

    return Path(
        chosen or os.environ.get("RELRIR_CACHE_DIR") or platformdirs.user_cache_dir("relrir_torch")
    ).expanduser()


def fingerprint(content: Any) -> str:
    """A short, stable hash of JSON-like content."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def file_sha256(path: Path) -> str:
    """The SHA-256 of a file, read in blocks."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
