"""Where each experiment stands, and one experiment's whole record, now or at a past entry."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import (
    Breach,
    CaseFamily,
    Experiment,
    LedgerInfo,
    Run,
    StoredBlob,
    WrittenOverride,
)
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import logged, oldest_first, records_at, stamp, topic_entries
from onrecord_ledger.queries.lost import likely_losses
from onrecord_ledger.queries.overrides import open_requests
from onrecord_ledger.queries.plans import plan_view
from onrecord_ledger.queries.promotions import baseline_notes, promotion_views
from onrecord_ledger.replay import Projector
from onrecord_ledger.rules import rulebook_for
from onrecord_ledger.rules.baselines import standing
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_ledger.rules.context import experiment_of, history_topic, landmarks_topic
from onrecord_ledger.rules.gate import clearance, gate
from onrecord_ledger.rules.listing import standing_of
from onrecord_ledger.rules.members import MEMBERS
from onrecord_ledger.rules.overrides import is_open
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.base import Kind
from onrecord_schemas.errors import NotFound
from onrecord_schemas.record import commands, events
from onrecord_schemas.views import Dossier, OverrideView, PlanView, RunView, Stage, Summary, VerdictView

RECENT_ENTRIES = 100


def needs_owner(stage: Stage, kind: Kind) -> bool:
    return stage == "unreported" or (stage == "undecided" and kind in ("confirmatory", "diagnostic"))


def summary(state: State, id: str, time: datetime) -> Summary:
    experiment, version = experiment_of(state, id)
    plan, (ruling, stage, verdict, trial) = version.plan, standing_of(state, id, time)
    requests = open_requests(state, experiment, time)
    has_asked = any(trial.proposed and trial.proposed.seq == request.seq for request in requests)
    owner = [experiment.owner] if needs_owner(stage, plan.kind) and not has_asked else []
    return Summary(
        id=id,
        seq=experiment.registered_seq,
        decision=plan.decision,
        kind=plan.kind,
        owner=experiment.owner,
        stage=stage,
        candidate=ruling.candidate,
        outcome=verdict.finding.outcome if verdict else None,
        computed=verdict.finding.disposition if verdict else None,
        effective=ruling.disposition,
        verdict=verdict.seq if verdict else None,
        attempts=experiment.runs,
        waiting_on=tuple(sorted({*owner, *(name for request in requests for name in request.awaiting)})),
        requests=requests,
    )


def summary_of(reader: LedgerReader, id: str) -> Summary:
    return summary(State(reader.documents), id, clock.now(reader))


def amendments(reader: LedgerReader, id: str) -> list[PlanView]:
    """Oldest first."""
    experiment_of(State(reader.documents), id)
    views = map(plan_view, oldest_first(reader, landmarks_topic(id).topic))
    return [view for view in views if view and view.changes]


def dossier(
    reader: LedgerReader, id: str, at: int | None = None, *, recent: bool = False, including: Iterable[int | None] = ()
) -> Dossier:
    """With `recent`, older runs are left out, but for those whose verdicts are cited or are among `including`."""
    state, time = State(reader.documents), clock.now(reader)
    experiment_of(state, id)
    if recent and at is None:
        records, complete_from = _recent_records(reader, state, id, time, including)
    else:
        records, complete_from = oldest_first(reader, history_topic(id).topic, None if at is None else at + 1), None
    if at is not None:
        if not records or reader.lines_at([at]) == [None]:
            raise NotFound(f"the ledger has no entry {at} at which {id} was on record")
        state, time = _state_at(reader, state, id, records, at), records_at(reader, [at])[0].entry.time
    requests = [record for record in records if isinstance(record.entry.event, events.RunRequested)]
    state.load(Run, [record.seq for record in requests])
    state.load(StoredBlob, [state.need(Run, record.seq).evidence for record in requests])
    families = [item.entry.event.family for item in records if isinstance(item.entry.event, events.VerdictRecorded)]
    use = state.need(CaseFamily, families[-1]) if families else CaseFamily("")
    stands = summary(state, id, time)
    losses = likely_losses(reader, records, stands.verdict)
    lost = {loss.hash for loss in losses}
    return Dossier(
        **msgspec.structs.asdict(stands),
        # As it answered then, under the rules of that day.
        gate=gate(state, id, time)
        if at is None
        else rulebook_for(state.need(LedgerInfo, "").versions_at(at)).gate(state, id, time),
        plans=tuple(filter(None, map(plan_view, records))),
        runs=tuple(_run_view(state, record, lost) for record in requests),
        verdicts=tuple(filter(None, (verdict_view(state, record) for record in records))),
        overrides=tuple(filter(None, (_override_view(state, record, time) for record in records))),
        timeline=tuple(map(logged, records)),
        promotions=tuple(promotion_views(state, id, records)),
        baseline_notes=tuple(baseline_notes(state, id)),
        candidates_tried=use.candidates,
        runs_on_cases=use.runs,
        lost=tuple(f"T{str(loss)[1:]}." for loss in losses),
        complete_from=complete_from,
    )


def _recent_records(
    reader: LedgerReader, state: State, id: str, time: datetime, including: Iterable[int | None]
) -> tuple[list[Record], int | None]:
    """Every landmark, the newest entries, and what those cite; and the entry from which none is left out."""
    newest = reader.topic(history_topic(id).topic, RECENT_ENTRIES + 1)
    if len(newest) <= RECENT_ENTRIES:
        return records_at(reader, newest[::-1]), None
    experiment, version = experiment_of(state, id)
    promotion = standing(state, experiment, version.plan)
    verdict = standing_of(state, id, time).verdict
    landmarks = list(topic_entries(reader, landmarks_topic(id).topic))
    wanted = {
        *newest[:RECENT_ENTRIES],
        *landmarks,
        verdict.seq if verdict else None,
        promotion.seq if promotion else None,
    }
    # `including` is the caller's word, and may name another experiment's entry or none.
    wanted |= {seq for seq in including if seq and reader.topic(history_topic(id).topic, 1, seq + 1) == [seq]}
    found: dict[int, Record] = {}
    while missing := [seq for seq in wanted if seq and seq not in found]:
        found |= {record.seq: record for record in records_at(reader, missing)}
        wanted = set(_companions(state, [found[seq] for seq in missing]))
    return [found[seq] for seq in sorted(found)], newest[RECENT_ENTRIES - 1]


def _companions(state: State, records: list[Record]) -> Iterator[int | None]:
    """A verdict's run, a run's verdict, and the verdict that an override cites."""
    state.load(Run, [record.seq for record in records if isinstance(record.entry.event, events.RunRequested)])
    state.load(WrittenOverride, [one.hash for one in records if isinstance(one.entry.event, events.VerdictOverridden)])
    for record in records:
        match record.entry.request.command, record.entry.event:
            case commands.RecordVerdict(run=run), _:
                yield run
            case _, events.RunRequested():
                yield state.need(Run, record.seq).verdict_seq
            case _, events.VerdictOverridden():
                yield state.need(WrittenOverride, record.hash).verdict.seq


def _state_at(reader: LedgerReader, now: State, id: str, own: list[Record], at: int) -> State:
    """Replays the experiment with those that its gate can depend on: linked ones, and where its candidates breached."""
    related, unvisited = {id}, [id]
    while unvisited:
        links = now.need(Experiment, unvisited.pop()).links
        unvisited += {name for link in links for name in (link.offline, link.online)} - related
        related.update(unvisited)
    runs = (item.entry.event for item in own if isinstance(item.entry.event, events.RunRequested))
    experiment = now.need(Experiment, id)
    tried = [*(c for event in runs for c in event.arms.values()), *experiment.candidates.values()]
    for candidate in (*tried, *(link.offline_candidate for link in experiment.links)):
        related.update(breach.experiments if (breach := now.get(Breach, candidate_key(now, candidate))) else ())
    records = {item.seq: item for name in related for item in oldest_first(reader, history_topic(name).topic, at + 1)}
    # Whether a proposed override could still be cosigned depends on its signers' keys.
    records |= {item.seq: item for item in oldest_first(reader, MEMBERS.topic, at + 1)}
    projector, versions = Projector(State()), now.need(LedgerInfo, "").versions
    for _, record in sorted(records.items()):
        command = record.entry.request.command
        if not isinstance(command, commands.Link) or {command.offline, command.online} <= related:
            projector.apply(record)
        if record.seq == 1:
            # The entries that raised the versions may belong to other experiments.
            projector.state.put(msgspec.structs.replace(projector.state.need(LedgerInfo, ""), versions=versions))
    return projector.state


def _run_view(state: State, record: Record, lost: set[str]) -> RunView:
    run, command = state.need(Run, record.seq), record.entry.request.command
    return RunView(
        **stamp(record),
        status=run.status,
        plan=run.plan_seq,
        candidate=run.arms[run.selected_arm],
        evidence_hash=run.evidence,
        cases=run.profile.count,
        sources=command.sources if isinstance(command, commands.SubmitRun) else (),
        verdict=run.verdict_seq,
        failure=run.failure,
        affected=run.seq in state.need(Experiment, run.experiment).affected,
        erased=state.need(StoredBlob, run.evidence).erased,
        lost=run.evidence in lost,
    )


def verdict_view(state: State, record: Record) -> VerdictView | None:
    command, event = record.entry.request.command, record.entry.event
    if not (isinstance(command, commands.RecordVerdict) and isinstance(event, events.VerdictRecorded)):
        return None
    result = command.result
    return VerdictView(
        **stamp(record),
        run=command.run,
        candidate=state.need(Run, command.run).arms[result.arm],
        outcome=result.finding.outcome,
        disposition=result.finding.disposition,
        binding=event.binding,
        not_binding=event.not_binding,
        watch=event.is_watch(result.arm),
        result_hash=result.result_hash,
        look=result.look,
        arm=result.arm,
        findings=result.findings,
        pass_fail=command.pass_fail,
        failed_checks=result.failed_checks,
        harmed=result.harmed,
        candidates_tried=event.candidates_tried,
        runs_on_cases=event.runs_on_cases,
    )


def _override_view(state: State, record: Record, time: datetime) -> OverrideView | None:
    command, event = record.entry.request.command, record.entry.event
    if not (isinstance(command, commands.Override) and isinstance(event, events.VerdictOverridden)):
        return None
    written = state.need(WrittenOverride, record.hash)
    return OverrideView(
        **stamp(record),
        verdict=command.verdict,
        candidate=event.candidate,
        disposition=command.disposition,
        ground=command.ground,
        reason=command.reason,
        awaiting=written.awaiting,
        waiting=is_open(state, time, written),
        declined=written.declined,
        in_force=clearance(state, command.experiment, time, event.candidate).seq == record.seq,
    )
