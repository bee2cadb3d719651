"""Printing text that may hold users' names."""

import sys


def print_text(text: str) -> None:
    """Print, even if the terminal's encoding lacks some of the letters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
