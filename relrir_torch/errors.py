"""The one exception that commands turn into a single line."""


class InputError(ValueError):
    """Input or settings that cannot give a valid result. The message names the cause."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)
