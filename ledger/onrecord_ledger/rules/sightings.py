"""Recognising a challenger's results by their marks: their columns' fingerprints and their files' digests."""

from collections.abc import Callable, Collection, Mapping

from onrecord_ledger.projections.documents import ConfirmedResults, PlanVersion, Run, Sighting, Trial
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.candidates import arm_of, candidate_key
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import label_columns, primary_columns
from onrecord_schemas.record.commands import Profile


def own_columns(run: Run, arm: str) -> set[str]:
    """The columns in which the arm differs from the baseline. The others describe the cases, not the results."""
    own, baseline = run.profile.fingerprints.get(arm, {}), run.profile.fingerprints.get(BASELINE, {})
    return {name for name, fingerprint in own.items() if fingerprint != baseline.get(name)}


def marks_of(run: Run, arm: str) -> list[str]:
    """Everything by which an arm's results can be recognised."""
    return [*run.profile.fingerprints.get(arm, {}).values(), *run.files.get(arm, ())]


def telling_marks(plan: Plan, run: Run, arm: str) -> list[str]:
    """The marks that other results would hardly share by chance."""
    return [*_telling_columns(plan, run, arm), *run.files.get(arm, ())]


def _telling_columns(plan: Plan, run: Run, arm: str) -> list[str]:
    names = own_columns(run, arm) - set(run.profile.constant.get(arm, ()))
    names &= {"@mean"} if plan.evidence.summaries else primary_columns(plan)
    return [run.profile.fingerprints[arm][name] for name in sorted(names)]


def confirmed_id(run: Run, mark: str) -> str:
    return f"{run.experiment}:{mark}"


def seen_before_the_rule(state: State, version: PlanVersion, run: Run, arm: str, harmless: Collection[int]) -> bool:
    """Whether these results, under any name, could have shaped the rule or the choice of challenger.

    The `harmless` runs were made under rules that are no harder to pass than this one.
    """
    plan, key = version.plan, candidate_key(state, run.arms[arm])

    def seen(mark: str) -> bool:
        sighting = state.need(Sighting, mark)
        if sighting.first_run_seq > max(version.eased_seq, version.declared_seq):
            return False
        if state.get(ConfirmedResults, confirmed_id(run, mark)) or sighting.first_run_seq in harmless:
            return False
        first = state.need(Run, sighting.first_run_seq)
        if first.seq < version.eased_seq or first.experiment != run.experiment:
            return True
        # Renaming the challenger must not turn the luckiest of its further tries into a first one.
        return sighting.denied and arm_of(state, first, key) is None

    return are_results_seen(plan, run, arm, seen)


def are_results_seen(plan: Plan, run: Run, arm: str, seen: Callable[[str], bool]) -> bool:
    """Whether the marks that were `seen` are enough to recognise the arm's results."""
    telling = _telling_columns(plan, run, arm)
    # Commit after commit may score just as the baseline does, and a batch may be a single case.
    if (plan.arms[arm].per_run or plan.runs_in_batches) and not telling:
        return False
    primary = [mark for name, mark in run.profile.fingerprints.get(arm, {}).items() if name in primary_columns(plan)]
    return any(map(seen, telling_marks(plan, run, arm))) or (bool(primary) and all(map(seen, primary)))


def unpooled_tries_with(state: State, plan: Plan, run: Run, arm: str, trial: Trial) -> tuple[int, ...]:
    """The runs, if any, in which the candidate brought these results as a further try that is not in its pool now."""
    key, pooled = candidate_key(state, run.arms[arm]), {part.seq for part in trial.pool}
    sightings = [state.need(Sighting, mark) for mark in _telling_columns(plan, run, arm)]
    firsts = [state.need(Run, one.first_run_seq) for one in sightings if one.denied and one.first_run_seq not in pooled]
    own = [first for first in firsts if first.experiment == run.experiment and arm_of(state, first, key)]
    return tuple(first.seq for first in own) if len(own) == len(sightings) else ()


def has_same_profile(plan: Plan, earlier: Profile, now: Profile, arms: Mapping[str, str]) -> bool:
    """Whether the primary's columns, and all others that both have, are equal. `arms` gives each arm's earlier key."""
    for key, earlier_key in arms.items():
        before, after = earlier.fingerprints.get(earlier_key, {}), now.fingerprints.get(key, {})
        needed = {"@mean"} if plan.evidence.summaries else primary_columns(plan)
        if (labels := label_columns(plan)) and after.keys() <= labels:
            # A sheet of labels holds none of the primary's other columns.
            needed = labels
        if not needed <= (shared := before.keys() & after.keys()) or any(
            before[name] != after[name] for name in shared
        ):
            return False
    return True
