"""How long work reports on itself."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
# `with progress("Reading x.csv", total) as advance:`; the total is None when it is not known.
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def silent(label: str, total: int | None) -> Iterator[Advance]:
    yield lambda amount: None
