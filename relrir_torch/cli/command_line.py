"""Overrides as people type them, in a form that Hydra's grammar reads."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

_OVERRIDE = re.compile(r"(\+{0,2}[\w.@/]+)=(.+)", re.DOTALL)
_GRAMMAR = "[{'\""  # a value that opens with one of these is meant for Hydra, and its faults are Hydra's to name


def _is_readable(word: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([word])
    except HydraException:
        return False
    return True


def override_key(override: str) -> str:
    """The key that `key=value`, `+key=value` or `~key` is about."""
    return override.partition("=")[0].lstrip("+~")


def quoted_where_needed(word: str) -> str:
    """`key=value` with the value in quotes if Hydra cannot read it bare, like `~/speech` or `Küche (2)`.

    Commas still separate the values of a sweep.
    """
    parts = _OVERRIDE.fullmatch(word)
    if not parts or parts[2][0] in _GRAMMAR or _is_readable(word):
        return word
    values = (
        value if _is_readable(f"key={value}") else QuotedString(value, Quote.single).with_quotes()
        for value in parts[2].split(",")
    )
    return f"{parts[1]}={','.join(values)}"
