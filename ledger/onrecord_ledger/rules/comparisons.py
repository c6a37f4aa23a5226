"""The cases that each candidate has been run on, and the earlier runs that a new one must not repeat."""

from collections.abc import Iterator
from heapq import merge
from itertools import islice
from typing import Literal

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import Comparisons, PlanVersion, Run, StoredBlob, Trial, UsedCases
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.candidates import arm_of, candidate_key, identity_key
from onrecord_ledger.rules.sightings import has_same_profile
from onrecord_ledger.rules.trials import was_eased_for
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import Clash
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.record.tasks import Comparison

# Randomized tests with no identity are told apart by their units, which takes reading them.
RECENT_RANDOMIZED = "recent-randomized"
RECENT_RANDOMIZED_RUNS = 8

Likeness = Literal["cases", "assignment"]


def comparisons_for(state: State, version: PlanVersion, run: Run, arm: str, trial: Trial) -> Iterator[Comparison]:
    """The earlier evidence that this run must not repeat. One with no evidence is known to clash without reading it."""
    plan, key = version.plan, candidate_key(state, run.arms[arm])

    def compare(
        clash: Clash, test: Literal["cases", "assignment", "results"], seq: int, its_arm: str | None
    ) -> Iterator[Comparison]:
        earlier = state.need(Run, seq)
        its_arm = its_arm or arm_of(state, earlier, key) or arm
        same_cases = earlier.profile.cases == run.profile.cases
        unreadable = plan.evidence.summaries or state.need(StoredBlob, earlier.evidence).erased
        if test == "cases" and (unreadable or same_cases):
            yield Comparison(clash, test, None, its_arm)
        elif not unreadable:
            yield Comparison(clash, test, earlier.evidence, its_arm)
        elif has_same_profile(plan, earlier.profile, run.profile, {arm: its_arm}) or (
            test == "assignment" and same_cases
        ):
            yield Comparison(clash, test, None, its_arm)

    if trial.excused_easing_seq != version.eased_seq and was_eased_for(state, version, trial):
        for used in _series(state, trial.used_cases):
            if used.run_seq < version.eased_seq:
                yield from compare("rule-eased", "cases", used.run_seq, None)
    for seq in trial.lapsed:
        yield from compare("sent-again", "results", seq, None)
    for id, test in _comparison_ids(state, plan, run, arm).items():
        for used in _run_elsewhere(state, id, run.experiment):
            if used.run_seq < max(version.eased_seq, version.declared_seq):
                yield from compare("look-spent", test, used.run_seq, used.arm)


def compared_elsewhere(state: State, version: PlanVersion, baseline: Candidate, challenger: Candidate) -> str | None:
    """Another experiment that ran these arms on this very case list too early for any run of this one to bind."""
    plan = version.plan
    for used in _run_elsewhere(state, _paired_id(state, plan, (baseline, challenger)), plan.id):
        run = state.need(Run, used.run_seq)
        is_same_list = state.need(PlanVersion, run.plan_seq).plan.evidence.manifest == plan.evidence.manifest
        if is_same_list and run.seq < max(version.eased_seq, version.declared_seq):
            return run.experiment
    return None


def was_compared_before(state: State, plan: Plan, run: Run, arm: str, seq: int) -> bool:
    """Whether another experiment had run these arms on these very cases by that entry."""
    earlier = _run_elsewhere(state, _paired_id(state, plan, (run.arms[BASELINE], run.arms[arm])), plan.id)
    return any(one.run_seq < seq and state.need(Run, one.run_seq).profile.cases == run.profile.cases for one in earlier)


def _paired_id(state: State, plan: Plan, arms: tuple[Candidate, Candidate]) -> str:
    return id_of([plan.evidence.suite, sorted(candidate_key(state, one) for one in arms)])


def _comparison_ids(state: State, plan: Plan, run: Run, arm: str) -> dict[str, Likeness]:
    """Where the runs that may be the same test are listed, and what they must share to be so."""
    arms = run.arms[BASELINE], run.arms[arm]
    if plan.is_paired:
        return {_paired_id(state, plan, arms): "cases"}
    ids: dict[str, Likeness] = {}
    if run.arms[arm].identity:
        ids[id_of([plan.evidence.suite, sorted(id_of(identity_key(state, one)) for one in arms)])] = "cases"
    # The rows of warehouse summaries are metrics, and not units.
    return ids if plan.evidence.summaries else ids | {run.profile.cases: "assignment", RECENT_RANDOMIZED: "assignment"}


def newly_used(state: State, series: str, newest: str | None, run: Run, arm: str) -> UsedCases | None:
    """What a run adds to a series, unless that holds its cases already."""
    id = id_of([series, run.profile.cases, run.profile.baseline_count])
    return None if state.get(UsedCases, id) else UsedCases(id, run.seq, arm, newest)


def remember_comparisons(state: State, plan: Plan, run: Run) -> Iterator[Effect]:
    arms = {id: arm for arm in run.challengers for id in _comparison_ids(state, plan, run, arm)}
    for id, arm in arms.items():
        known = dict((state.get(Comparisons, id) or Comparisons(id)).experiments)
        if added := newly_used(state, f"{id}:{run.experiment}", known.pop(run.experiment, None), run, arm):
            # The experiment that asks is itself one of the recent ones.
            others = list(known.items())[-RECENT_RANDOMIZED_RUNS:] if id == RECENT_RANDOMIZED else known.items()
            yield added
            yield Comparisons(id, {**dict(others), run.experiment: added.id})


def _series(state: State, newest: str | None) -> Iterator[UsedCases]:
    while newest:
        yield (used := state.need(UsedCases, newest))
        newest = used.previous


def _run_elsewhere(state: State, id: str, experiment: str) -> Iterator[UsedCases]:
    """Newest first."""
    known = (state.get(Comparisons, id) or Comparisons(id)).experiments
    others = (_series(state, newest) for other, newest in known.items() if other != experiment)
    merged = merge(*others, key=lambda used: -used.run_seq)
    return islice(merged, RECENT_RANDOMIZED_RUNS if id == RECENT_RANDOMIZED else None)
