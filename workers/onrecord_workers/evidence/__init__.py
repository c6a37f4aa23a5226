"""Evidence: the rows that a plan uses, in one canonical byte form (docs/format.md)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from onrecord_schemas.base import Count, Message, TakenLook
from onrecord_schemas.errors import Refused
from onrecord_workers.threads import MANY_ROWS, started

T = TypeVar("T")

MAGIC = b"onrecord-evidence/1\n"
MAX_EVIDENCE_BYTES = 480 * 2**20

# Columns that play a part in the design are stored under these names, whatever the file called them.
SEGMENT, CLUSTER, REPEAT = "@segment", "@cluster", "@repeat"
# 1 in a row that was not run or not measured, for whose blanks no number stands in. Stored only where one would.
UNMEASURED = "@unmeasured"
# For a preference, the order in which the two answers were shown. Stored only where the file says.
ORDER = "@order"
# Never stored. Where several runs are pooled, this gives for each row how many of them hold its case.
RUNS = "@runs"
# Never stored. 1 in the rows of a case that the ledger drew for labelling.
DRAWN = "@drawn"

Codes = NDArray[np.integer[Any]]
Numbers = NDArray[np.float64]


class Labels(Struct, frozen=True, dict=True):
    """Distinct non-empty strings, sorted by their UTF-8 bytes, each followed by a NUL."""

    data: bytes

    @classmethod
    def of(cls, ordered: Sequence[str]) -> "Labels":
        return cls("\0".join([*ordered, ""]).encode())

    @cached_property
    def _ends(self) -> Codes:
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) == 0)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, code: int) -> str:
        start = self._ends[code - 1] + 1 if code else 0
        return self.data[start : self._ends[code]].decode()

    def tolist(self) -> list[str]:
        return self.data.decode().split("\0")[:-1]

    @cached_property
    def decoded(self) -> Sequence[str]:
        """Kept, for several lookups in turn. It takes many times the size of `data`."""
        return self.tolist()

    def count_among(self, others: set[bytes]) -> int:
        """A stretch at a time, since a Python object for each label would take many times their size."""
        count = start = 0
        while start < len(self.data):
            end = self.data.find(0, start + 2**20) + 1 or len(self.data)
            count, start = count + len(others.intersection(self.data[start:end].split(b"\0"))), end
        return count

    def select(self, keep: NDArray[np.bool_]) -> "Labels":
        if keep.all():
            return self
        lengths = np.diff(self._ends, prepend=-1)
        return Labels(np.frombuffer(self.data, np.uint8)[np.repeat(keep, lengths)].tobytes())


class Text(Struct, frozen=True):
    """A text column: each row's position in `labels`, or -1 where the value is missing."""

    labels: Labels
    codes: Codes


Column = Numbers | Text


class Rows(Struct, frozen=True):
    """One arm's rows. `case` is each row's position in the evidence's ids. A missing number is NaN."""

    case: Codes
    columns: Mapping[str, Column]


class Look(Struct, frozen=True):
    """The part of a suite on which a run with early stopping is judged. It is never stored.

    The intervals rest on the `sample`, which is this `share` of the suite. The cases in `first` must be there too.
    The look is batch `number` of `count`, or has no number if the run is judged outside any order.
    """

    sample: NDArray[np.bool_]
    first: NDArray[np.bool_]
    share: float
    number: int = 0
    count: int = 0


@dataclass(frozen=True)
class Evidence:
    """Every arm's rows over one shared list of case ids.

    `listed` marks the ids that the plan's manifest holds; `ids` includes them even where no arm has a row.
    `drift` gives, for an arm, each identity value that was observed to differ from the plan's.
    """

    ids: Labels
    arms: Mapping[str, Rows]
    listed: NDArray[np.bool_] | None = None
    drift: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # What the manifest holds after its ids, which is any segments and clusters.
    groups: bytes = b""
    look: Look | None = None
    # Never stored. The earlier looks of an online test that may stop early.
    looks_taken: tuple[TakenLook, ...] = ()


class _ColumnHeader(Message, frozen=True):
    type: Literal["u1", "f8", "text"]
    labels: Count = 0


class _ArmHeader(Message, frozen=True):
    rows: Count
    columns: dict[str, _ColumnHeader]


class Header(Message, frozen=True):
    ids: Count
    arms: dict[str, _ArmHeader]
    listed: bool = False
    drift: dict[str, dict[str, str]] = {}
    groups: Count = 0


def encode(evidence: Evidence, prefix: bytes = b"") -> bytes:
    """The same bytes for the same rows, in whatever order they come."""
    sections = [evidence.ids.data]
    if evidence.listed is not None:
        sections.append(evidence.listed.astype(np.uint8).tobytes())
    sections.append(evidence.groups)
    arms = {}
    for key, (arm, encoded) in each_arm(evidence, _encode_arm).items():
        arms[key] = arm
        sections += encoded
    drift = {key: dict(values) for key, values in evidence.drift.items() if values}
    header = Header(len(evidence.ids.data), arms, evidence.listed is not None, drift, len(evidence.groups))
    if sum(map(len, sections)) > MAX_EVIDENCE_BYTES:
        raise Refused(f"the columns that the plan uses take more than {MAX_EVIDENCE_BYTES >> 20} MiB; use fewer")
    return b"".join([prefix, MAGIC, msgspec.json.encode(header, order="sorted"), b"\n", *sections])


def each_arm(evidence: Evidence, work: Callable[[Rows], T]) -> dict[str, T]:
    """In order of key. Every second large arm has a thread of its own."""
    calls = {
        key: started(partial(work, rows), at % 2 == 1 and len(rows.case) >= MANY_ROWS)
        for at, (key, rows) in enumerate(sorted(evidence.arms.items()))
    }
    return {key: call() for key, call in calls.items()}


def _encode_arm(rows: Rows) -> tuple[_ArmHeader, list[bytes]]:
    rows = in_order(rows)
    headers, sections = {}, [rows.case.astype("<u4").tobytes()]
    for name in sorted(rows.columns):
        headers[name], *data = encode_column(rows.columns[name])
        sections += data
    return _ArmHeader(len(rows.case), headers), sections


def encode_column(column: Column) -> tuple[_ColumnHeader, *tuple[bytes, ...]]:
    if isinstance(column, Text):
        used = np.zeros(len(column.labels) + 1, bool)
        used[column.codes] = True
        labels = column.labels.select(used[:-1])
        recoded = np.append(np.cumsum(used[:-1]) - 1, -1).astype("<i4")[column.codes]
        return _ColumnHeader("text", len(labels.data)), labels.data, recoded.tobytes()
    with np.errstate(invalid="ignore"):
        small = column.astype(np.uint8)
    if np.array_equal(small, column):
        return _ColumnHeader("u1"), small.tobytes()
    # Adding zero turns -0.0 into 0.0; an infinity is as unusable as a blank, and is stored as one.
    numbers = column + 0.0
    numbers[~np.isfinite(numbers)] = np.nan
    return _ColumnHeader("f8"), numbers.astype("<f8", copy=False).tobytes()


def in_order(rows: Rows) -> Rows:
    """By case, then by each column in order of name, with missing text first and missing numbers last."""
    if np.all(rows.case[1:] > rows.case[:-1]):
        return rows
    row_of = np.full(rows.case.max() + 1, -1)
    row_of[rows.case] = np.arange(len(rows.case))
    order = row_of[row_of >= 0]
    if len(order) < len(rows.case):
        keys = [
            column.codes if isinstance(column, Text) else np.where(np.isfinite(column), column, np.nan)
            for column in (rows.columns[name] for name in sorted(rows.columns, reverse=True))
        ]
        order = np.lexsort([*keys, rows.case])
    return take(rows, order)


def take(rows: Rows, which: Codes | NDArray[np.bool_]) -> Rows:
    columns = {
        name: Text(column.labels, column.codes[which]) if isinstance(column, Text) else column[which]
        for name, column in rows.columns.items()
    }
    return Rows(rows.case[which], columns)


class _Sections:
    def __init__(self, data: bytes, start: int) -> None:
        self.data, self.position = data, start

    def array(self, dtype: str, count: int) -> NDArray[Any]:
        values = np.frombuffer(self.data, dtype, count, self.position)
        self.position += values.nbytes
        return values

    def labels(self, size: int) -> Labels:
        return Labels(self.array("u1", size).tobytes())

    def column(self, header: _ColumnHeader, rows: int) -> Column:
        if header.type != "text":
            return self.array(f"<{header.type}", rows).astype(np.float64)
        return Text(self.labels(header.labels), self.array("<i4", rows).astype(np.intp))


def decode(data: bytes, start: int = 0) -> Evidence:
    """Reads what `encode` wrote. For bytes from anyone else, use `decode_canonical`."""
    if not data.startswith(MAGIC, start):
        raise ValueError("it does not begin as evidence does")
    end = data.index(b"\n", start + len(MAGIC))
    header = msgspec.json.decode(data[start + len(MAGIC) : end], type=Header)
    sections = _Sections(data, end + 1)
    ids = sections.labels(header.ids)
    listed = sections.array("u1", len(ids)).astype(bool) if header.listed else None
    groups, arms = sections.array("u1", header.groups).tobytes(), {}
    for key, arm in header.arms.items():
        case = sections.array("<u4", arm.rows).astype(np.intp)
        arms[key] = Rows(case, {name: sections.column(column, arm.rows) for name, column in arm.columns.items()})
    return Evidence(ids, arms, listed, header.drift, groups)


def decode_canonical(data: bytes) -> Evidence:
    """Refuses every other spelling of the same rows, since each would pass for results never seen before."""
    try:
        evidence = decode(data)
        texts = [c for rows in evidence.arms.values() for c in rows.columns.values() if isinstance(c, Text)]
        for labels in (evidence.ids, *(text.labels for text in texts)):
            values = labels.tolist()
            if labels.data[-1:] not in (b"", b"\0") or not all(map(str.__lt__, ["", *values], values)):
                raise ValueError("its labels are not distinct and in order")
        if any(rows.case.max(initial=-1) >= len(evidence.ids) for rows in evidence.arms.values()):
            raise ValueError("a row has no case id")
        if encode(evidence) != data:
            raise ValueError("it is not in canonical form")
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise Refused(f"the evidence cannot be read: {error}") from error
    return evidence
