"""Recognising a challenger's results by their content, and whether they were known before the rule."""

from onrecord_ledger.projections.documents import ConfirmedResults, PlanVersion, Run, Sighting
from onrecord_ledger.projections.state import State
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.expression import columns


def primary_columns(plan: Plan) -> set[str]:
    metric = plan.metrics[plan.primary.metric]
    return {name for source in (metric.value, metric.where, metric.per) if source for name in columns(source)}


def own_columns(run: Run, arm: str) -> set[str]:
    """The columns in which the arm differs from the baseline. The others describe the cases, not the results."""
    own, baseline = run.profile.fingerprints[arm], run.profile.fingerprints[BASELINE]
    return {name for name, fingerprint in own.items() if fingerprint != baseline.get(name)}


def marks_of(run: Run, arm: str) -> list[str]:
    """Everything by which an arm's results can be recognised."""
    return [*run.profile.fingerprints[arm].values(), *run.files.get(arm, ())]


def telling_marks(plan: Plan, run: Run, arm: str) -> list[str]:
    """The marks that other results would hardly share by chance."""
    names = own_columns(run, arm) - set(run.profile.constant.get(arm, ()))
    names &= {"@mean"} if plan.evidence.summaries else primary_columns(plan)
    return [*(run.profile.fingerprints[arm][name] for name in sorted(names)), *run.files.get(arm, ())]


def confirmed_id(run: Run, mark: str) -> str:
    return f"{run.experiment}:{mark}"


def seen_before_the_rule(state: State, version: PlanVersion, run: Run, arm: str) -> bool:
    def seen(mark: str) -> bool:
        sighting = state.need(Sighting, mark)
        # Renaming the challenger must not give a second try the look that it was denied.
        early = sighting.first_run_seq < version.rule_seq or (
            sighting.denied and sighting.first_run_seq < version.declared_seq
        )
        return early and state.get(ConfirmedResults, confirmed_id(run, mark)) is None

    primary = [mark for name, mark in run.profile.fingerprints[arm].items() if name in primary_columns(version.plan)]
    return any(map(seen, telling_marks(version.plan, run, arm))) or (bool(primary) and all(map(seen, primary)))
