"""The register of negative results: why each was negative, and whether it still stands."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.catalog import newest_cards, skimming
from onrecord_ledger.projections.documents import Breach, ChallengerVerdict, PlanVersion, Run, Trial
from onrecord_ledger.queries.binding_reasons import WHY_NOT
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.findings import ERASED, Findings, verdict_in
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.gate import clearance
from onrecord_ledger.rules.negatives import NegativePage, harmed_by
from onrecord_ledger.rules.trials import trial_id, trial_of
from onrecord_ledger.rules.verdicts import not_binding_for
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas import bars
from onrecord_schemas.messages import Page
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import RecordVerdict
from onrecord_schemas.record.events import NEVER_BINDING, Candidate, VerdictRecorded
from onrecord_schemas.views import SHUT, NegativeResult
from onrecord_schemas.words import sentence, several


def negative_results(
    reader: LedgerReader, *, system: str = "", segment: str = "", limit: int = 50, before: int | None = None
) -> Page[NegativeResult]:
    """`system` matches either arm's name or identity. `limit` counts verdicts, so a page splits no challengers."""
    findings = Findings(reader)
    state = findings.state
    found = list(islice(_search(reader, _wanted(system), _wanted(segment), before), limit + 1))
    arms = dict(found[:limit])
    records = records_at(reader, list(arms))
    state.load(ChallengerVerdict, [record.hash for record in records])
    runs = findings.load_runs(verdict_in(record).run for record in records)
    candidates = [(run.experiment, run.arms[arm]) for run in runs for arm in run.challengers]
    state.load(Trial, [trial_id(state, *candidate) for candidate in candidates])
    state.load(Breach, [candidate_key(state, candidate) for _, candidate in candidates])
    results = [_result(findings, record, arm) for record in records for arm in arms[record.seq]]
    return Page(results, min(arms) if 0 < limit < len(found) else None)


def _wanted(text: str) -> str:
    """A command line can hold bytes that are no text, which no name has."""
    return text.strip().casefold().encode(errors="replace").decode()


def _search(reader: LedgerReader, system: str, segment: str, before: int | None) -> Iterator[tuple[int, list[str]]]:
    state = skimming(reader.documents, system, segment)
    for card in chain.from_iterable(newest_cards(state, NegativePage, before)):
        if arms := [arm for arm, systems, segments in card.arms if system in systems and segment in segments]:
            yield card.seq, arms


def _result(findings: Findings, record: Record, arm: str) -> NegativeResult:
    state, command, event = findings.state, verdict_in(record), record.entry.event
    assert isinstance(event, VerdictRecorded)
    run, finding = state.need(Run, command.run), command.result.findings[arm]
    plan = state.need(PlanVersion, run.plan_seq).plan
    verdict = replace(state.need(ChallengerVerdict, record.hash), finding=finding)
    if arm != command.result.arm:
        verdict = replace(verdict, aborted=arm in command.trials and command.trials[arm].aborted)
    if arm in event.steps:
        rests_on = (*run.pooled_with.get(arm, ()), run.seq)
        verdict = replace(verdict, rests_on=rests_on, not_binding=not_binding_for(finding, event.steps[arm]))
    overtaken = _why_overtaken(findings, verdict, run.arms[arm])
    standing = overtaken or "it stands"
    return NegativeResult(
        experiment=plan.id,
        seq=record.seq,
        time=record.entry.time,
        decision=plan.decision,
        baseline=run.arms[BASELINE],
        candidate=run.arms[arm],
        finding=finding,
        binding=verdict.binding,
        segments=harmed_by(plan, command, arm),
        segments_known=_are_segments_known(plan, command, arm),
        arm=arm,
        question=findings.question(run.plan_seq, command),
        reason=sentence("; ".join(_reasons(plan, command, arm, aborted=verdict.aborted))),
        stands=overtaken is None,
        standing=sentence(f"{standing}; {ERASED}" if findings.is_erased(verdict) else standing),
    )


def _are_segments_known(plan: Plan, command: RecordVerdict, arm: str) -> bool:
    """Rules 1 read the segments of the verdict's own challenger alone, and nothing reads those of an invalid run."""
    was_read = arm == command.result.arm or arm in command.trials
    return not plan.evidence.segment or (was_read and command.result.findings[arm].outcome != "INVALID")


def _reasons(plan: Plan, command: RecordVerdict, arm: str, *, aborted: bool) -> Iterator[str]:
    finding, report = command.result.findings[arm], command.trials.get(arm)
    if finding.outcome == "INVALID":
        checks = command.result.failed_checks if arm == command.result.arm else ()
        yield f"the results failed a check ({several(checks)})" if checks else "the results could not be judged"
        return
    reasons = [
        f"it {verb} the guardrail{'s' * (len(names) > 1)} {several(names)}"
        for wanted, verb in (("breached", "breached"), ("unresolved", "was not shown to meet"))
        if (names := [name for name, status in finding.guardrails.items() if status == wanted])
    ]
    status = bars.status(plan.primary, Reading(estimate=finding.estimate, low=finding.low, high=finding.high))
    if aborted:
        reasons.append("a tolerance was exceeded, which aborted the experiment")
    elif report and report.unlabelled:
        reasons.append("it had no labels")
    elif finding.n < plan.n_min:
        reasons.append(f"it has {finding.n:,} of the {plan.n_min:,} cases that the rule asks for")
    elif status != "held" and not finding.passes and plan.kind != "screening":
        reasons.append("it missed the bar" if status == "breached" else "it is too uncertain whether it meets the bar")
    elif not reasons and not finding.passes and plan.kind != "screening":
        reasons.append("it met the bar against the baseline, but not the rest of the rule")
    yield from reasons
    if harmed := harmed_by(plan, command, arm):
        yield f"it harmed {', '.join(harmed)}"
    if not _are_segments_known(plan, command, arm):
        yield f"whether it harmed any {'other ' if harmed else ''}segment is not known"


def _why_overtaken(findings: Findings, verdict: ChallengerVerdict, candidate: Candidate) -> str | None:
    """The gate decides: a refutation can outlast an expiry or an amendment, and a breach a withdrawal too."""
    state = findings.state
    ruling = clearance(state, verdict.experiment, findings.now, candidate)
    trial = trial_of(state, *experiment_of(state, verdict.experiment), candidate)
    refutes = trial.state == "refuted" and any(one.seq == verdict.seq for one in trial.refutations)
    if ruling.basis in ("breach", "withdrawn") and verdict.finding.zero_tolerance_breaches:
        return None
    if verdict.not_binding and (verdict.not_binding in NEVER_BINDING or not refutes):
        return f"it never counted: {WHY_NOT[verdict.not_binding]}"
    if refutes and ruling.exit_status == SHUT:
        return None
    if ruling.basis == "override":
        return f"the owner's override at entry {ruling.seq} decides: {ruling.disposition}"
    if ruling.basis == "online":
        return f"a linked online test decides: {ruling.disposition}"
    if why := findings.why_void(verdict):
        return f"it was set aside: {why}"
    if trial.verdict and trial.verdict.seq > verdict.seq:
        return f"the verdict at entry {trial.verdict.seq} took its place: {trial.verdict.finding.outcome}"
    return "the owner lifted it" if verdict.finding.fails and trial.state != "refuted" else None
