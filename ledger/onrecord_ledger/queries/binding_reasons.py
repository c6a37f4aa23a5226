"""Whether a verdict counts, and what it rests on, in words."""

from collections.abc import Iterator

from onrecord_ledger.projections.documents import ChallengerVerdict, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.budget import WHOLE_TRY
from onrecord_ledger.rules.trials import verdict_lapse
from onrecord_schemas.record.events import NotBinding, TrialStep, Try
from onrecord_schemas.views import Basis, Ruling
from onrecord_schemas.words import number, several

WHY_NOT: dict[NotBinding, str] = {
    "invalid": "an invalid run decides nothing, and costs no try",
    "screening": "a screening run only ranks",
    "exploratory": "this run is exploratory",
    "retrospective": "retrospective, since the challenger's results are older than the plan",
    "seen": "these results were on the ledger before this rule or this challenger was",
    "rule-eased": "the rule may have been made easier after this candidate was run on some of these cases",
    "sent-again": "these results were sent before, and have been set aside",
    "look-spent": "these two arms were already compared on these cases",
    "refuted": "this candidate was refuted or aborted earlier, and a further run does not undo that",
    "nothing-new": "the trial already holds all of these results",
    "between-looks": "the results are kept, but the trial has too few new cases for its next look",
    "needs-labels": "the judge's scores are kept, but decide nothing without labels, and so cost no try",
    "awaits-order": "the results are kept, and cost no try; the order of the batches has yet to be drawn",
    "batches-ended": "this run is a batch of a try that has ended for this candidate, or that it never had",
    "pool-full": "the trial already holds as many runs as can be judged together",
    "late": "the trial changed while this run waited for its verdict",
    "cases-shed": "it leaves out cases that an invalid run of these arms held",
}


_LAPSED: dict[Basis, str] = {
    "withdrawn": "the plan was withdrawn",
    "expired": "its evidence has expired",
    "affected": "its evidence was marked as resting on a mistake",
}
_AHEAD: dict[Basis, str] = {
    "override": "an override",
    "breach": "a zero-tolerance breach",
    "online": "the linked online test",
    "verdict": "another verdict",
}


def _why_set_aside(state: State, judged: ChallengerVerdict, stands: Ruling, rule_seq: int) -> str:
    """Why the gate does not follow a verdict that counted when it was recorded. `rule_seq` is today's rule."""
    if lapsed := _LAPSED.get(verdict_lapse(state, judged) or stands.basis):
        return f"This verdict no longer counts: {lapsed}."
    if judged.rule_seq != rule_seq:
        return f"This verdict no longer counts: the rule that it was judged by was amended at entry {rule_seq}."
    if stands.basis in _AHEAD:
        return f"This verdict does not decide: {_AHEAD[stands.basis]} does, at entry {stands.seq}."
    if stands.basis == "pending":
        return "This verdict does not decide for now: a later run waits for its own."
    return "This verdict no longer counts: the candidate's trial has been opened again."


def whether_it_counts(
    state: State, judged: ChallengerVerdict, step: TrialStep | None, stands: Ruling, rule_seq: int
) -> str:
    if judged.not_binding:
        even_so = " Its bad news stands even so." if stands.seq == judged.seq and stands.disposition else ""
        return f"This verdict does not count: {WHY_NOT[judged.not_binding]}.{even_so}"
    if step and step.effect == "watched":
        return "This run is a watch: the candidate had passed already, and these results do not refute it."
    if stands.seq != judged.seq:
        return _why_set_aside(state, judged, stands, rule_seq)
    if step and step.effect == "refuted":
        return "This verdict counts: bad news always does."
    return "This verdict counts: the rule was registered before the results."


def what_it_rests_on(
    judged: ChallengerVerdict, run: Run, runs: tuple[int, ...], attempt: Try | None, level: float, alpha: float
) -> Iterator[str]:
    if len(runs) > 1 and judged.not_binding != "invalid":
        yield f"It rests on runs {several([str(seq) for seq in runs[:-1]])} and {runs[-1]} together."
    if attempt and judged.binding:
        line = f" on line {run.line}" if run.line else ""
        rate = f"{number(100 * level)}%" if level >= 1e-6 else "under 0.0001%"
        share = f" (its share of the plan's {number(100 * alpha)}%)" if level < alpha else ""
        # A top-up is charged for its own trial's tries too, which an adoption has taken off the count.
        dearer = ", which also pays for earlier top-ups" if attempt.tenths > WHOLE_TRY * attempt.number else ""
        yield f"It is try {attempt.number}{line}, at an error rate of {rate}{share}{dearer}."
    if run.same_results_as:
        yield f"Its results are those of run {run.same_results_as}, so it costs no try."
