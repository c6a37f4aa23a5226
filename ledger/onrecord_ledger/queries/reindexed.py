"""A reader for a store whose projections this release cannot use, and must not change."""

import threading
from collections.abc import Callable, Sequence

from onrecord_ledger.projections.position import parse_position
from onrecord_ledger.projections.state import State
from onrecord_ledger.replay import Projector
from onrecord_ledger.stores import PAGE, POSITION, LedgerReader
from onrecord_ledger.stores.sqlite import ScratchStore


class Reindexed:
    """The store's chain and blobs, with projections replayed into a scratch store."""

    def __init__(self, store: LedgerReader) -> None:
        self._store, self._scratch, self._lock = store, ScratchStore(), threading.Lock()
        self.last, self.lines, self.lines_at, self.blob = store.last, store.lines, store.lines_at, store.blob

    def level(self, advance: Callable[[int], None] = lambda count: None) -> LedgerReader:
        """The projections, level with the chain. Every read asks, since a caller that polls looks at no head."""
        with self._lock:
            while True:
                position = parse_position(self._scratch.documents([POSITION])[0])
                projector = Projector(State(self._scratch.documents), position)
                if not (page := self._store.lines(projector.seq, PAGE)):
                    return self._scratch
                for line in page:
                    projector.follow(line)
                self._scratch.append(projector.take())
                advance(len(page))

    def topic(self, name: str, limit: int, before: int | None = None) -> list[int]:
        return self.level().topic(name, limit, before)

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        return self.level().documents(keys)

    def pending(self, limit: int) -> list[int]:
        return self.level().pending(limit)

    def close(self) -> None:
        self._scratch.close()
        self._store.close()
