"""The exceptions that commands turn into a single line."""

from types import UnionType


class InputError(ValueError):
    """Input or settings that cannot give a valid result. The message names the cause."""


class Terminated(SystemExit):
    """The process was sent SIGTERM, as by Slurm. It ends with the status that a shell gives for that."""

    def __init__(self, status: int = 143) -> None:
        super().__init__(status)


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_kind(given: object, kind: type | UnionType, name: str, wanted: str) -> None:
    """Raise `InputError` unless the argument `name` is of that kind, which `wanted` puts in words."""
    if not isinstance(given, kind):
        found = f"the class {given.__name__} itself" if isinstance(given, type) else type(given).__name__
        raise InputError(f"{name} must be {wanted}, got {found}")
