"""One verdict in full: its packet, whether it binds, and what to do next."""

from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from onrecord_ledger.blobs import checked_blob
from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import ChallengerVerdict, PlanVersion, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import next_step
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.experiments import summary
from onrecord_ledger.rules.context import experiment_of, status_of
from onrecord_ledger.rules.gate import clearance, gate
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotFound, Refused
from onrecord_schemas.packet import Packet, PrimaryReading
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import RecordVerdict, SubmitRun
from onrecord_schemas.record.events import NotBinding, VerdictRecorded
from onrecord_schemas.views import INVALID, SHUT, UNDECIDED, Ruling, Verdict

BINDING_REASONS: dict[NotBinding | None, str] = {
    None: "This verdict counts: the rule was registered before the results.",
    "invalid": "Not binding: an invalid run decides nothing, and spends no look.",
    "screening": "Not binding: a screening run only ranks.",
    "exploratory": "Not binding: this run is exploratory.",
    "retrospective": "Not binding: retrospective, since the challenger's results are older than the plan.",
    "seen": "Not binding: these results were on the ledger before this rule was.",
    "look-spent": "Not binding: these two arms were already compared on these cases.",
    "cases-shed": "Not binding: it leaves out cases that an invalid run of these arms held.",
}


def _locate(reader: LedgerReader, state: State, id: str, seq: int | None) -> tuple[Run, int]:
    """The run, given its entry or its verdict's; with neither, that of the verdict which stands."""
    experiment_of(state, id)
    if (seq := seq or summary(state, id, datetime.now(UTC)).verdict) is None:
        raise NotFound(f"{id} has no verdict on its current candidate")
    run = state.get(Run, seq)
    if run is None and reader.lines_at([seq]) != [None]:
        command = records_at(reader, [seq])[0].entry.request.command
        run = state.get(Run, command.run) if isinstance(command, RecordVerdict) else None
    if run is None or run.experiment != id or not run.verdict_seq:
        raise NotFound(f"entry {seq} is neither a verdict of {id} nor a run that has one")
    return run, run.verdict_seq


def verdict(reader: LedgerReader, id: str, seq: int | None = None) -> Verdict:
    state, now = State(reader.documents), datetime.now(UTC)
    run, seq = _locate(reader, state, id, seq)
    requested, record = records_at(reader, [run.seq, seq])
    submitted, command, event = requested.entry.request.command, record.entry.request.command, record.entry.event
    assert (
        isinstance(submitted, SubmitRun) and isinstance(command, RecordVerdict) and isinstance(event, VerdictRecorded)
    )
    version = state.need(PlanVersion, run.plan_seq)
    packet, candidate = _packet(reader, version, run, command), run.arms[run.selected_arm]
    stands = clearance(state, id, now, candidate)
    return Verdict(
        **msgspec.structs.asdict(msgspec.structs.replace(packet, binding=event.binding)),
        seq=seq,
        hash=record.hash,
        run=command.run,
        candidate=candidate,
        not_binding=event.not_binding,
        binding_reason=BINDING_REASONS[event.not_binding],
        candidates_tried=event.candidates_tried,
        runs_on_cases=event.runs_on_cases,
        sources=submitted.sources,
        gate=gate(state, id, now, candidate),
        next_step=_next_step(state, record, version.plan, packet, event, stands),
        exit_status=_exit_status(packet, event, stands),
    )


def _packet(reader: LedgerReader, version: PlanVersion, run: Run, command: RecordVerdict) -> Packet:
    if data := checked_blob(reader, command.packet):
        return msgspec.json.decode(data, type=Packet)
    result, found = command.result, command.result.finding
    primary = PrimaryReading(estimate=found.estimate, low=found.low, high=found.high, n=found.n)
    return Packet(
        outcome=found.outcome,
        disposition=found.disposition,
        reason="Its evidence and packet were erased; only what the chain holds is left.",
        primary=None if found.outcome == "INVALID" else primary,
        experiment=run.experiment,
        method=result.method,
        plan_hash=version.plan_hash,
        evidence_hash=run.evidence,
        result_hash=result.result_hash,
        arm=result.arm,
        look=result.look,
    )


def _exit_status(packet: Packet, event: VerdictRecorded, stands: Ruling) -> int:
    if packet.outcome == "INVALID":
        return INVALID
    if event.binding and packet.outcome in ("CONFIRMED", "GO"):
        return stands.exit_status
    return SHUT if event.binding and packet.outcome in ("REFUTED", "DROP") else UNDECIDED


def _next_step(state: State, record: Record, plan: Plan, packet: Packet, event: VerdictRecorded, stands: Ruling) -> str:
    proposed = status_of(state, plan.id, stands.candidate).proposed
    if proposed and proposed.verdict_seq == record.seq and stands.basis != "withdrawn":
        return next_step.awaiting_cosigners(proposed.by, proposed.disposition, proposed.awaiting)
    return next_step.after_verdict(plan, packet, event.not_binding, stands)


class JudgedEvidence(NamedTuple):
    """`arm` is the challenger that the verdict is about."""

    plan: Plan
    method: int
    evidence: bytes
    arm: str


def judged_evidence(reader: LedgerReader, id: str, seq: int | None = None) -> JudgedEvidence:
    """What a valid verdict was computed from."""
    state = State(reader.documents)
    run, seq = _locate(reader, state, id, seq)
    if state.need(ChallengerVerdict, records_at(reader, [seq])[0].hash).outcome == "INVALID":
        raise Refused(f"run {run.id} is invalid, so its scores are withheld; its verdict names the faulty cases")
    if (data := checked_blob(reader, run.evidence)) is None:
        raise NotFound(f"the evidence of run {run.id} was erased")
    version = state.need(PlanVersion, run.plan_seq)
    return JudgedEvidence(version.plan, version.method, data, run.selected_arm)
