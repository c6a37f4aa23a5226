"""The opening of a memo: what stands, what improved, what failed, and where the evidence ends."""

from collections.abc import Iterator

import msgspec

from onrecord.render.context import ReportContext, VerdictContext
from onrecord.render.parts import findings
from onrecord.render.report import Block, Code, Facts, Hyperlink, Paragraph, Tag, Text, joined, with_code
from onrecord.render.units import unit_of
from onrecord.render.wording import GATE_WORDS, action, moment, tag
from onrecord_schemas import bars
from onrecord_schemas.base import Disposition, Outcome
from onrecord_schemas.plan import BASELINE, TIE
from onrecord_schemas.views import Basis, PlanView, Ruling, Verdict
from onrecord_schemas.words import called, count, several, shortened

FAILURES_STATED = 3

_NOTHING_STANDS: dict[Basis, str] = {
    "withdrawn": "No decision: the plan was withdrawn",
    "expired": "No decision: the evidence has expired",
    "affected": "No decision: the evidence rests on a mistake",
    "pending": "No decision: a run waits for its verdict",
    "untested": "No verdict yet",
}
_DECIDED_BY: dict[Basis, str] = {"override": ", by override", "online": ", by the linked online test"}
_OUTCOMES: dict[Outcome, str] = {
    "CONFIRMED": "the results met the rule",
    "REFUTED": "the results failed the rule",
    "INCONCLUSIVE": "the results did not settle it",
    "INVALID": "the run had a fault, so its scores were not read",
    "RANKED": "the systems were only put in order",
    "GO": "the results were good enough to go ahead",
    "RE-SCOPE": "the results lay between going ahead and dropping it",
    "DROP": "the results were too poor to go ahead",
}


def headline(context: ReportContext) -> Tag:
    """Says what stands, so that a win which does not bind, or no longer counts, never reads as a release."""
    verdict, stands, override = context.verdict, context.stands, context.override
    if context.blind:
        return Tag("For review: the conclusion is withheld")
    if stands.disposition:
        why = _DECIDED_BY.get(stands.basis, "")
        if verdict and stands.basis == "verdict" and stands.seq != verdict.seq:
            why = ", by another verdict than this one"
        elif verdict and override and override.verdict != verdict.hash:
            why = ", by an override of another verdict"
        return Tag(_action(context, stands, stands.disposition) + why, tag(stands.disposition).tone)
    if stands.basis in _NOTHING_STANDS or verdict is None:
        return Tag(_NOTHING_STANDS.get(stands.basis, "No decision"))
    if verdict.outcome == "INVALID":
        return Tag("No decision: the run is invalid", "bad")
    if verdict.outcome == "RANKED":
        return Tag("No decision: screening only ranks")
    if verdict.not_binding == "needs-labels":
        return Tag("No decision: the judge's scores need labels", "open")
    if _amended_since(context, verdict):
        return Tag("No decision: the rule was amended after this run", "open")
    return Tag("No decision: this verdict does not count", "open")


def _amended_since(context: ReportContext, verdict: Verdict) -> bool:
    return context.amendment is not None and context.amendment.seq > verdict.run


def _action(context: ReportContext, stands: Ruling, disposition: Disposition) -> str:
    shown = context.of_verdict
    baseline = shown.called(BASELINE) if shown else called(BASELINE)
    return action(disposition, called(stands.candidate), baseline)


def opening(context: ReportContext) -> Iterator[Block]:
    verdict, stands, shown = context.verdict, context.stands, context.of_verdict
    yield from (Paragraph(loss) for loss in context.dossier.lost if not (verdict and loss[1:] in verdict.reason))
    if context.blind:
        task = "Read the figures against the rule. The first step of the rule that applies gives the disposition."
        cause = "Its packet is lost" if verdict and verdict.lost else "Its evidence was erased"
        lack = f"{cause}, so the figures are incomplete." if verdict else "There are no results yet."
        yield Paragraph(task if verdict and not context.is_partial else lack)
    elif shown is None:
        yield Paragraph(stands.reason)
        overdue = (
            f"It was due on {context.plan.due}, and is unreported." if context.dossier.stage == "unreported" else ""
        )
        yield Facts({"Hypothesis": context.plan.hypothesis, "Overdue": overdue, "Next": next_action(context)})
    else:
        earlier = "This run was judged by the rule as it stood before it was amended. "
        yield Paragraph((earlier if _amended_since(context, shown.verdict) else "") + findings.gist(shown))
        yield Facts(
            {
                "What improved": None if context.is_partial else " ".join(_improved(shown)),
                "What failed": None if context.is_partial else _failed(context, shown),
                "Other challengers": joined(_rivals(context, shown), " "),
                "Computed": _computed(context, shown.verdict),
                "Does it count": shown.verdict.binding_reason,
                "Amendment": _amended(context.amendment) if context.amendment else None,
                "What stands": _standing(context, shown.verdict),
                "It cannot support": " ".join(_limits(context, shown)),
                # The advice may begin with what stands, which has just been said.
                "Next": with_code(context.next_step.removeprefix(f"{stands.reason} ")),
            }
        )


def _computed(context: ReportContext, verdict: Verdict) -> Text:
    # A win that does not stand is not given the look of one that does.
    outcome = tag(verdict.outcome)
    outcome = Tag(outcome.text) if outcome.tone == "good" and context.stands.seq != verdict.seq else outcome
    return outcome, f": {_OUTCOMES[verdict.outcome]}. For that, the rule gave ", Code(verdict.disposition), "."


def _value(value: object) -> str:
    return "nothing" if value is None else shortened(msgspec.json.encode(value).decode(), 40)


def _amended(view: PlanView) -> str:
    effect = {True: "makes it easier", False: "makes it no easier", None: "may make it easier"}[view.easier]
    fields = several([f"{one.path} from {_value(one.before)} to {_value(one.after)}" for one in view.changes])
    when = f"At entry {view.seq}, {moment(view.time)}"
    return f"{when}, {view.by} amended {fields}, which {effect} to pass: “{view.reason}”"


def _gate(context: ReportContext, stands: Ruling) -> str:
    if context.current.kind != "confirmatory":
        return f"The plan is {context.current.kind}, so it opens no gate for a release."
    return f"The gate is {GATE_WORDS[stands.exit_status].lower()} for {called(stands.candidate)}."


def _standing(context: ReportContext, verdict: Verdict) -> str:
    stands, override = context.stands, context.override
    is_told = stands.basis == "unbound" or (stands.basis == "verdict" and stands.seq == verdict.seq)
    written = f" Reason ({override.ground.replace('-', ' ')}): “{override.reason}”" if override else ""
    return _gate(context, stands) + ("" if is_told else f" {stands.reason}{written}")


def _rivals(context: ReportContext, shown: VerdictContext) -> Iterator[Text]:
    """What became of each of the run's other challengers, which an override or a later run may have changed."""
    for arm, stands in context.rivals.items():
        outcome = shown.challengers[arm].outcome
        if rank := next((one for one in shown.verdict.ranking if one.arm == arm), None):
            place = "is behind the leader" if rank.separated else "is too close to the leader to rule out"
            yield f"In the ranking, {shown.called(arm)} {place if rank.gap else 'leads'}."
            continue
        is_told = stands.basis == "unbound" or stands.seq == shown.verdict.seq
        now = _gate(context, stands) if context.current.kind == "confirmatory" else ""
        said = f"{_OUTCOMES[outcome]}.", now, "" if is_told else stands.reason
        name, page = shown.called(arm), f"{context.address}?verdict={shown.verdict.seq}&arm={arm}"
        yield "For ", Hyperlink(name, page) if context.address else name, ", ", " ".join(filter(None, said))


def _improved(context: VerdictContext) -> Iterator[str]:
    verdict = context.verdict
    bound, primary = context.plan.primary, verdict.primary
    if primary is None:
        yield "Not known: an invalid run withholds the comparison."
        return
    old, new = primary.baseline, primary.challenger
    if not bound.direction:
        yield "The plan asks for equivalence, and not for a gain."
    elif context.plan.design == "preference" and new is not None:
        shown = primary.low is not None and primary.low > TIE
        doubt = "" if shown else ", though this may be chance"
        yield (
            f"{context.called(verdict.arm)} was preferred more often than not{doubt}."
            if new > TIE
            else "No gain in preference."
        )
    elif any(judge.lacks_labels for judge in verdict.judges.values()) and new is None:
        yield "Not known until cases are labelled."
    elif old is None or new is None:
        yield f"Not known: {bound.metric} is undefined in an arm."
    elif bars.side(new, old) * bound.direction <= 0:
        met = bars.status(bound, primary) == "held"
        yield f"{bound.metric} met its bar, with no gain measured." if met else f"No gain in {bound.metric}."
    else:
        unsure = bound.compare != "challenger" and bars.against_zero(primary, bound.compare) * bound.direction <= 0
        where = f" in {bound.segment}" if bound.segment else ""
        doubt = ", though this may be chance" if unsure else ""
        before, after, *_ = unit_of(bound, context.rates).figures(primary, bound)
        weighted = "weighted " if context.plan.weights_of(bound) else ""
        yield f"{weighted}{bound.metric}{where}, from {before} to {after}{doubt}."
    if held := sum(reading.status == "held" for reading in verdict.guardrails.values()):
        yield f"{held} of {count(len(verdict.guardrails), 'guardrail')} held."


def _failed(context: ReportContext, shown: VerdictContext) -> str:
    verdict = shown.verdict
    own = [*findings.faults(shown), *findings.failures(shown, verdict.arm), *findings.other_findings(shown)]
    # Each rival's gravest failure is stated, however many the best challenger has.
    rivals = [list(findings.failures(shown, arm)) for arm in verdict.rivals]
    stated = own[:FAILURES_STATED] + [failures[0] for failures in rivals if failures]
    if unstated := len(own) + sum(map(len, rivals)) - len(stated):
        stated.append(f"The full memo lists {unstated:,} more under Negative evidence.")
    if context.stands.basis == "breach" and context.stands.seq != verdict.seq:
        stated.append(f"A zero-tolerance guardrail was breached, as entry {context.stands.seq} records.")
    if context.stands.basis == "online" and not context.stands.open:
        stated.append(f"The change was turned down in the linked online test, as entry {context.stands.seq} records.")
    if not stated and verdict.not_binding == "needs-labels":
        return "Not known until cases are labelled."
    return " ".join(stated) or "Nothing that the rule measures in these results."


def _limits(context: ReportContext, shown: VerdictContext) -> Iterator[str]:
    verdict = shown.verdict
    plan, primary = context.plan, verdict.primary
    if primary is None or not primary.n:
        yield "Any comparison of the arms."
        return
    if plan.kind != "confirmatory":
        yield f"A release: the plan is {plan.kind}."
    units = count(primary.n, "unit" if plan.design == "randomized" else "case")
    arms = f"{shown.called(verdict.arm)} against {shown.called(BASELINE)}"
    yield f"A claim beyond {arms}, or beyond the {units} that it read and those like them."
    if plan.primary.compare != "challenger" and bars.status(plan.primary, primary) == "unresolved":
        yield "A claim that the two are equal."
    if any(item.kind == "novelty" for item in verdict.negative_evidence):
        yield "A claim that the effect lasts: it fades with exposure, and may be novelty."
    if verdict.bundle:
        yield f"Credit to any one of {', '.join(verdict.bundle)}."
    if plan.prohibited_inferences:
        yield f"The plan also rules out {count(len(plan.prohibited_inferences), 'inference')}, listed in the full memo."


def next_action(context: ReportContext) -> Text:
    return with_code(context.next_step)
