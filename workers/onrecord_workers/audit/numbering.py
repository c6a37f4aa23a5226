"""Gives each stored line its number in the chain, so that one line too many or too few shifts no other."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from onrecord_ledger.log.chain import NO_PREV, Record, parse_entry
from onrecord_ledger.log.hashing import digest
from onrecord_schemas.errors import Tampered
from onrecord_schemas.views import Fault

# An entry that was moved further back than this is reported twice: as missing, and as a stray line.
LOOKAHEAD = 200
# A number further ahead than this is taken for damage, and not for a gap.
LONGEST_GAP = 10**7


@dataclass(eq=False)
class Line:
    """`record` is the entry that the bytes hold, or why they hold none."""

    data: bytes
    record: Record | Tampered
    is_early: bool = False

    @classmethod
    def of(cls, data: bytes) -> "Line":
        try:
            return cls(data, parse_entry(data))
        except Tampered as error:
            return cls(data, error)

    @property
    def seq(self) -> int | None:
        return self.record.seq if isinstance(self.record, Record) else None

    @property
    def prev(self) -> str | None:
        return self.record.entry.prev if isinstance(self.record, Record) else None


def entries_are(first: int, last: int) -> str:
    return f"entry {first} is" if first == last else f"entries {first} to {last} are"


def numbered(
    lines: Iterable[bytes], due: int, hash_at: Callable[[int], str | None], report: Callable[[Fault], None]
) -> Iterator[tuple[int, Line]]:
    """In the chain's order, without stray lines. `hash_at` must know each entry that has been yielded."""
    unread, ahead = map(Line.of, lines), deque[Line]()
    while True:
        ahead.extend(islice(unread, LOOKAHEAD - len(ahead)))
        if not ahead:
            return
        first = ahead[0]
        line = _entry_due(ahead, due, hash_at(due - 1) if due > 1 else NO_PREV)
        is_later = first.seq is not None and due < first.seq <= due + LONGEST_GAP
        if line is not first and not is_later:
            report(_stray(ahead.popleft(), due, hash_at))
            continue
        if line is None:
            assert first.seq
            report(Fault("chain", due, f"{entries_are(due, first.seq - 1)} missing"))
            line, due = first, first.seq
        elif line is not first and not first.is_early:
            first.is_early = True
            report(Fault("chain", due, f"it is out of order: entry {first.seq} is stored before it"))
        ahead.remove(line)
        yield due, line
        due += 1


def _entry_due(ahead: deque[Line], due: int, prev: str | None) -> Line | None:
    """The line that has this number, or else the first one, where it is that entry with its number damaged."""
    linked = next((line for line in ahead if line.seq == due and line.prev == prev), None)
    if found := linked or next((line for line in ahead if line.seq == due), None):
        return found
    first = ahead[0]
    if first.seq is None:
        return first
    is_continued = len(ahead) > 1 and ahead[1].seq == first.seq + 1
    return first if first.prev == prev and not is_continued else None


def _stray(line: Line, due: int, hash_at: Callable[[int], str | None]) -> Fault:
    if line.seq and hash_at(line.seq) == digest(line.data):
        return Fault("chain", line.seq, "it is stored twice")
    return Fault("chain", due, "a line that does not belong there is stored before its place")
