"""A live ledger as the subject of an audit."""

from bisect import bisect_left
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cached_property

from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.queries.ledger import claimed_ledger_id, claimed_position, head_of
from onrecord_ledger.stores import PAGE, LedgerReader, chain_end, pages
from onrecord_ledger.stores.unfinished import require_whole_chain
from onrecord_ledger.writer import Ledger, Writer
from onrecord_schemas.errors import OnrecordError, Tampered, UpgradeDue
from onrecord_workers.audit.holdings import erased_by


class Live:
    def __init__(self, ledger: Ledger) -> None:
        self._reader = ledger.reader
        if isinstance(ledger, Writer):
            require_whole_chain(ledger.store)
        self.store = ledger.store if isinstance(ledger, Writer) and not _upgrade_due(ledger.store) else None
        self.position = claimed_position(self._reader)

    @cached_property
    def _size(self) -> int:
        """Read after the position and the remembered heads, so that an append meanwhile does not look like a loss."""
        return chain_end(self._reader)[0]

    def ledger_id(self) -> str | None:
        return claimed_ledger_id(self._reader)

    def size(self) -> int:
        return self._size

    def pages(self, after: int = 0) -> Iterator[list[bytes]]:
        """Each stored line once, although a damaged store may have gaps in its numbers."""
        while after < self._size:
            end = min(after + PAGE, self._size)
            page = self._reader.lines(after, end - after)
            if page[-1:] != self._reader.lines_at([end]) or len(page) != end - after:
                page = [line for line in self._reader.lines_at([*range(after + 1, end + 1)]) if line is not None]
            if page:
                yield page
            after = end if page else self._end_of_gap(end)

    def _end_of_gap(self, after: int) -> int:
        following, numbers = self._reader.lines(after, 1), range(after + 1, self._size)
        return after + bisect_left(numbers, True, key=lambda seq: self._reader.lines(seq, 1) != following)

    def extend_to_erasure(self, lost: Set[str]) -> bool:
        end = chain_end(self._reader)[0]
        later = (parse_entry(line) for page in pages(self._reader, self._size, end) for line in page)
        with suppress(Tampered):
            if any(not lost.isdisjoint(erased_by(record)) for record in later):
                self._size = end
                return True
        return False

    def blob(self, hash: str) -> bytes | None:
        return self._reader.blob(hash)

    def checkpoint(self) -> None:
        return None


def _upgrade_due(reader: LedgerReader) -> bool:
    """Projections that must be made again before they answer anything need no comparing."""
    try:
        head_of(reader)
    except OnrecordError as error:
        return isinstance(error, UpgradeDue)
    return False
