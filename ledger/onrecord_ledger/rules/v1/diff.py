"""What an amendment changes, as rules 1 state it."""

from typing import Any

from onrecord_ledger.rules.amendments import ORDERED, Path, differences, plain
from onrecord_ledger.rules.rule_definition import NOT_THE_RULE
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import Change

_LOOSER_VALUE = {"read": "observed", "preexisting": False, "kind": "confirmatory", "consequence": "proceed"}


def changes_between(before: Plan, after: Plan, keeps_cases: bool) -> tuple[Change, ...]:
    judged = before.judged_metrics | after.judged_metrics
    return tuple(
        Change(".".join(path), plain(old), plain(new), _easier(path, old, new, judged))
        for path, old, new in differences((), before, after)
    )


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
        case (*_, field) if field in ORDERED:
            sign, absent = ORDERED[field]
            rose = (absent if new is None else new) > (absent if old is None else old)
            return bool(rose == (sign > 0))
        case (*_, field) if field in _LOOSER_VALUE:
            return bool(new == _LOOSER_VALUE[field])
    return None
