"""The registers: negative results, offline against online, the intervention ladder, predictions and members."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from onrecord.render.parts.addresses import experiment_link
from onrecord.render.report import Block, Code, Facts, Paragraph, Section, Span, Table, Tag, Text, joined
from onrecord.render.units import Unit, unit_of
from onrecord.render.wording import beside, moment, tag
from onrecord_schemas.packet import Reading
from onrecord_schemas.record.commands import Finding
from onrecord_schemas.views import KeyEnding, LinkView, MemberView, NegativeResult, Prediction, Question, RungView, Side
from onrecord_schemas.words import called, several

_AGREEMENT = {True: Tag("they disagree", "bad"), False: Tag("they agree"), None: Tag("not settled", "open")}
_FINDINGS = {"entry": "worth trying", "exit": "exhausted", "inapplicable": "does not apply"}


def _unit(question: Question) -> Unit:
    return unit_of(question.primary, [question.primary.metric] if question.is_rate else [])


def _rule(question: Question) -> tuple[Span, ...]:
    primary = question.primary
    where = f" in {primary.segment}" if primary.segment else ""
    compared = "" if primary.compare == "challenger" else f", {primary.compare}"
    return f"{primary.metric}{where}{compared} ", _unit(question).bar(primary)


def _value(question: Question, value: float, bars: Sequence[float] = ()) -> str:
    """One figure in the primary's unit, never rounded across a bar."""
    unit = _unit(question)
    return unit.marked(beside(unit.value(value), [unit.value(bar) for bar in bars]))


def _result(question: Question, finding: Finding) -> tuple[Span, ...]:
    reading = Reading(estimate=finding.estimate, low=finding.low, high=finding.high)
    _, _, estimate, spread, _ = _unit(question).figures(reading, question.primary)
    return tag(finding.outcome), "" if finding.estimate is None else f" {estimate} {spread.removesuffix(' points')}"


def negatives_table(results: Iterable[NegativeResult]) -> Table:
    rows = [
        (
            (experiment_link(item.experiment, item.seq, item.arm), f" (entry {item.seq}, {item.time:%d %b %Y})"),
            f"{called(item.candidate)} against {called(item.baseline)}",
            _rule(item.question),
            _result(item.question, item.finding),
            item.reason,
            item.standing,
        )
        for item in results
    ]
    header = ("Experiment", "Systems", "Rule", "Result", "Why", "Today")
    return Table("Newest first", header, rows)


def link_sections(links: Iterable[LinkView]) -> list[Section]:
    return [Section(link.change, _link(link)) for link in links]


def _link(link: LinkView) -> Iterator[Facts]:
    agreement = _AGREEMENT[link.disagree], f" ({link.reason[0].lower()}{link.reason[1:-1]})"
    yield Facts({"Offline": _side(link.offline), "Online": _side(link.online), "Agreement": agreement})
    for why in link.explanations:
        gap = None if why.reweighted_gap is None else _value(link.offline.question, why.reweighted_gap)
        yield Facts({"Cause": f"{why.cause} ({why.by}, entry {why.seq})", "Offline, reweighted": gap})
        yield from (Facts({"Action": action}) for action in why.actions)
    if link.disagree and not link.explanations:
        yield Facts({"Unexplained": Code(f"onrecord explain {link.offline.experiment} {link.online.experiment}")})


def _side(side: Side) -> Text:
    parts = (
        experiment_link(side.experiment, side.verdict),
        called(side.candidate),
        _result(side.question, side.finding) if side.finding else "no verdict that counts",
    )
    guardrails = side.finding.guardrails if side.finding else {}
    breached = several([name for name, status in guardrails.items() if status == "breached"])
    void = (". ", Tag("Void", "open"), f" since {side.void}") if side.void else ()
    return *joined(parts), ". Rule: ", *_rule(side.question), breached and f". Breached: {breached}", *void, "."


def ladder_sections(rungs: Iterable[RungView]) -> list[Section]:
    by_gap = groupby(sorted(rungs, key=lambda item: (item.gap, item.rung)), key=lambda item: item.gap)
    return [Section(gap, _ladder(list(findings))) for gap, findings in by_gap]


def _ladder(findings: Sequence[RungView]) -> Iterator[Block]:
    yield Paragraph(findings[0].next_step)
    rows = [
        (
            f"{item.rung} {item.name}",
            _FINDINGS[item.finding],
            f"{item.by}, entry {item.seq}",
            item.evidence,
            joined(map(_side, item.cited), " "),
            item.data,
            item.economics,
        )
        for item in findings
    ]
    header = ("Rung", "Finding", "Logged by", "Reason", "Cites", "Data", "Economics")
    yield Table("Findings by rung", header, rows).without_empty_columns()


def predictions_table(scored: Sequence[Prediction]) -> Table:
    """There must be at least one."""
    rows = [
        (
            (experiment_link(item.experiment, item.seq), f" (entry {item.seq})"),
            called(item.candidate),
            _rule(item.question),
            " to ".join(_value(item.question, end, item.predicted) for end in item.predicted),
            _value(item.question, item.estimate, item.predicted),
            (tag("hit"),)
            if item.hit
            else (tag("miss"), f", {'below' if item.estimate < item.predicted[0] else 'above'}"),
            _value(item.question, item.score),
        )
        for item in scored
    ]
    header = ("Experiment", "System", "Rule", "Predicted", "Observed", "Result", "Score")
    tally = scored[0].tally
    caption = f"{tally.hits:,} of {tally.scored:,} held, over the whole ledger"
    return Table(caption, header, rows, ("Score",), unbroken=("Result",))


def members_tables(keys: Sequence[MemberView]) -> list[Table]:
    header = ("Name", "Kind", "Roles", "Granted")

    def row(key: MemberView, last: str) -> tuple[Text, ...]:
        granted = f"{key.granted.time:%Y-%m-%d} by {key.roles_from}"
        return key.name, key.credential, ", ".join(key.roles), granted, last, Code(key.key)

    usable = [row(key, moment(key.expires) if key.expires else "never") for key in keys if not key.ended]
    ended = [row(key, _ending(key.ended)) for key in keys if key.ended]
    return [
        Table("Can be used", (*header, "Expires", "Public key"), usable, unbroken=("Kind",)),
        Table("Can no longer be used", (*header, "Ended", "Public key"), ended, unbroken=("Kind",)),
    ]


def _ending(ending: KeyEnding) -> str:
    signed = f" by {ending.by} (entry {ending.seq})" if ending.by else ""
    return f"{ending.how} {moment(ending.time)}{signed}{ending.reason and f': {ending.reason}'}"
