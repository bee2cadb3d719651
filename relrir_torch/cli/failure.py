"""Ending a command on bad input with one line."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from relrir_torch.errors import InputError


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with 2 on bad input or an unusable path, and 130 on Ctrl-C. Our own faults keep their traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from None
