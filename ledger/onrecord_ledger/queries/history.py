"""A stretch of a standing plan's verdicts, candidate by candidate. It reads packets, and no evidence."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import PlanVersion, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import logged, newest_first, records_at, topic_entries
from onrecord_ledger.queries.lost import loss_of, sound_blob
from onrecord_ledger.queries.verdicts import baseline_met, counted_try
from onrecord_ledger.rules.baselines import first_run_of
from onrecord_ledger.rules.budget import budget_of, next_try
from onrecord_ledger.rules.context import experiment_of, history_topic
from onrecord_ledger.rules.gate import gate
from onrecord_ledger.rules.promotions import promotions_topic
from onrecord_ledger.rules.trials import lapse, stored_trial
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import Refused
from onrecord_schemas.history import MAX_POINTS, POINTS, History, Point, TriesUsed
from onrecord_schemas.packet import ChallengerResult, GuardrailReading, Packet, PrimaryReading
from onrecord_schemas.record import commands
from onrecord_schemas.record.events import CandidatePromoted, VerdictRecorded

# Batches and notes take entries and give no point, so the entries that are read have their own bound.
ENTRIES_PER_POINT = 20
_EVENTS = (
    commands.Amend,
    commands.Override,
    commands.Cosign,
    commands.Decline,
    commands.Expire,
    commands.MarkAffected,
    commands.ResetBudget,
    commands.FailRun,
    commands.Withdraw,
)


def history(reader: LedgerReader, id: str, limit: int = POINTS, before: int | None = None) -> History:
    """The newest `limit` points before an entry. A verdict's challengers stay together, and may exceed the limit."""
    if not 1 <= limit <= MAX_POINTS:
        raise Refused(f"a history shows 1 to {MAX_POINTS} verdicts at a time; page through the rest with `before`")
    state, now = State(reader.documents), clock.now(reader)
    plan = experiment_of(state, id)[1].plan
    points: list[Point] = []
    read: list[Record] = []
    older = None
    for record in newest_first(reader, history_topic(id).topic, before):
        arms = _arms_shown(state, record, points)
        if (arms and len(points) >= limit) or len(read) >= ENTRIES_PER_POINT * limit:
            older = read[-1].seq
            break
        read.append(record)
        points += _points(reader, state, now, record, arms[::-1]) if arms else ()
    points = _with_promotions(reader, id, points[::-1])
    marked = {point.promotion for point in points}
    budgets = {line: budget_of(state, id, line) for line in (None, *(point.line for point in points))}
    return History(
        experiment=id,
        points=tuple(points),
        plans={point.plan: state.need(PlanVersion, point.plan).plan for point in points},
        events=tuple(logged(record) for record in reversed(read) if _is_event(record, marked)),
        tries=tuple(
            TriesUsed(line=line, tries=budget.tries, next_alpha=next_try(budget, ()).level(plan.alpha))
            for line, budget in budgets.items()
        ),
        before=before,
        older=older,
    )


def _is_event(record: Record, marked: set[int | None]) -> bool:
    command = record.entry.request.command
    if isinstance(command, commands.Promote):
        return command.anchor or record.seq not in marked
    return isinstance(command, _EVENTS)


def _arms_shown(state: State, record: Record, later: list[Point]) -> list[str]:
    """A verdict that settled nothing gives way to a later one that pools its run: a top-up, a look or a batch."""
    if not isinstance(command := record.entry.request.command, commands.RecordVerdict):
        return []
    run, findings = state.need(Run, command.run), command.result.findings
    pooled = [point.candidate for point in later if run.seq in point.runs and point.outcome != "INVALID"]
    return [
        arm for arm in run.challengers if findings[arm].passes or findings[arm].fails or run.arms[arm] not in pooled
    ]


def _points(reader: LedgerReader, state: State, now: datetime, record: Record, arms: list[str]) -> Iterator[Point]:
    command, event = record.entry.request.command, record.entry.event
    assert isinstance(command, commands.RecordVerdict) and isinstance(event, VerdictRecorded)
    run, data = state.need(Run, command.run), sound_blob(reader, command.packet)
    packet = msgspec.json.decode(data, type=Packet) if data else None
    for arm in arms:
        finding, step = command.result.findings[arm], event.steps.get(arm)
        not_binding = "invalid" if finding.outcome == "INVALID" else step.reason if step else event.not_binding
        attempt, runs = counted_try(run, step, not_binding), (*run.pooled_with.get(arm, ()), run.seq)
        result = packet.rivals.get(arm, packet) if packet else _from_the_chain(finding)
        fields = {name: getattr(result, name) for name in ChallengerResult.__struct_fields__}
        fields["guardrails"] = {name: replace(one, cases=()) for name, one in result.guardrails.items()}
        yield Point(
            **fields,
            seq=record.seq,
            time=record.entry.time,
            plan=run.plan_seq,
            arm=arm,
            candidate=run.arms[arm],
            baseline=baseline_met(state, run, arm),
            line=run.line,
            runs=runs,
            first_run=first_run_of(state, stored_trial(state, run.experiment, run.arms[arm])),
            try_number=attempt.number if attempt else None,
            alpha=packet.alpha if packet else None,
            not_binding=not_binding,
            watch=event.is_watch(arm),
            pass_fail=command.pass_fail,
            gate=gate(state, run.experiment, now, run.arms[arm]),
            lapsed=lapse(experiment_of(state, run.experiment)[0], runs),
            missing=None if packet else "lost" if loss_of(reader, record, command.packet) else "erased",
        )


def _from_the_chain(found: commands.Finding) -> ChallengerResult:
    primary = PrimaryReading(estimate=found.estimate, low=found.low, high=found.high, n=found.n)
    return ChallengerResult(
        outcome=found.outcome,
        disposition=found.disposition,
        reason="Only what the chain holds is shown.",
        primary=None if found.outcome == "INVALID" else primary,
        guardrails={name: GuardrailReading(status=status) for name, status in found.guardrails.items()},
    )


def _with_promotions(reader: LedgerReader, id: str, points: list[Point]) -> list[Point]:
    """A promotion can lie beyond the stretch that holds its verdict, so the next few are read as well."""
    if not points:
        return points
    since = takewhile(lambda seq: seq > points[0].seq, topic_entries(reader, promotions_topic(id).topic))
    promoted = {
        (event.runs[-1], str(event.candidate)): record.seq
        for record in records_at(reader, list(deque(since, maxlen=len(points) + POINTS)))
        if isinstance(event := record.entry.event, CandidatePromoted)
    }
    return [replace(point, promotion=promoted.get((point.runs[-1], str(point.candidate)))) for point in points]
