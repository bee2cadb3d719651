"""Spreading rows over CPU threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch


def map_rows[Result](
    work: Callable[[int], Result],
    n_rows: int,
    n_threads: int | None = None,
    on_failure: Callable[[], object] = lambda: None,
) -> list[Result]:
    """Compute `[work(0), work(1), ...]` on `n_threads` threads, by default as many as torch uses.

    After an error or Ctrl-C, `on_failure` is called before the running work is waited for, and can tell it to stop.
    Numba's own `prange` is not used, because it resets torch's thread count and kills forked child processes.
    """
    n_threads = min(n_threads or torch.get_num_threads(), n_rows)
    if n_threads <= 1:
        return [work(row) for row in range(n_rows)]
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(pool.map(work, range(n_rows)))
    except BaseException:
        on_failure()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def serial_torch() -> Iterator[int]:
    """Hold torch to one thread, so that its sums always round the same way. Yields the thread count from before."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield n_threads
    finally:
        torch.set_num_threads(n_threads)
