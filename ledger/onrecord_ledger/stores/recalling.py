"""Fewer trips to a store, for one question or one write."""

from collections.abc import Iterable, Sequence
from typing import Any

from onrecord_ledger.stores import LedgerReader


class Recalling:
    """A reader that fetches each document once, and the `expected` ones along with the first that is asked for.

    It sees no later write to a document that it holds, so it must start over for each question.
    """

    def __init__(self, reader: LedgerReader, expected: Iterable[str] = ()) -> None:
        self._reader = reader
        self.start_over(expected)

    def start_over(self, expected: Iterable[str] = ()) -> None:
        self.held: dict[str, bytes | None] = {}
        self._expected = list(expected)

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        if missing := [key for key in keys if key not in self.held]:
            wanted, self._expected = list(dict.fromkeys(missing + self._expected)), []
            self.held.update(zip(wanted, self._reader.documents(wanted), strict=True))
        return [self.held[key] for key in keys]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)
