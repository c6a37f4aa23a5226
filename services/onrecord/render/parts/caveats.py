"""A packet's caveats, with their figures in the memo's units and each system by its name."""

import re
from collections.abc import Callable, Iterator

from onrecord.render.context import VerdictContext
from onrecord.render.parts.findings import prose_unit, reason
from onrecord.render.units import Unit
from onrecord_schemas import phrases
from onrecord_schemas.plan import BASELINE
from onrecord_schemas.words import sentence

_FIGURE = r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"
_PERCENT = Unit("%", "%")


def caveats(context: VerdictContext) -> Iterator[str]:
    """A caveat is stored only as a sentence, so each kind is known by its fixed words."""
    for caveat in context.verdict.caveats:
        words = caveat.lower()
        restate = next((how for mark, how in _RESTATED.items() if mark in words), None)
        yield restate(context, caveat) if restate else caveat


def _in_unit(unit: Unit, before: str, after: str, text: str) -> str:
    def converted(found: re.Match[str]) -> str:
        return found[1] + unit.amount(float(found[2].replace(",", "")))

    return re.sub(f"({before})({_FIGURE})(?={after})", converted, text)


def _widened(context: VerdictContext, caveat: str) -> str:
    return _in_unit(_PERCENT, "rate at |rate near ", " ", caveat)


def _by_order(context: VerdictContext, caveat: str) -> str:
    return _in_unit(_PERCENT, r"rate was |\) and ", r" \(", caveat)


def _new_clusters(context: VerdictContext, caveat: str) -> str:
    plan = context.plan
    guarded = (bound for name, bound in plan.guardrails.items() if f"interval of guardrail {name} is " in caveat)
    bound = next(guarded, plan.primary)
    restated = _in_unit(prose_unit(context, bound), " is | to ", r" to |, |\.$", caveat)
    return f"{restated} These are shares of {context.called(BASELINE)}'s." if bound.compare == "ratio" else restated


def _collapse(context: VerdictContext, caveat: str) -> str:
    for role, arm in (("challenger", context.verdict.arm), ("baseline", BASELINE)):
        caveat = caveat.replace(f"{phrases.COLLAPSE} the {role}'s", f"{phrases.COLLAPSE} {context.called(arm)}'s")
    return caveat


def _leader_undecided(context: VerdictContext, caveat: str) -> str:
    own = context.called(context.verdict.arm)
    for arm in context.verdict.rivals:
        if caveat.startswith(sentence(f"{context.plan.arms[arm].name} measured better").removesuffix(".")):
            return (
                f"The rival {context.called(arm)} measured better than {own}, but is undecided. {reason(context, arm)}"
            )
    return caveat


_RESTATED: dict[str, Callable[[VerdictContext, str], str]] = {
    phrases.LEADER_UNDECIDED: _leader_undecided,
    phrases.WIDENED: _widened,
    phrases.BY_ORDER: _by_order,
    phrases.NEW_CLUSTERS: _new_clusters,
    phrases.COLLAPSE: _collapse,
}
