"""Entries as they are stored. This reads the chain alone, so it answers on a damaged ledger too."""

from collections.abc import Iterator, Sequence

from onrecord_ledger.log.chain import NO_PREV, Record, parse_entry, signatures_hold, signed_request
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.entries import logged
from onrecord_ledger.stores import LedgerReader, chain_end
from onrecord_schemas.errors import NotFound, Tampered
from onrecord_schemas.views import Logged, StoredEntry

MISSING = "it is missing"


def stored_entry(reader: LedgerReader, seq: int, damage: str | None = None) -> StoredEntry:
    """Checks its signature and its two links. `damage` is what is known to be wrong with the whole ledger."""
    length = chain_end(reader)[0]
    if not 1 <= seq <= length:
        ends = f"there is no entry {seq}: the chain ends at entry {length}"
        raise Tampered(f"{ends}, and {damage}") if damage else NotFound(ends)
    before, line, after = reader.lines_at([seq - 1, seq, seq + 1])
    record, words = _record(line), _in_words(line)
    faults = [words] if isinstance(words, str) else []
    if line and record:
        prev = NO_PREV if seq == 1 else digest(before or b"")
        faults += _faults(seq, line, record, prev, _record(after))
    return StoredEntry(
        seq=seq,
        entries=length,
        hash=None if line is None else digest(line),
        prev=record.entry.prev if record else None,
        key=record.entry.actor if record else None,
        logged=None if isinstance(words, str) else words,
        line=None if line is None else line.decode(errors="backslashreplace"),
        faults=tuple(faults),
        damage=damage,
    )


def stored_log(reader: LedgerReader, seqs: Sequence[int]) -> dict[int, Logged | str]:
    """Each entry in words, or why it has none."""
    return dict(zip(seqs, map(_in_words, reader.lines_at(seqs)), strict=True))


def _in_words(line: bytes | None) -> Logged | str:
    try:
        return MISSING if line is None else logged(parse_entry(line))
    except Tampered as error:
        return str(error)


def _record(line: bytes | None) -> Record | None:
    try:
        return parse_entry(line) if line else None
    except Tampered:
        return None


def _faults(seq: int, line: bytes, record: Record, prev: str, following: Record | None) -> Iterator[str]:
    if record.seq != seq:
        yield f"the line that is stored as entry {seq} is numbered {record.seq}"
    if not signatures_hold(signed_request(line), record.entry.request):
        yield "the signature does not match the request"
    if record.entry.prev != prev:
        yield f"the hash that it names as the previous one is not that of a stored entry {seq - 1}"
    if following and following.entry.prev != record.hash:
        yield f"entry {seq + 1} names another hash for it"
