"""Finds the header among the first rows of a table that may have a title and notes above it."""

from collections.abc import Sequence
from itertools import chain

from onrecord.inputs.sheet import WantedColumns

SEARCHED_ROWS = 60


def find_header(rows: Sequence[Sequence[str]], wanted: WantedColumns) -> tuple[int, int]:
    """The header's position, and how many wanted columns it names. Failing those, it is the first full row."""
    names = set(filter(wanted.asks_for, set(chain.from_iterable(rows))))
    named = [len(names.intersection(row)) for row in rows]
    if named.count(most := max(named)) == 1:
        return named.index(most), most
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    usual = sorted(filter(None, filled))[-1 - sum(map(bool, filled)) // 4] if any(filled) else 0
    full = [count * 3 > usual * 2 or count >= max(2, usual - 1) for count in filled]
    position = max(range(len(rows)), key=lambda row: (named[row], full[row]))
    return position, named[position]
