"""What an amendment changes, field by field, and whether each change makes passing easier."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import msgspec

from onrecord_ledger.log.hashing import stated
from onrecord_ledger.rules.rule_definition import NOT_THE_RULE
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import Change

Path = tuple[str, ...]

# For each ordered field: the sign of a change that loosens it, and what its absence amounts to.
_ORDERED: dict[str, tuple[int, Any]] = {
    "at_least": (-1, float("-inf")),
    "at_most": (1, float("inf")),
    "ceiling": (1, float("-inf")),
    "alpha": (1, 0),
    "srm_alpha": (-1, 0),
    "max_missing": (1, 0),
    "n_min": (-1, 0),
    "horizon": (-1, 0),
    "expires": (1, date.max),
}
_LOOSER_VALUE = {"read": "observed", "preexisting": False, "kind": "confirmatory", "consequence": "proceed"}


def changes_between(before: Plan, after: Plan) -> tuple[Change, ...]:
    judged = before.judged_metrics | after.judged_metrics
    return tuple(
        Change(".".join(path), _plain(old), _plain(new), _easier(path, old, new, judged))
        for path, old, new in _differences((), before, after)
    )


def makes_easier(changes: tuple[Change, ...]) -> bool | None:
    directions = {change.easier for change in changes}
    return True if True in directions else None if None in directions else False


def _plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(stated(value)))


def _differences(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(old, msgspec.Struct) and isinstance(new, msgspec.Struct):
        old, new = msgspec.structs.asdict(old), msgspec.structs.asdict(new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences((*path, key), old.get(key), new.get(key))
    elif old != new:
        yield path, old, new


def _easier(path: Path, old: Any, new: Any, judged: set[str]) -> bool | None:
    match path:
        case ("guardrails" | "tolerances", _):
            return new is None
        case ("metrics", name, *_) if name not in judged or len(path) == 2:
            return False
        case ("second_signer",) | ("segment_owners", _):
            return old is not None
        case ("requires" | "expires_on",):
            return bool(set(old) - set(new))
        case ("dispositions",):
            return bool(old) and (not new or bool(set(new) - set(old)))
        case ("weights" | "arms", _) | ("arms", _, "identity" | "columns", _):
            return None
        case (first, *_) if first in NOT_THE_RULE and first != "expires":
            return False
        case (*_, field) if field in _ORDERED:
            sign, absent = _ORDERED[field]
            rose = (absent if new is None else new) > (absent if old is None else old)
            return bool(rose == (sign > 0))
        case (*_, field) if field in _LOOSER_VALUE:
            return bool(new == _LOOSER_VALUE[field])
    return None
