"""How far the projections have followed the chain, and whether they can be trusted to answer."""

from datetime import datetime

import msgspec

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections.documents import VERSION
from onrecord_ledger.stores import POSITION, LedgerReader
from onrecord_ledger.stores.unfinished import Mark, parse_mark, require_finished
from onrecord_schemas.errors import Tampered, Unreachable, UpgradeDue
from onrecord_schemas.record.versions import Versions, latest


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """The newest entry that the projections reflect.

    `versions` are those that the chain names there, kept here so that a look at the head needs no further read.
    """

    seq: int
    hash: str
    time: datetime | None
    version: int
    versions: Versions | None = None


def parse_position(data: bytes | None) -> Position | None:
    """None for a mark too."""
    try:
        return msgspec.json.decode(data or b"null", type=Position)
    except ValueError:
        return None


def require_known_shape(position: Position | Mark | None) -> None:
    if position and position.version > VERSION:
        raise Unreachable("a newer release has opened this ledger; upgrade onrecord")


def require_known_rules(position: Position | None) -> None:
    if position and position.versions and position.versions.is_newer_than(latest()):
        raise Unreachable(f"the ledger follows {position.versions}, which this release does not know; upgrade onrecord")


def require_entry(position: Position | Mark, line: bytes | None) -> None:
    """`line` is what the chain now holds at this position."""
    if line is None:
        raise Tampered(f"the newest entries, up to entry {position.seq}, are lost; `onrecord verify` shows the damage")
    if digest(line) != position.hash:
        raise Tampered(f"entry {position.seq} was changed or removed; `onrecord verify` shows the damage")


def position_of(reader: LedgerReader) -> Position | None:
    """Where the ledger stands, or None when it is empty. Raises when its projections and its chain disagree."""
    # Read in this order, a concurrent append can only put the projections ahead of `last`.
    last = reader.last()
    [data] = reader.documents([POSITION])
    if last is None and data is None:
        return None
    position = parse_position(data)
    require_known_shape(parse_mark(data) or position)
    require_finished(data)
    if position is None or (last and position.seq < last[0]):
        raise Unreachable(
            "the ledger's projections are behind its chain; run `onrecord verify`, "
            "and if it finds the chain sound, `onrecord rebuild`"
        )
    line = last[1] if last and last[0] == position.seq else reader.lines_at([position.seq])[0]
    require_entry(position, line)
    if position.version < VERSION:
        raise UpgradeDue(
            "an earlier release made this ledger's projections, by serving it or by its `onrecord rebuild`; "
            "start the service again, from this release"
        )
    return position
