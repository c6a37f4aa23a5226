"""The marks by which a store knows its blobs.

Each copy in a place has a name that is never used again, so a late deletion cannot hit the same bytes sent anew.
From before its first byte until after its deletion, a mark names it: as an upload, as held, or in the outbox.
"""

import msgspec

PLACES = ("settings", "places")
UNSCRUBBED = ("settings", "unscrubbed")
LAST_ERASURE = ("settings", "last erasure")
HELD, UPLOADS, OUTBOX = "held", "uploads", "outbox"


class Origin(msgspec.Struct, frozen=True):
    """The ledger's folder that made a part, and the mount point that the part was made under.

    A folder that was renamed keeps its inode, and one that was restored its path. A copy keeps neither.
    """

    folder: str | None = None
    inode: int | None = None
    mount: str | None = None


class Places(msgspec.Struct, frozen=True):
    """The address of each part that this store has had. A part is a random name, so that stores can share a place.

    New blobs go to `current`, and those in `leaving` still hold some. What is in the `abandoned` ones counts as lost,
    until a move finds them again. `former` addresses have no part any more.
    """

    current: str
    addresses: dict[str, str]
    leaving: tuple[str, ...] = ()
    former: tuple[str, ...] = ()
    moving: bool = False
    abandoned: tuple[str, ...] = ()
    origins: dict[str, Origin] = {}

    @property
    def in_use(self) -> tuple[str, ...]:
        return self.current, *self.leaving


def part_of(name: str) -> str:
    return name.partition("/")[0]


def encode(places: Places | None) -> bytes | None:
    return msgspec.json.encode(places) if places else None


def decode(mark: bytes | None) -> Places | None:
    return msgspec.json.decode(mark, type=Places) if mark else None
