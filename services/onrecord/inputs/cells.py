"""Gives a column the type that the plan asks for, whatever type its file gave it."""

from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from onrecord.inputs import numerals
from onrecord.inputs.arrays import Array, Mask, from_numpy, masked, string_buffers, to_mask, to_numpy, unchunked
from onrecord.inputs.limits import MAX_HELD_BYTES, within
from onrecord.inputs.records import to_array
from onrecord.inputs.sheet import Sheet
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import IdPart
from onrecord_workers.evidence import Codes, Numbers

LARGEST_EXACT = 2.0**53
TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "avg", "overall", "summe", "gesamt")


class Cells(Struct, frozen=True, dict=True):
    """One column of a sheet at these `rows`, or at all of them. A row of -1 is one that the sheet lacks."""

    sheet: Sheet
    name: str
    rows: Codes | None = None

    @cached_property
    def values(self) -> Array:
        values = self.sheet.columns[self.name]
        if pa.types.is_dictionary(values.type):
            values = _expanded(values, f"{self.sheet.name}: column {self.name!r}")
        if pa.types.is_string_view(values.type):
            values = values.cast(pa.string())
        return unchunked(values if self.rows is None else values.take(from_numpy(self.rows, self.rows >= 0)))

    def refuse(self, at: int, problem: str) -> NoReturn:
        place = self.sheet.place(at if self.rows is None else int(self.rows[at]))
        raise Refused(f"{self.sheet.name}, {place}, column {self.name.removeprefix('@')!r}: {problem}")

    @cached_property
    def text(self) -> Array:
        """Trimmed, and missing where blank. A whole number is its digits, so JSON's 7 is CSV's 7."""
        values = self.values
        if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
            return values.cast(pa.string())
        if pa.types.is_floating(values.type):
            return self._floats_as_text()
        if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
            values = to_array(values.to_pylist())
        try:
            text = values.cast(pa.string())
        except pa.ArrowException:
            raise Refused(f"{self.sheet.name}: column {self.name!r} holds {values.type}, which is not text") from None
        bounds, data = string_buffers(text)
        if len(data) and (data.min() <= ord(" ") or data.max() > ord("~")):
            if not data.all():
                self.refuse(int(np.searchsorted(bounds, data.argmin(), "right")) - 1, "it holds a NUL character")
            text = _tidied(text, data)
            bounds, _ = string_buffers(text)
        return masked(text, bounds[1:] > bounds[:-1])

    def _floats_as_text(self) -> Array:
        numbers = self.numbers()
        exact = (numbers == np.floor(numbers)) & (np.abs(numbers) <= LARGEST_EXACT)
        digits = from_numpy(np.where(exact, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(from_numpy(exact), digits, from_numpy(numbers, ~np.isnan(numbers)).cast(pa.string()))

    def blank(self) -> Mask:
        return to_mask(self.text.is_null())

    def ids(self) -> Array:
        if self.text.null_count:
            self.refuse(int(self.blank().argmax()), "the case id is blank")
        if pa.types.is_floating(self.values.type) and (rounded := np.abs(self.numbers()) > LARGEST_EXACT).any():
            self.refuse(int(rounded.argmax()), "the id was stored as a number and has lost digits; store ids as text")
        if self.sheet.hand_edited and len(self.text) and self.text[-1].as_py().lower().rstrip(":") in TOTALS:
            self.refuse(len(self.text) - 1, "this looks like a row of totals; remove it, or if it is a case move it up")
        return self.text

    def numbers(self) -> Numbers:
        values = self.values
        if values.type == pa.float64() or pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
            return to_numpy(values.cast(pa.float64(), safe=False), np.float64, np.nan)
        if pa.types.is_floating(values.type):
            # By way of its digits a single-precision 0.7 is still 0.7, and so meets `>= 0.7`.
            return to_numpy(values.cast(pa.float32()).cast(pa.string()), np.float64, np.nan)
        if pa.types.is_temporal(values.type):
            raise Refused(f"{self.sheet.name}: column {self.name!r} holds {values.type}; convert it to a number")
        if self.sheet.decimal_points and (numbers := numerals.plain(self.text)) is not None:
            return numbers
        try:
            return numerals.parse(self.text, self.sheet.decimal_points)
        except numerals.Unreadable as error:
            self.refuse(error.row, f"{self.text[error.row].as_py()[:80]!r} {error.problem}")

    def is_numeric(self) -> bool:
        """Whether it holds only numbers, `true` and `false`. Other words, such as `pass` or `none`, may be labels."""
        if pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type):
            return True
        distinct = pc.unique(self.text).drop_null()
        pattern = r"^(?i)(true|false|nan|-?inf(inity)?|[-+]?[0-9.,]*[0-9][.]?(e[-+]?[0-9]+)?)$"
        if not all(to_mask(pc.match_substring_regex(part, pattern)).all() for part in (distinct[:100], distinct)):
            return False
        try:
            self.numbers()
        except Refused:
            return False
        return True


class IdPartCells(Cells, frozen=True, kw_only=True):
    """A part of each id in a column of case ids."""

    id_part: IdPart

    @cached_property
    def values(self) -> Array:
        side, which, separator = self.id_part
        ids = Cells(self.sheet, self.name, self.rows).ids()
        if (lacks := ~to_mask(pc.match_substring(ids, separator))).any():
            at = int(lacks.argmax())
            self.refuse(at, f"the id {ids[at].as_py()[:80]!r} has no {separator!r}, so it names no segment or cluster")
        halves = pc.split_pattern(ids, separator, max_splits=1, reverse=which == "last")
        return unchunked(pc.list_flatten(pc.list_slice(halves, *((0, 1) if side == "before" else (1, 2)))))


def _tidied(text: Array, data: NDArray[np.uint8]) -> Array:
    """Without the differences that come from the system that saved the text, and that nobody can see."""
    if (data == ord("\r")).any():
        text = pc.replace_substring(text, "\r\n", "\n")
    if data.max() > ord("~"):
        text = pc.utf8_normalize(text, "NFC")
    return pc.utf8_trim_whitespace(text)


def _expanded(values: Array, what: str) -> Array:
    """A small dictionary can stand for more text than memory holds."""
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    lengths = (pc.binary_length(chunk.dictionary.cast(pa.string())).take(chunk.indices) for chunk in chunks)
    within(MAX_HELD_BYTES, sum(pc.sum(some).as_py() or 0 for some in lengths), what)
    return values.cast(pa.dictionary(pa.int32(), pa.string())).cast(pa.string())


def filled_rows(sheet: Sheet, key: str) -> Codes | None:
    """The rows that are not empty, or None if none is. Only a row with a blank `key` can be empty."""
    keys = Cells(sheet, key).values
    if pa.types.is_integer(keys.type) and not keys.null_count:
        return None
    empty = Cells(sheet, key).blank()
    if not empty.any():
        return None
    for name in sheet.columns:
        candidates = np.flatnonzero(empty)
        empty[candidates] = Cells(sheet, name, candidates).blank()
    return np.flatnonzero(~empty)
