"""Reads numbers as people write them, and says so where one could be read in two ways."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs.arrays import Array, Mask, from_numpy, from_strings, masked, to_mask, to_numpy
from onrecord_workers.evidence import Numbers

_TRUE = ("true", "t", "yes", "y", "pass", "passed", "wahr", "vrai", "verdadero")
_FALSE = ("false", "f", "no", "n", "fail", "failed", "falsch", "faux", "falso")
_MISSING = ("na", "n/a", "<na>", "null", "none", "nan", "-nan", "-", "\u2013", "\u2014", "\\n", "#n/a", "#div/0!")
_INFINITE = ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity")
WORDS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0) | dict.fromkeys(_MISSING + _INFINITE, np.nan)

_SPACERS = " '\u00a0\u202f\u2019"


def _pattern(decimal: str, grouping: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{grouping}{_SPACERS}][0-9]{{3}})+)"
    return rf"^[-+]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[-+]?[0-9]+)?$"


def _sure(mark: str) -> str:
    return rf"^[-+]?(0[{mark}][0-9]+|[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}}))$"


def has_decimal_points(cells: Iterable[str], *, semicolons: bool = False) -> bool:
    """Whether 1.234 can be trusted to be a fraction, judging by a table's first cells."""
    text = "\n".join(cell.strip() for cell in cells if len(cell) < 40)
    if re.search(_sure(","), text, re.MULTILINE):
        return False
    return not semicolons or re.search(_sure("."), text, re.MULTILINE) is not None


class Unreadable(Exception):
    def __init__(self, rows: Mask, problem: str) -> None:
        self.row, self.problem = int(rows.argmax()), problem


def plain(text: Array) -> Numbers | None:
    """The numbers, if every value is written as a program would write it."""
    try:
        # A cast that fails still visits every value, slowly.
        text[:100].cast(pa.float64())
        return to_numpy(text, np.float64, np.nan)
    except pa.ArrowInvalid:
        return None


def parse(text: Array, decimal_points: bool) -> Numbers:
    """`text` is trimmed, with blanks missing. Each distinct spelling is read once."""
    encoded = text.dictionary_encode()
    codes = to_numpy(encoded.indices, np.int32, -1)
    try:
        distinct = _parse_distinct(pc.utf8_lower(encoded.dictionary), decimal_points)
    except Unreadable as error:
        raise Unreadable(codes == error.row, error.problem) from None
    numbers: Numbers = np.append(distinct, np.nan)[codes]
    return numbers


def _parse_distinct(text: Array, decimal_points: bool) -> Numbers:
    word = to_numpy(pc.index_in(text, from_strings(list(WORDS))), np.int32, -1)
    text = pc.replace_substring(masked(text, word < 0), "\u2212", "-")
    text = pc.replace_substring_regex(text, "^([-+]?)[$€£] ?|[ \u00a0]?[$€£]$", r"\1")
    percent = _matches(text, "^[^e]*%$")
    text = pc.replace_substring_regex(text, "^([^e]*?)[ \u00a0\u202f]?%$", r"\1")
    as_point, as_comma = _matches(text, _pattern(".", ",")), _matches(text, _pattern(",", "."))
    if (neither := ~as_point & ~as_comma & (word < 0)).any():
        raise Unreadable(neither, "is not a number")
    points, commas = as_point & ~as_comma, as_comma & ~as_point
    if points.any() and commas.any():
        raise Unreadable(min(points, commas, key=np.sum), "has another decimal mark than the rest of its column")
    unclear = as_point & as_comma & _matches(text, "," if decimal_points else "[.,]")
    if commas.any():
        # Beside 0,5 a lone 1.234 may be a cell that was stored as a number; only 1.234,5 shows that points group.
        unclear = as_point & _matches(text, r"\.") & ~(commas & _matches(text, r"\.")).any()
    if unclear.any() and not points.any():
        raise Unreadable(
            unclear, "may have a decimal mark or a thousands separator; write it as 1234, or with 4 decimals"
        )
    text = pc.replace_substring_regex(text, f"[{'.' if commas.any() else ','}{_SPACERS}]", "")
    text = pc.replace_substring(text, ",", ".")
    # Moving the point in the text keeps 7% exactly equal to 0.07, which dividing would not.
    text = pc.if_else(from_numpy(percent), pc.binary_join_element_wise(text, *from_strings(["e-2", ""])), text)
    return np.where(word < 0, to_numpy(text, np.float64), np.array(list(WORDS.values()))[word])


def _matches(text: Array, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(text, pattern))
