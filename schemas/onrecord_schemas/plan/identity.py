"""Identities as people type them: on a command line, in a form or in a query."""

from collections.abc import Iterable, Mapping

from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import CHALLENGER, Identity

SHORTEST_HEX_ID = 7


def parse_assignments(items: Iterable[str]) -> dict[str, str]:
    """Reads `KEY=VALUE` items."""
    pairs: dict[str, str] = {}
    for item in items:
        key, _, value = item.partition("=")
        if not key or not value or key in pairs:
            raise Refused(f"{item[:200]!r}: give KEY=VALUE, with a value, and each key once")
        pairs[key] = value
    return pairs


def normalized(value: str) -> str:
    """The spelling by which identity values are compared: trimmed, and in lower case if it could be a commit's id."""
    value = value.strip()
    return value.lower() if is_hex_id(value) else value


def is_hex_id(value: str) -> bool:
    return len(value) >= SHORTEST_HEX_ID and not value.strip("0123456789abcdefABCDEF")


def begins(short: str, long: str) -> bool:
    """Whether one normalized value is an abbreviation of the other, a whole SHA-1 or SHA-256."""
    return (
        is_hex_id(short)
        and is_hex_id(long)
        and len(long) in (40, 64)
        and len(short) < len(long)
        and long.startswith(short)
    )


def is_same_value(first: str, second: str) -> bool:
    first, second = normalized(first), normalized(second)
    return first == second or begins(first, second) or begins(second, first)


def group_by_arm(values: Mapping[str, str]) -> dict[str, Identity]:
    """Reads values whose keys are `ARM.KEY`."""
    identities: dict[str, Identity] = {}
    for path, value in values.items():
        arm, _, key = path.partition(".")
        identities.setdefault(arm, {})[key] = value
    return identities


def with_challenger(identities: Mapping[str, Identity], challenger: Identity) -> dict[str, Identity]:
    """An identity that names no arm is the challenger's."""
    return {**identities, CHALLENGER: {**identities.get(CHALLENGER, {}), **challenger}}
