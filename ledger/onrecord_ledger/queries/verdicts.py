"""One verdict in full: its packet, whether it binds, and what to do next."""

from typing import NamedTuple

import msgspec

from onrecord_ledger.projections.documents import ChallengerVerdict, PlanVersion, Run, StoredBlob, Trial
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.binding_reasons import what_it_rests_on, whether_it_counts
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.experiments import summary
from onrecord_ledger.queries.lost import Loss, loss_of, sound_blob
from onrecord_ledger.queries.next_step import Advisor
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.gate import clearance, gate
from onrecord_ledger.rules.tasks import pooled_run
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotFound, Refused
from onrecord_schemas.packet import ChallengerResult, Negative, Packet, PrimaryReading
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import Finding, RecordVerdict, SubmitRun
from onrecord_schemas.record.events import (
    NEVER_BINDING,
    UNTRIED,
    Candidate,
    NotBinding,
    TrialStep,
    Try,
    VerdictRecorded,
)
from onrecord_schemas.record.tasks import Draw, PooledRun, StoredBaseline
from onrecord_schemas.steps import primary_status
from onrecord_schemas.views import INVALID, SHUT, UNDECIDED, Ruling, Verdict

_OF_THE_RUN = (
    *("experiment", "method", "plan_hash", "evidence_hash", "result_hash"),
    *("taken", "alpha", "checks", "unmatched_literals", "ranking"),
)


def locate(reader: LedgerReader, state: State, id: str, seq: int | None) -> tuple[Run, int]:
    """The run, given its entry or its verdict's; with neither, that of the verdict which stands."""
    experiment_of(state, id)
    if (seq := seq or summary(state, id, clock.now(reader)).verdict) is None:
        raise NotFound(f"{id} has no verdict on its current candidate")
    run = state.get(Run, seq)
    if run is None and reader.lines_at([seq]) != [None]:
        command = records_at(reader, [seq])[0].entry.request.command
        run = state.get(Run, command.run) if isinstance(command, RecordVerdict) else None
    if run is None or run.experiment != id or not run.verdict_seq:
        raise NotFound(f"entry {seq} is neither a verdict of {id} nor a run that has one")
    return run, run.verdict_seq


def verdict(reader: LedgerReader, id: str, seq: int | None = None, arm: str | None = None) -> Verdict:
    """As it concerns the challenger in `arm`; by default, the one that did best."""
    state, now = State(reader.documents), clock.now(reader)
    run, seq = locate(reader, state, id, seq)
    requested, record = records_at(reader, [run.seq, seq])
    submitted, command, event = requested.entry.request.command, record.entry.request.command, record.entry.event
    assert (
        isinstance(submitted, SubmitRun) and isinstance(command, RecordVerdict) and isinstance(event, VerdictRecorded)
    )
    version, judged = state.need(PlanVersion, run.plan_seq), state.need(ChallengerVerdict, record.hash)
    if (arm := arm or run.selected_arm) not in run.challengers:
        raise NotFound(f"run {run.id} has no challenger {arm!r}; it has {', '.join(run.challengers)}")
    data, candidate = sound_blob(reader, command.packet), run.arms[arm]
    loss = None if data else loss_of(reader, record, command.packet)
    packet = msgspec.json.decode(data, type=Packet) if data else _from_the_chain(version, run, command, loss)
    if arm != run.selected_arm:
        packet = _about_rival(packet, command, arm)
        judged = _judged_rival(judged, run, command, event, packet)
    stands, step = clearance(state, id, now, candidate), event.steps.get(arm)
    attempt = counted_try(run, step, judged.not_binding)
    runs = judged.rests_on if step else (run.seq,)
    advisor = Advisor(state, now, stands)
    level = packet.alpha or (attempt or Try()).level(version.plan.alpha)
    counts = whether_it_counts(state, judged, step, stands, advisor.version.rule_seq)
    primaries = {key: result.primary for key, result in {arm: packet, **packet.rivals}.items() if result.primary}
    return Verdict(
        **msgspec.structs.asdict(msgspec.structs.replace(packet, binding=judged.binding)),
        seq=seq,
        hash=record.hash,
        run=command.run,
        candidate=candidate,
        not_binding=judged.not_binding,
        binding_reason=" ".join([counts, *what_it_rests_on(judged, run, runs, attempt, level, version.plan.alpha)]),
        runs=runs,
        try_number=attempt.number if attempt else None,
        watch=event.is_watch(arm),
        line=run.line,
        same_results_as=run.same_results_as,
        candidates_tried=event.candidates_tried,
        runs_on_cases=event.runs_on_cases,
        sources=submitted.sources,
        pass_fail=command.pass_fail,
        primary_status={key: primary_status(version.plan, primary) for key, primary in primaries.items()},
        gate=gate(state, id, now, candidate),
        next_step=advisor.after_verdict(judged, step, packet),
        exit_status=_exit_status(judged, event.is_watch(arm), advisor.trial, stands),
        lost=loss is not None,
    )


def _about_rival(packet: Packet, command: RecordVerdict, arm: str) -> Packet:
    """A packet keeps segments, transitions, caveats and exploratory results only for the challenger that did best."""
    best = ChallengerResult(**{name: getattr(packet, name) for name in ChallengerResult.__struct_fields__})
    results, report = {packet.arm: best, **packet.rivals}, command.trials.get(arm)
    harmed = (report.harmed if report else None) or ()
    return Packet(
        **msgspec.structs.asdict(results.pop(arm)),
        **{name: getattr(packet, name) for name in _OF_THE_RUN},
        arm=arm,
        rivals=results,
        look=report.look if report else packet.look,
        negative_evidence=tuple(
            Negative(kind="segment-fell", detail=f"Segment {name} was harmed.", segment=name) for name in harmed
        ),
    )


def _judged_rival(
    best: ChallengerVerdict, run: Run, command: RecordVerdict, event: VerdictRecorded, packet: Packet
) -> ChallengerVerdict:
    finding, step = command.result.findings[packet.arm], event.steps.get(packet.arm)
    report = command.trials.get(packet.arm)
    return msgspec.structs.replace(
        best,
        finding=finding,
        not_binding="invalid" if finding.outcome == "INVALID" else step.reason if step else best.not_binding,
        rests_on=(*run.pooled_with.get(packet.arm, ()), run.seq),
        aborted=report.aborted if report else packet.aborted,
    )


def counted_try(run: Run, step: TrialStep | None, not_binding: NotBinding | None) -> Try | None:
    is_judged = step is not None and step.effect in ("judged", "refuted", "kept")
    return run.attempt if is_judged and not_binding not in ("invalid", *UNTRIED) else None


def _from_the_chain(version: PlanVersion, run: Run, command: RecordVerdict, loss: Loss | None) -> Packet:
    def in_brief(found: Finding) -> ChallengerResult:
        primary = PrimaryReading(estimate=found.estimate, low=found.low, high=found.high, n=found.n)
        return ChallengerResult(
            outcome=found.outcome,
            disposition=found.disposition,
            reason=f"Only what the chain holds is shown, since {loss or 'its evidence and packet were erased'}.",
            primary=None if found.outcome == "INVALID" else primary,
        )

    result = command.result
    return Packet(
        **msgspec.structs.asdict(in_brief(result.finding)),
        rivals={arm: in_brief(found) for arm, found in result.findings.items() if arm != result.arm},
        experiment=run.experiment,
        method=result.method,
        plan_hash=version.plan_hash,
        evidence_hash=run.evidence,
        result_hash=result.result_hash,
        arm=result.arm,
        look=result.look,
    )


def _exit_status(judged: ChallengerVerdict, is_watch: bool, trial: Trial, stands: Ruling) -> int:
    if judged.finding.outcome == "INVALID":
        return INVALID
    if judged.not_binding in NEVER_BINDING or (judged.aborted and judged.binding):
        return UNDECIDED
    if is_watch or (judged.binding and judged.finding.passes):
        return stands.exit_status
    if judged.binding and judged.finding.fails:
        return SHUT
    if trial.state == "refuted":
        return stands.exit_status if judged.not_binding == "refuted" or not stands.open else UNDECIDED
    return UNDECIDED


def baseline_met(state: State, run: Run, arm: str) -> Candidate:
    stored = next((part for results in run.judged_against.get(arm, ()) for part in results), None)
    return state.need(Run, stored.seq).arms[stored.arms[BASELINE]] if stored else run.arms[BASELINE]


class JudgedEvidence(NamedTuple):
    """`arm` is the one that is asked about, and `earlier` the other runs that its verdict rests on."""

    plan: Plan
    method: int
    run: int
    evidence: str
    arm: str
    # The same as `arm`, unless that is an ablation.
    challenger: str
    # The baseline that it met, and the arm.
    systems: tuple[Candidate, Candidate]
    earlier: list[PooledRun]
    draw: Draw | None = None
    seed: str | None = None
    baseline: StoredBaseline | None = None
    free: bool = False


def _as_pooled(reader: LedgerReader, state: State, run: Run, arm: str, seq: int) -> PooledRun:
    part = pooled_run(state, run, seq)
    command = records_at(reader, [state.need(Run, seq).verdict_seq or seq])[0].entry.request.command
    finding = command.result.findings.get(part.arms.get(arm, arm)) if isinstance(command, RecordVerdict) else None
    is_incomplete = finding is not None and finding.outcome == "INVALID"
    return msgspec.structs.replace(part, validity="incomplete") if is_incomplete else part


def judged_evidence(reader: LedgerReader, id: str, seq: int | None = None, arm: str | None = None) -> JudgedEvidence:
    """What a valid verdict was computed from."""
    state = State(reader.documents)
    run, seq = locate(reader, state, id, seq)
    command, version = records_at(reader, [seq])[0].entry.request.command, state.need(PlanVersion, run.plan_seq)
    assert isinstance(command, RecordVerdict)
    if (arm := arm or run.selected_arm) not in run.arms:
        raise NotFound(f"run {run.id} has no arm {arm!r}")
    if arm == BASELINE:
        raise Refused("the baseline is shown beside whichever arm is chosen; name another arm, or none")
    challenger = arm if arm in run.challengers else run.selected_arm
    if command.result.findings[challenger].outcome == "INVALID":
        raise Refused(f"run {run.id} is invalid, so its scores are withheld; its verdict names the faulty cases")
    seqs = (*run.pooled_with.get(challenger, ()), run.seq)
    state.load(Run, seqs)
    if erased := [seq for seq in seqs if state.need(StoredBlob, state.need(Run, seq).evidence).erased]:
        raise NotFound(f"the evidence of run {erased[0]} was erased")
    earlier = [_as_pooled(reader, state, run, challenger, seq) for seq in seqs[:-1]]
    seed = run.seeds.get(challenger) if version.plan.runs_in_batches and command.trials[challenger].pooled else None
    stored = StoredBaseline(results=run.judged_against.get(challenger, ()))
    draw, free = run.draws.get(challenger), run.is_free
    systems = baseline_met(state, run, challenger), run.arms[arm]
    return JudgedEvidence(
        version.plan, version.method, run.seq, run.evidence, arm, challenger, systems, earlier, draw, seed, stored, free
    )
