"""The most that a file may hold. docs/inputs.md lists these."""

from onrecord_schemas.errors import Refused

MIB = 2**20

MAX_FILE_BYTES = 8192 * MIB
MAX_HELD_BYTES = 512 * MIB
MAX_RECORD_BYTES = 128 * MIB
MAX_ROWS = 20_000_000
MAX_COLUMNS = 10_000
MAX_VALUES = 200_000_000
MAX_ARMS_IN_FILE = 10_000
MAX_CELLS = 10_000_000
MAX_NESTING = 32
MAX_FILES = 1000
MAX_FILTERS = 100
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 128 * MIB


def at_most(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise Refused(f"it has more than {limit:,} {what}, which is the limit")


def within(limit: int, size: int, what: str = "it") -> None:
    if size > limit:
        raise Refused(f"{what} is larger than {limit // MIB:,} MiB, which is the limit")


def check_expansion(packed: int, unpacked: int) -> None:
    within(min(MAX_FILE_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed)), unpacked, "decompressed, it")
