"""Prompts and outputs by case. They are laid out as evidence is, with values in any order, and no method reads them."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from onrecord_schemas.record.text import text_header
from onrecord_workers.evidence import REPEAT, Column, Evidence, Text, decode, encode


class TextRow(NamedTuple):
    repeat: str | None
    values: tuple[str | None, ...]


@dataclass(frozen=True)
class CaseText:
    columns: tuple[str, ...]
    table: Evidence

    @classmethod
    def parse(cls, data: bytes, columns: tuple[str, ...], evidence: str) -> Self:
        """Raises `ValueError`. Text need not be canonical, since its hash decides nothing."""
        table = decode(data, len(header) if data.startswith(header := text_header(evidence)) else 0)
        texts = [one for rows in table.arms.values() for one in rows.columns.values() if isinstance(one, Text)]
        for labels in (table.ids, *(text.labels for text in texts)):
            labels.data.decode()
        if any(text.codes.max(initial=-1) >= len(text.labels) for text in texts):
            raise ValueError("a row has no text")
        return cls(columns, table)

    def format(self, evidence: str) -> bytes:
        return encode(self.table, text_header(evidence))

    def rows(self, arm: str, cases: Iterable[str]) -> dict[str, list[TextRow]]:
        """Each case's rows, in the order of their repeats. A case that the arm lacks is left out."""
        if (held := self.table.arms.get(arm)) is None:
            return {}
        ids = self.table.ids
        codes = {
            code: case
            for case in cases
            if (code := bisect_left(range(len(ids)), case, key=ids.__getitem__)) < len(ids) and ids[code] == case
        }
        found: dict[str, list[TextRow]] = {}
        for row in np.flatnonzero(np.isin(held.case, list(codes))).tolist():
            repeat, *values = (cell(held.columns.get(name), row) for name in (REPEAT, *self.columns))
            found.setdefault(codes[int(held.case[row])], []).append(TextRow(repeat, tuple(values)))
        return {case: sorted(rows, key=_turn) for case, rows in found.items()}


def cell(column: Column | None, row: int) -> str | None:
    return column.labels[int(column.codes[row])] if isinstance(column, Text) and column.codes[row] >= 0 else None


def _turn(row: TextRow) -> tuple[int, str]:
    """Puts repeat 10 after repeat 9."""
    return len(row.repeat or ""), row.repeat or ""
