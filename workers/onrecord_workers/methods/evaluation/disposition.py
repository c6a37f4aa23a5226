"""The disposition table: the first row that applies decides, and says why in one sentence."""

from typing import NamedTuple

from msgspec.structs import replace

from onrecord_schemas import bars
from onrecord_schemas.base import Disposition, Outcome
from onrecord_schemas.packet import ChallengerResult, GuardrailReading, PrimaryReading, ToleranceReading
from onrecord_schemas.plan import Bound, Plan
from onrecord_schemas.words import claim, count, number, several

Decision = tuple[Outcome, Disposition, str]

_BEST_FIRST: tuple[Outcome, ...] = ("CONFIRMED", "GO", "RANKED", "RE-SCOPE", "INCONCLUSIVE", "DROP", "REFUTED")
_MILDEST_FIRST: tuple[Disposition, ...] = ("reduce-scope", "revise", "reject-challenger")


class Readings(NamedTuple):
    primary: PrimaryReading
    guardrails: dict[str, GuardrailReading]
    tolerances: dict[str, ToleranceReading]


def decide(plan: Plan, readings: Readings, interim: bool) -> Decision:
    outcome, disposition, reason = _row(plan, readings)
    if plan.kind == "screening":
        if any(reading.status == "breached" for reading in readings.guardrails.values()):
            return "RANKED", disposition, f"{reason}; screening only ranks"
        return "RANKED", "acquire-evidence", f"{_result(plan, readings.primary)}; screening only ranks"
    if outcome == "INCONCLUSIVE" and disposition == "acquire-evidence":
        if interim:
            reason += "; carry on to the next look"
        elif plan.kind == "diagnostic" and plan.primary.on_inconclusive == "acquire-evidence":
            disposition = "re-scope"
        else:
            disposition = plan.primary.on_inconclusive
    return outcome, disposition, reason


def _row(plan: Plan, readings: Readings) -> Decision:
    primary, guardrails, tolerances = readings
    result = _result(plan, primary)
    if breached := [name for name, reading in guardrails.items() if reading.status == "breached"]:
        consequence = max((plan.guardrails[name].on_breach for name in breached), key=_MILDEST_FIRST.index)
        improved = bars.status(plan.primary, primary, observed=True) == "held"
        breaches = several([breach(name, guardrails[name]) for name in breached], " and ")
        return "REFUTED", consequence, f"{result}, {'but' if improved else 'and'} {breaches}"
    if exceeded := [name for name, reading in tolerances.items() if reading.status == "exceeded"]:
        stop: Disposition = "re-scope" if plan.kind == "diagnostic" else "retain-baseline"
        return "INCONCLUSIVE", stop, f"tolerance {several(exceeded)} was exceeded, so the plan aborts the experiment"
    if primary.estimate is None:
        return "INCONCLUSIVE", "acquire-evidence", result
    if primary.n < plan.n_min:
        return "INCONCLUSIVE", "acquire-evidence", f"{result}, but the plan needs at least {count(plan.n_min, 'case')}"
    outcome, disposition, finding = _bands(plan, primary) if plan.kind == "diagnostic" else _bar(plan, primary)
    open_limits = [f"guardrail {name}" for name, reading in guardrails.items() if reading.status == "unresolved"]
    open_limits += [f"tolerance {name}" for name, reading in tolerances.items() if reading.status == "unresolved"]
    if outcome in ("CONFIRMED", "GO") and open_limits:
        verb = "is" if len(open_limits) == 1 else "are"
        return "INCONCLUSIVE", "acquire-evidence", f"{result}, {finding}, but {several(open_limits)} {verb} unresolved"
    held = ", with every guardrail held" if outcome in ("CONFIRMED", "GO") and guardrails else ""
    return outcome, disposition, f"{result}, {finding}{held}"


def _bar(plan: Plan, primary: PrimaryReading) -> Decision:
    match bars.status(plan.primary, primary):
        case "held":
            return "CONFIRMED", "adopt-challenger", f"and the interval shows {claim(plan.primary)}"
        case "breached":
            return "REFUTED", "retain-baseline", f"and the interval rules out {claim(plan.primary)}"
    return "INCONCLUSIVE", "acquire-evidence", f"but the evidence neither shows nor rules out {claim(plan.primary)}"


def _bands(plan: Plan, primary: PrimaryReading) -> Decision:
    go = plan.primary
    drop = replace(go, at_least=go.drop_at) if go.direction > 0 else replace(go, at_most=go.drop_at)
    match bars.status(go, primary), bars.status(drop, primary):
        case "held", _:
            return "GO", "go", "and the interval lies in the GO band"
        case _, "breached":
            return "DROP", "drop", "and the interval lies in the DROP band"
        case "breached", "held":
            return "RE-SCOPE", "re-scope", "and the interval lies between the DROP and GO bands"
    return "INCONCLUSIVE", "acquire-evidence", "but the interval does not lie within one band"


def _result(plan: Plan, reading: PrimaryReading) -> str:
    bound, old, new = plan.primary, reading.baseline, reading.challenger
    subject = f"{bound.metric} in segment {bound.segment}" if bound.segment else bound.metric
    cases = count(reading.n, "case")
    if reading.estimate is None or new is None:
        return f"{subject} gives no defined result on {cases}"
    if bound.across == "segment-median":
        return f"{subject} had a median segment ratio of {number(reading.estimate)} on {cases}"
    if bound.compare == "challenger" or old is None:
        return f"{subject} was {number(new)} on {cases}"
    if not (moved := bars.side(new, old)):
        return f"{subject} measured {number(new)} in both arms on {cases}"
    change = f"from {number(old)} to {number(new)}"
    if number(old) == number(new):
        change = f"from {number(old)} by {number(abs(new - old))}"
    return f"{subject} {'rose' if moved > 0 else 'fell'} {change} on {cases}"


def breach(name: str, reading: GuardrailReading) -> str:
    cases = f" by {count(reading.case_count, 'case')}" if reading.zero_tolerance and reading.case_count else ""
    return f"guardrail {name} was breached{cases}"


def merit(bound: Bound, value: float | None) -> float:
    """Greater for a value further on the right side of a bound."""
    if value is None:
        return float("-inf")
    if bound.at_least is None or bound.at_most is None:
        return bound.direction * value
    return -abs(value - (bound.at_least + bound.at_most) / 2)


def best(plan: Plan, contests: dict[str, ChallengerResult]) -> str:
    """The best challenger that can be adopted, or else the least bad. A tie goes to the first."""

    def order(arm: str) -> tuple[int, int, float]:
        contest = contests[arm]
        breached = any(reading.status == "breached" for reading in contest.guardrails.values())
        severity = 1 + _MILDEST_FIRST.index(contest.disposition) if breached else 0
        # Rounding keeps the last bits of a float, which vary by machine, from choosing the arm.
        score = float(f"{merit(plan.primary, contest.primary.estimate if contest.primary else None):.9g}")
        return _BEST_FIRST.index(contest.outcome), severity, -score

    return min(contests, key=order)
