"""A live ledger as the subject of an audit."""

from collections.abc import Iterator
from contextlib import suppress

from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.stores import pages
from onrecord_ledger.writer import Ledger, Writer
from onrecord_schemas.errors import Tampered


class Live:
    def __init__(self, ledger: Ledger) -> None:
        self._reader = ledger.reader
        self.store = ledger.reader if isinstance(ledger, Writer) else None

    def ledger_id(self) -> str | None:
        with suppress(Tampered, IndexError):
            return parse_entry(self._reader.lines(0, 1)[0]).entry.request.ledger
        return None

    def size(self) -> int:
        return (self._reader.last() or (0,))[0]

    def pages(self) -> Iterator[list[bytes]]:
        return pages(self._reader, until=self.size())

    def blob(self, hash: str) -> bytes | None:
        return self._reader.blob(hash)

    def checkpoint(self) -> None:
        return None
