"""Puts a second core to work on large inputs. numpy, Arrow and the hash all let other threads run."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

T = TypeVar("T")

# With less than this, a thread costs more than it saves.
MANY_ROWS, MANY_BYTES = 50_000, 2**21


def started(work: Callable[[], T], is_large: bool) -> Callable[[], T]:
    """A call that gives the work's result, or raises its error. Large work begins now, and small work at that call."""
    if not is_large:
        return cache(work)
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result
