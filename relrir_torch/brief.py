"""Settings and results as short text, for a `repr`. No key or stored file is made from it."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import Any

_MOST_ITEMS = 8  # A longer list is cut short.


def brief_settings(instance: Any, always: Collection[str] = (), never: Collection[str] = ()) -> str:
    """A dataclass as the call that makes it, without the settings that have their defaults."""
    shown = {}
    for field in dataclasses.fields(instance):
        if field.repr and field.init and field.name not in never:
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            value = getattr(instance, field.name)
            if field.name in always or not _is_same(value, default):
                shown[field.name] = value
    return _call(type(instance), (), shown)


def with_notes(text: str, notes: Collection[str]) -> str:
    """A result's summary, with a line for each of its notes."""
    return "\n".join([text, *(f"note: {note}" for note in notes)])


def _is_same(value: Any, default: Any) -> bool:
    if dataclasses.is_dataclass(value):  # `==` would pass over its name.
        return brief(value) == brief(default)
    try:
        return (value == default) is True
    except (ValueError, RuntimeError):  # It holds arrays or tensors, which do not compare as a whole.
        return False


def _call(code: Any, arguments: Collection[Any], keywords: Mapping[str, Any]) -> str:
    parts = [*map(brief, arguments), *(f"{name}={brief(value)}" for name, value in keywords.items())]
    return f"{brief(code)}({', '.join(parts)})"


def brief(value: Any) -> str:
    """Like `repr`, but code goes by its name, an array by its shape, and nothing by its address."""
    if isinstance(value, PurePath):
        return repr(str(value))
    if isinstance(value, functools.partial):
        return _call(value.func, value.args, value.keywords)
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    if hasattr(value, "description"):  # a corpus
        return f"<{value.description}>"
    if dataclasses.is_dataclass(value):
        return brief_settings(value)
    if isinstance(value, Mapping) and "_target_" in value:
        keywords = {name: item for name, item in value.items() if name not in ("_target_", "_args_")}
        return _call(value["_target_"], value.get("_args_", ()), keywords)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name!r}: {brief(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join([*map(brief, value[:_MOST_ITEMS]), *["..."] * (len(value) > _MOST_ITEMS)])
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if shape := getattr(value, "shape", ()):
        return f"<{type(value).__name__} of shape {tuple(shape)}>"
    text = repr(value)
    return f"<{type(value).__name__}>" if not isinstance(value, str) and (" at 0x" in text or "\n" in text) else text
