"""Recording a worker's verdict, once for each run, with how much its cases have been used."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import (
    Breach,
    CaseFamily,
    CaseSet,
    ChallengerVerdict,
    Experiment,
    PlanVersion,
    Run,
    StoredBlob,
    Suite,
    TriedCandidate,
)
from onrecord_ledger.projections.state import Effect, Index, Queue, State
from onrecord_ledger.rules.binding import Overlaps, bind, earlier_looks, remember
from onrecord_ledger.rules.context import CommandContext, Unchanged, candidate_id, history_topic, run_of
from onrecord_ledger.rules.runs import statuses_of
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import RecordVerdict
from onrecord_schemas.record.events import VerdictRecorded

NEGATIVE_RESULTS = Index("negative-results")
PREDICTIONS = Index("predictions")

# A new case set joins the family of the newest of these that it overlaps. The count informs, and binds nothing.
RECENT_CASE_SETS = 8


def _suite(state: State, plan: Plan) -> Suite:
    id = plan.evidence.suite or ""
    return state.get(Suite, id) or Suite(id)


def _case_set_id(plan: Plan, run: Run) -> str:
    return id_of([plan.evidence.suite, run.profile.cases])


def evidence_to_compare(state: State, run: Run) -> set[str]:
    """The earlier evidence whose overlap with this run's cases `record` will read."""
    plan = state.need(PlanVersion, run.plan_seq).plan
    looks = (look for arm in plan.challengers for look in earlier_looks(state, run, arm))
    recent = () if state.get(CaseSet, _case_set_id(plan, run)) else _suite(state, plan).recent
    return {look.evidence for look in looks if look.cases != run.profile.cases} | {item.evidence for item in recent}


def _family(state: State, plan: Plan, run: Run, overlaps: Overlaps) -> str:
    id = _case_set_id(plan, run)
    if known := state.get(CaseSet, id):
        return known.family
    return next((item.family for item in _suite(state, plan).recent if overlaps.get(item.evidence)), id)


def _tried(plan: Plan, run: Run, family: str) -> set[str]:
    return {f"{family}:{candidate_id(run.arms[arm])}" for arm in plan.challengers}


def record(state: State, context: CommandContext, command: RecordVerdict) -> VerdictRecorded | Unchanged:
    run = run_of(state, command.experiment, command.run)
    if run.verdict_seq:
        return Unchanged(run.verdict_seq)
    version = state.need(PlanVersion, run.plan_seq)
    plan = version.plan
    if command.result.method != version.method:
        raise Refused(f"the rule of run {run.seq} pins method {version.method}, and not method {command.result.method}")
    if set(command.result.findings) != set(plan.challengers) or command.result.arm not in plan.challengers:
        raise Refused("a verdict must judge each of the plan's challengers")
    if state.need(StoredBlob, run.evidence).erased:
        raise Refused(f"the evidence of run {command.run} was erased")
    if any(count is None and not state.need(StoredBlob, other).erased for other, count in command.overlaps.items()):
        raise Refused("an overlap is left open, though its evidence was never erased")
    not_binding, first_run_seq = bind(state, run, command.result, command.overlaps)
    family = _family(state, plan, run, command.overlaps)
    use = state.get(CaseFamily, family) or CaseFamily(family)
    newcomers = sum(state.get(TriedCandidate, id) is None for id in _tried(plan, run, family))
    return VerdictRecorded(
        context.by, not_binding is None, first_run_seq, family, use.candidates + newcomers, use.runs + 1, not_binding
    )


def recorded(state: State, record: Record, command: RecordVerdict, event: VerdictRecorded) -> Iterator[Effect]:
    run, result = state.need(Run, command.run), command.result
    plan = state.need(PlanVersion, run.plan_seq).plan
    experiment = replace(state.need(Experiment, run.experiment), last_outcome=result.finding.outcome)
    stored = state.need(StoredBlob, run.evidence)
    yield replace(run, verdict_seq=record.seq, selected_arm=result.arm, failure=None)
    yield replace(experiment, arm=result.arm) if experiment.last_run_seq == command.run else experiment
    yield replace(stored, packets=tuple(sorted({*stored.packets, command.packet})))
    yield from _judge_candidates(state, record, run, command, event)
    yield from _count_use(state, plan, run, event)
    yield from remember(state, run, result, event)
    yield Queue(command.run, waiting=False)
    yield history_topic(run.experiment)
    if any(map(result.is_negative, result.findings)):
        yield NEGATIVE_RESULTS
    if plan.prediction and result.finding.estimate is not None:
        yield PREDICTIONS


def _judge_candidates(
    state: State, record: Record, run: Run, command: RecordVerdict, event: VerdictRecorded
) -> Iterator[Effect]:
    rule_seq = state.need(PlanVersion, run.plan_seq).rule_seq
    for arm, status in statuses_of(state, run, waiting=False).items():
        finding = command.result.findings[arm]
        judged = ChallengerVerdict(
            record.hash,
            record.seq,
            run.experiment,
            command.run,
            rule_seq,
            event.first_run_seq,
            event.binding,
            finding.outcome,
            finding.disposition,
            tuple(sorted(set(finding.guardrails.values()))),
            command.result.harmed,
        )
        # Sending an old win again, under a reworded plan, must not displace a later loss.
        decisive = status.decisive
        latest = event.binding and (decisive is None or event.first_run_seq >= decisive.first_run_seq)
        yield replace(status, newest=judged, decisive=judged if latest else decisive, proposed=None)
        if arm == command.result.arm:
            yield judged
        if finding.zero_tolerance_breaches:
            id = candidate_id(run.arms[arm])
            known = state.get(Breach, id) or Breach(id, 0, (), ())
            names = sorted({*known.guardrails, *finding.zero_tolerance_breaches})
            yield Breach(id, record.seq, tuple(names), tuple(sorted({*known.experiments, run.experiment})))


def _count_use(state: State, plan: Plan, run: Run, event: VerdictRecorded) -> Iterator[Effect]:
    id = _case_set_id(plan, run)
    if state.get(CaseSet, id) is None:
        case_set, suite = CaseSet(id, event.family, run.evidence), _suite(state, plan)
        yield case_set
        yield replace(suite, recent=(case_set, *suite.recent)[:RECENT_CASE_SETS])
    yield CaseFamily(event.family, event.candidates_tried, event.runs_on_cases)
    yield from map(TriedCandidate, sorted(_tried(plan, run, event.family)))
