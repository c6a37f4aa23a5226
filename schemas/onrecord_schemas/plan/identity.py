"""Identities as people type them: on a command line, in a form or in a query."""

from collections.abc import Iterable, Mapping

from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import CHALLENGER, Identity


def parse_assignments(items: Iterable[str]) -> dict[str, str]:
    """Reads `KEY=VALUE` items."""
    pairs: dict[str, str] = {}
    for item in items:
        key, _, value = item.partition("=")
        if not key or not value or key in pairs:
            raise Refused(f"{item[:200]!r}: give KEY=VALUE, with a value, and each key once")
        pairs[key] = value
    return pairs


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
