"""Checks a chain that came from where anybody may have edited it, and makes its projections."""

from collections.abc import Sequence

from onrecord_ledger.log.chain import Record, parse_entry, signatures_hold, signed_request
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections.documents import VERSION
from onrecord_ledger.projections.position import Position, parse_position, require_known_rules
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.replayed import link_faults, rule_fault
from onrecord_ledger.replay import Projector
from onrecord_ledger.stores import POSITION, Batch, LedgerReader
from onrecord_schemas.errors import Tampered


def vet(index: LedgerReader | None, lines: Sequence[bytes]) -> Batch:
    """All that an audit checks without evidence, for the lines that the index's projections have not followed."""
    position = parse_position(index.documents([POSITION])[0]) if index else None
    if index and position and position.version == VERSION:
        projector = Projector(State(index.documents), position)
    else:
        projector = Projector(State())
        projector.batch.reset = True
    for line in lines[projector.seq :]:
        record = parse_entry(line)
        if fault := _fault(projector, record, lines):
            raise Tampered(f"entry {projector.seq + 1}: {fault}")
        projector.apply(record)
    return projector.take()


def _fault(projector: Projector, record: Record, lines: Sequence[bytes]) -> str | None:
    entry, place = record.entry, projector.seq + 1

    def hash_at(seq: int) -> str | None:
        return digest(lines[seq - 1]) if 0 < seq < place else None

    if faults := link_faults(entry, place, projector.hash, projector.time, hash_at):
        return faults[0]
    if not signatures_hold(signed_request(lines[place - 1]), entry.request):
        return "the signature does not match the request"
    require_known_rules(Position(place, record.hash, entry.time, VERSION, entry.event.raises))
    return rule_fault(projector.state, record)
