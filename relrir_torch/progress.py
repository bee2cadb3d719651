"""Showing the progress of long work."""

import sys
import time
from typing import Any

from tqdm import tqdm

LINE_INTERVAL_S = 30.0


class ProgressBar(tqdm):
    """tqdm's bar on a terminal or in a notebook. A log file gets a whole line now and then, and no redraws."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._next_line_at = time.monotonic()
        plain = {} if self._redraws else {"leave": False, "position": 0, "bar_format": "{l_bar}{r_bar}"}
        self._keeps_last = options.get("leave", True)
        super().__init__(*arguments, **options | plain)

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if self._redraws:
            return super().display(msg, pos)
        is_closing = msg == ""  # tqdm wipes its line with that.
        if self._keeps_last if is_closing else time.monotonic() >= self._next_line_at:
            print(str(self).replace("|", "", 2), file=self.fp, flush=True)
            self._next_line_at = time.monotonic() + LINE_INTERVAL_S
        return False  # Nothing was drawn that tqdm could go back over.
