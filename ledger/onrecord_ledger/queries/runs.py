"""Runs: what must be known to submit one, to judge it, and to wait for it."""

from collections.abc import Sequence
from typing import NamedTuple

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import (
    Access,
    Experiment,
    HandledPublication,
    HandledRequest,
    PlanVersion,
    Run,
    Sighting,
    Trial,
)
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import newest_first, records_at, run_in
from onrecord_ledger.queries.lost import run_with
from onrecord_ledger.queries.verdicts import verdict
from onrecord_ledger.rules import candidates as identities
from onrecord_ledger.rules import request_id, runs, tasks, trials
from onrecord_ledger.rules.context import experiment_of, history_topic, live_experiment, run_of
from onrecord_ledger.rules.publications import publication_id
from onrecord_ledger.rules.sightings import marks_of
from onrecord_ledger.rules.usage import recent_evidence
from onrecord_ledger.stores import POSITION, LedgerReader
from onrecord_ledger.stores.recalling import Recalling
from onrecord_schemas.messages import RunState
from onrecord_schemas.plan import BASELINE, Identity, Plan
from onrecord_schemas.record.commands import FailRun, Finding, Profile, Signed, Source, SubmitRun, TrialReport
from onrecord_schemas.record.events import Candidate, TrialStep, Try
from onrecord_schemas.record.tasks import TrialTask
from onrecord_schemas.views import RunStatus


class CurrentPlan(NamedTuple):
    plan: Plan
    plan_hash: str
    method: int


class RunToJudge(NamedTuple):
    """A run, with the plan and the method that were on record when it was requested.

    `ahead` holds the runs that must be judged first. `recent` is the evidence whose overlap the verdict states, and is
    None where the ledger knows the run's cases already.
    """

    seq: int
    experiment: str
    status: RunStatus
    plan: Plan
    method: int
    evidence: str
    profile: Profile
    attempt: Try | None
    ahead: list[int]
    tasks: dict[str, TrialTask]
    recent: list[str] | None


class RecordedCases(NamedTuple):
    """The hash of a run's case ids, and whether a case list chose them."""

    hash: str
    has_list: bool


def before_a_run(reader: LedgerReader, id: str, key: str) -> LedgerReader:
    """A reader for the checks that precede one run, which takes fewer trips."""
    return Recalling(reader, [f"{Access.prefix}:{key}", f"{Experiment.prefix}:{id}"])


def plan_to_run(reader: LedgerReader, id: str, key: str, idempotency_key: str | None = None) -> CurrentPlan:
    """The plan by which to read a run's files. Raises if the experiment takes no run just now.

    A repeated request is read by the plan that it first met, and so makes the same command after an amendment.
    """
    state = State(reader.documents)
    handled = state.get(HandledRequest, request_id(key, idempotency_key)) if idempotency_key else None
    earlier = state.get(Run, run_in(records_at(reader, [handled.seq])[0])) if handled else None
    if earlier and earlier.experiment == id:
        version = state.need(PlanVersion, earlier.plan_seq)
    else:
        experiment, version = live_experiment(state, id)
        # A later run may be a watch, which waits for nothing.
        if not experiment.runs:
            runs.require_clearance(state, version.plan, clock.now(reader))
    return CurrentPlan(version.plan, version.plan_hash, version.method)


def candidates(plan: Plan, per_run: dict[str, Identity]) -> dict[str, Candidate]:
    """Each arm's name and whole identity, as a run with these values would put them on record."""
    return identities.candidates(plan, per_run)


def pooled_runs(reader: LedgerReader, id: str, per_run: dict[str, Identity]) -> list[SubmitRun]:
    """The runs whose rows would be judged together with those of a new run with these values, oldest first."""
    state = State(reader.documents)
    experiment, version = experiment_of(state, id)
    arms = identities.candidates(version.plan, per_run)
    each = (trials.trial_of(state, experiment, version, arms[key]) for key in version.plan.challengers)
    pools = (tasks.against(state, trial, arms[BASELINE]).pool for trial in each if trial.state == "undecided")
    seqs = sorted({part.seq for pool in pools for part in pool if part.validity != "spoilt"})
    commands = (record.entry.request.command for record in records_at(reader, seqs))
    return [command for command in commands if isinstance(command, SubmitRun)]


def sources_on_record(reader: LedgerReader, run: int) -> tuple[Source, ...]:
    """The files that a run was read from."""
    command = records_at(reader, [run])[0].entry.request.command
    return command.sources if isinstance(command, SubmitRun) else ()


def published(reader: LedgerReader, publication: Signed) -> Record | None:
    """The entry that this publisher's idempotency key has led to."""
    handled = State(reader.documents).get(HandledPublication, publication_id(publication))
    return records_at(reader, [handled.seq])[0] if handled else None


def run_status(reader: LedgerReader, seq: int) -> RunStatus:
    return State(reader.documents).need(Run, seq).status


def run_state(reader: LedgerReader, id: str, seq: int) -> RunState:
    reader = Recalling(reader, [POSITION, f"{Experiment.prefix}:{id}"])
    run = run_of(State(reader.documents), id, seq)
    return RunState(seq, run.status, run.failure, verdict(reader, id, seq) if run.status == "judged" else None)


def ending_of(reader: LedgerReader, seq: int) -> Record | None:
    """The entry that holds the run's verdict or its failure; None while it waits."""
    run = State(reader.documents).need(Run, seq)
    if run.verdict_seq:
        return records_at(reader, [run.verdict_seq])[0]
    for record in newest_first(reader, history_topic(run.experiment).topic) if run.status == "failed" else ():
        if isinstance(command := record.entry.request.command, FailRun) and command.run == seq:
            return record
    return None


def run_to_judge(reader: LedgerReader, seq: int) -> RunToJudge:
    return run_in_state(State(reader.documents), seq)


def runs_to_judge(reader: LedgerReader, seqs: Sequence[int]) -> tuple[list[RunToJudge], list[str]]:
    """With the keys of the documents that this took, since recording the verdicts takes them again."""
    state = State((reads := Recalling(reader)).documents)
    state.load(Run, seqs)
    found = [state.need(Run, seq) for seq in seqs]
    identities.load_spellings(state, (arm for run in found for arm in run.arms.values()))
    arms = [(run, arm) for run in found for arm in run.challengers]
    state.load(Trial, (trials.trial_id(state, run.experiment, run.arms[arm]) for run, arm in arms))
    state.load(Sighting, (mark for run, arm in arms for mark in marks_of(run, arm)))
    return [run_in_state(state, seq) for seq in seqs], list(reads.held)


def run_in_state(state: State, seq: int, *, with_tasks: bool = True) -> RunToJudge:
    run = state.need(Run, seq)
    version = state.need(PlanVersion, run.plan_seq)
    return RunToJudge(
        seq,
        run.experiment,
        run.status,
        version.plan,
        version.method,
        run.evidence,
        run.profile,
        run.attempt,
        tasks.runs_ahead(state, run),
        tasks.tasks_for(state, run) if with_tasks else {},
        recent_evidence(state, version.plan, run),
    )


def recorded_cases(reader: LedgerReader, evidence: str) -> RecordedCases | None:
    """None for evidence that was erased."""
    if (run := run_with(state := State(reader.documents), evidence)) is None:
        return None
    return RecordedCases(run.profile.cases, bool(state.need(PlanVersion, run.plan_seq).plan.evidence.manifest_hash))


def step_for(task: TrialTask, finding: Finding, report: TrialReport) -> TrialStep:
    """What the rules would make of this finding."""
    return trials.step_for(task, finding, report)
