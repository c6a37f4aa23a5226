"""How numbers, bars and outcomes are worded, the same in every format."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from onrecord.render.report import Block, Code, Formula, Paragraph, Span, Tag, Tone, joined
from onrecord_schemas.bars import JudgedBy, rounding_scale, side
from onrecord_schemas.base import Disposition
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound, Plan, Primary, Tolerance
from onrecord_schemas.record.commands import Finding
from onrecord_schemas.views import OPEN, SHUT, UNDECIDED, Ruling
from onrecord_schemas.words import number, shortened

CASES_LISTED = 20
LONGEST_ID = 60
FIGURES = ("Baseline", "Challenger", "Estimate", "Interval", "Cases")
GATE_WORDS = {OPEN: "OPEN", SHUT: "SHUT", UNDECIDED: "UNDECIDED"}

ACTIONS: dict[Disposition, str] = {
    "adopt-challenger": "Adopt the challenger",
    "retain-baseline": "Keep the baseline",
    "reject-challenger": "Reject the challenger",
    "reduce-scope": "Reduce the scope",
    "revise": "Revise the challenger",
    "go": "Go ahead",
    "re-scope": "Narrow the experiment",
    "drop": "Drop the experiment",
    "acquire-evidence": "Get more evidence",
    "rerun": "Repair the results and run again",
}

_NAMING: dict[Disposition, str] = {
    "adopt-challenger": "Adopt {challenger}",
    "retain-baseline": "Keep {baseline}",
    "reject-challenger": "Reject {challenger}",
    "reduce-scope": "Reduce the scope of {challenger}",
    "revise": "Revise {challenger}",
    "acquire-evidence": "Get more evidence on {challenger}",
}

_WORDS: dict[Tone, str] = {
    "good": "CONFIRMED GO adopt-challenger go met held within passed hit OPEN GO-band",
    "bad": "REFUTED DROP INVALID retain-baseline reject-challenger reduce-scope revise drop "
    "missed breached exceeded failed miss easier harmed SHUT DROP-band",
    "open": "INCONCLUSIVE RE-SCOPE re-scope acquire-evidence rerun unresolved under-ceiling UNDECIDED RE-SCOPE-band",
}
_TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}

# From the usual four significant digits to the seventeen that tell any two floats apart.
_DIGITS = range(4, 18)


def tag(word: str) -> Tag:
    """An outcome, a disposition or a status, in its tone."""
    return Tag(word, _TONES.get(word, "plain"))


def action(disposition: Disposition, challenger: str, baseline: str) -> str:
    return (ACTIONS | _NAMING)[disposition].format(challenger=challenger, baseline=baseline)


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def gate_line(ruling: Ruling) -> str:
    disposition = f" ({ruling.disposition})" if ruling.disposition else ""
    return f"{GATE_WORDS[ruling.exit_status]}{disposition} for {ruling.candidate}. {ruling.reason}"


def exact(value: float) -> str:
    """A number from the plan, whose author chose every digit."""
    return repr(value + 0.0).removesuffix(".0")


def subject(plan: Plan, rule: Bound | Tolerance) -> str:
    """What a rule reads, such as "recall in long-tail, difference"."""
    if isinstance(rule, Tolerance):
        return f"{rule.metric}, each arm"
    metric = f"weighted {rule.metric}" if plan.weights_of(rule) else rule.metric
    comparison = "median ratio" if rule.across == "segment-median" else rule.compare
    return f"{metric}{f' in {rule.segment}' if rule.segment else ''}, {comparison}"


def bar(rule: Bound | Tolerance, judged_by: JudgedBy = "interval") -> Formula:
    if isinstance(rule, Tolerance):
        return Formula(f"<= {exact(rule.at_most)}")
    limits = ((">=", rule.at_least), ("<=", rule.at_most))
    text = " and ".join(f"{sign} {exact(value)}" for sign, value in limits if value is not None)
    if isinstance(rule, Primary) and rule.drop_at is not None:
        return Formula(f"GO {text}, DROP {'<=' if rule.direction > 0 else '>='} {exact(rule.drop_at)}")
    return Formula(text + {"observed": " as observed", "zero-tolerance": ", zero tolerance"}.get(judged_by, ""))


def _sides(value: float, bars: Sequence[float], scale: float = 0.0) -> list[int]:
    return [side(value, bar, scale) for bar in bars]


def _rounded(value: float, digits: int) -> float:
    return float(number(value, digits=digits).replace(",", ""))


def beside(value: float | None, bars: Sequence[float], scale: float = 0.0, *, signed: bool = False) -> str:
    """A number, with more digits where rounding would move it on to a bar, off one or across one."""
    if value is None:
        return number(None)
    # A value that the rule takes to be on a bar is shown on it, whatever its last bits hold.
    value = next((bar for bar in bars if side(value, bar, scale) == 0), value)
    truth = _sides(value, bars)
    digits = next((n for n in _DIGITS if _sides(_rounded(value, n), bars) == truth), _DIGITS[-1])
    return number(value, signed=signed, digits=digits)


def interval(low: float | None, high: float | None, bars: Sequence[float] = (), scale: float = 0.0) -> str:
    if low is None and high is None:
        return "no interval"
    lower, upper = beside(low, bars, scale), beside(high, bars, scale)
    if low is None or high is None:
        return f"at least {lower}" if high is None else f"at most {upper}"
    return "as counted" if low == high else f"[{lower}, {upper}]"


def estimated(result: Reading | Finding, *, signed: bool = False) -> str:
    """An estimate with its interval, or nothing if there is none."""
    if result.estimate is None:
        return ""
    return f"{number(result.estimate, signed=signed)} {interval(result.low, result.high)}"


def _arms(reading: Reading, bound: Bound) -> tuple[str, str]:
    """Each arm's value, with the digits that a reader needs who compares the two and holds that against the bars."""
    old, new, bars = reading.baseline, reading.challenger, bound.bars
    if bound.compare == "challenger":
        return beside(old, bars), beside(new, bars)
    if old is None or new is None or (bound.compare == "ratio" and old == 0):
        return number(old), number(new)

    def sides(old: float, new: float) -> list[int]:
        return _sides(new / old if bound.compare == "ratio" else new - old, bars, rounding_scale(bound, reading))

    digits = next((n for n in _DIGITS if sides(_rounded(old, n), _rounded(new, n)) == sides(old, new)), _DIGITS[-1])
    return number(old, digits=digits), number(new, digits=digits)


def figures(reading: Reading, bound: Bound, judged_by: JudgedBy = "interval") -> tuple[str, ...]:
    """The cells under FIGURES. None of them is rounded so far that it contradicts the bound's status."""
    bars, scale = bound.bars, rounding_scale(bound, reading)
    estimate = beside(reading.estimate, bars, scale, signed=bound.compare == "difference")
    if judged_by == "interval" or reading.estimate is None:
        spread = interval(reading.low, reading.high, bars, scale)
    else:
        spread = "as observed" if judged_by == "observed" else "as counted"
    return *_arms(reading, bound), estimate, spread, f"{reading.n:,}"


def case_list(cases: Sequence[str], total: int, limit: int = CASES_LISTED) -> tuple[Span, ...]:
    if total and not limit:
        return ("ids withheld",)
    shown = [Code(shortened(case, LONGEST_ID)) for case in cases[:limit]]
    return joined(shown) + ((f" and {total - len(shown):,} more",) if total > len(shown) else ())


def remainder(total: int, shown: int, where: str) -> Iterator[Block]:
    if total > shown:
        yield Paragraph(f"{total - shown:,} more are in {where}.", aside=True)
