"""The ledger as a whole: its id and its newest entry."""

from collections.abc import Callable
from contextlib import suppress

from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.projections.documents import LedgerInfo
from onrecord_ledger.projections.position import parse_position, position_of, require_known_rules
from onrecord_ledger.projections.state import State
from onrecord_ledger.stores import POSITION, LedgerReader
from onrecord_schemas.errors import NotFound, Tampered, Unreachable
from onrecord_schemas.record.commands import Head


def head_of(reader: LedgerReader) -> Head | None:
    """None for an empty ledger. Raises unless the projections are level with the chain, so ask this first."""
    require_known_rules(position := position_of(reader))
    return Head(position.seq, position.hash) if position else None


def ledger_id(reader: LedgerReader) -> str:
    if (info := State(reader.documents).get(LedgerInfo, "")) is None:
        raise NotFound("there is no ledger here yet")
    return info.ledger


def damage_in(look: Callable[[], object]) -> str | None:
    """Why a look at the head fails, if it does. Without its first projection a ledger is not even found."""
    try:
        look()
    except (Tampered, Unreachable, NotFound) as error:
        return str(error)
    return None


def claimed_position(reader: LedgerReader) -> Head | None:
    """The newest entry that the projections have followed, whether or not the chain still holds it."""
    position = parse_position(reader.documents([POSITION])[0])
    return Head(position.seq, position.hash) if position else None


def claimed_ledger_id(reader: LedgerReader) -> str | None:
    """The id in the first entry, for when the projections cannot be relied on."""
    with suppress(Tampered, IndexError):
        return parse_entry(reader.lines(0, 1)[0]).entry.request.ledger
    return None
