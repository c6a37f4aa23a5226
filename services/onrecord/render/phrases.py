"""The words, tags and figures that several parts of a memo, and the pages, share."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from onrecord.render import wording
from onrecord.render.blocks import Block, Code, Paragraph, Span, Tag, Tone, joined
from onrecord_schemas.base import Disposition
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound, Guardrail, Plan, Primary

CASES_LISTED = 20
LONGEST_ID = 120
FIGURES = ("Baseline", "Challenger", "Estimate", "Interval", "Cases")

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

_WORDS: dict[Tone, str] = {
    "good": "CONFIRMED GO adopt-challenger go held within passed hit OPEN",
    "bad": "REFUTED DROP INVALID retain-baseline reject-challenger reduce-scope revise drop "
    "breached exceeded failed miss easier SHUT",
    "open": "INCONCLUSIVE RE-SCOPE re-scope acquire-evidence rerun unresolved under-ceiling UNDECIDED",
}
_TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}


def tag(word: str) -> Tag:
    """An outcome, a disposition or a status, in its tone."""
    return Tag(word, _TONES.get(word, "plain"))


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def bars_of(bound: Bound) -> list[float]:
    drop = bound.drop_at if isinstance(bound, Primary) else None
    return sorted({bar for bar in (bound.at_least, bound.at_most, drop) if bar is not None})


def bar(bound: Bound) -> str:
    return wording.bar(bound).replace(">=", "≥").replace("<=", "≤")


def by_count(plan: Plan, bound: Bound) -> bool:
    """Whether it is a guardrail on a total."""
    return isinstance(bound, Guardrail) and plan.metrics[bound.metric].summary == "sum" and bound.across == "pooled"


def by_interval(plan: Plan, bound: Bound) -> bool:
    return not (isinstance(bound, Guardrail) and (bound.read == "observed" or by_count(plan, bound)))


def beside(value: float | None, bars: Sequence[float], *, signed: bool = False) -> str:
    """A number, with more digits where rounding would move it on to a bar or across one."""
    text = wording.number(value, signed=signed)
    if value is None:
        return text
    rounded = float(text.replace(",", ""))
    faithful = all((rounded > bar, rounded < bar) == (value > bar, value < bar) for bar in bars)
    return text if faithful else f"{value:{'+' * signed}.12g}"


def figures(reading: Reading, bound: Bound | None = None) -> tuple[str, ...]:
    """The cells under FIGURES."""
    bars, low, high = bars_of(bound) if bound else [], reading.low, reading.high
    interval = wording.interval(low, high)
    if low != high and any(beside(end, bars) != wording.number(end) for end in (low, high)):
        interval = f"[{'-inf' if low is None else beside(low, bars)}, {'inf' if high is None else beside(high, bars)}]"
    estimate = beside(reading.estimate, bars, signed=bound is None or bound.compare == "difference")
    return wording.number(reading.baseline), wording.number(reading.challenger), estimate, interval, f"{reading.n:,}"


def case_list(cases: Sequence[str], total: int, limit: int = CASES_LISTED) -> tuple[Span, ...]:
    shown = [Code(case if len(case) <= LONGEST_ID else f"{case[:LONGEST_ID]}…") for case in cases[:limit]]
    return joined(shown) + ((f" and {total - len(shown):,} more",) if total > len(shown) else ())


def remainder(total: int, shown: int, where: str) -> Iterator[Block]:
    if total > shown:
        yield Paragraph(f"{total - shown:,} more are in {where}.", aside=True)
