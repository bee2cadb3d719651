"""Loading a command's large libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_has_run = False


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports.

    Those objects last as long as the process, and searching them again and again takes a second of every command.
    """
    global _has_run
    if _has_run or not gc.isenabled():  # A sweep's later jobs must not keep the earlier ones' garbage.
        yield
        return
    _has_run = True
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
