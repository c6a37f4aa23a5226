"""A guessed plan confirms no saving on a sample that could be hiding its dearest cases (docs/methods.md)."""

import numpy as np
from msgspec.structs import replace

from onrecord.plans.direction import names_an_expense
from onrecord_schemas.plan import BASELINE, CHALLENGER, Plan
from onrecord_schemas.rates import rates_of
from onrecord_schemas.small_samples import enough_units
from onrecord_workers.evidence import Evidence
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.measures import is_binary


def of_baseline(plan: Plan, evidence: Evidence) -> CaseDataset:
    """The baseline's results in the place of both arms."""
    return CaseDataset(plan, Evidence(evidence.ids, dict.fromkeys((BASELINE, CHALLENGER), evidence.arms[BASELINE])))


def may_hide_a_spike(plan: Plan, evidence: Evidence | None) -> bool:
    """With no results, only its name tells a cost from a pass/fail metric."""
    name = plan.primary.metric
    if evidence is None:
        return name not in rates_of(plan) and names_an_expense(plan.metrics[name].value)
    if plan.primary.direction > 0 or len(evidence.ids) >= enough_units(plan.alpha):
        return False
    with np.errstate(all="ignore"):
        measured = of_baseline(plan, evidence).measure(name, BASELINE).scored
    return not is_binary(measured.values[measured.counted])


def with_enough_cases(plan: Plan, remarks: list[str]) -> Plan:
    """A score can fall only to zero, but nothing says how far a cost or a score near 0 can rise."""
    name, enough = plan.primary.metric, enough_units(plan.alpha)
    if plan.primary.direction > 0 or plan.metrics[name].range:
        return plan
    remarks.append(
        f"Fewer than {enough} cases can hide a rare high {name}, so the plan has n_min = {enough}. Run that many, or "
        "give the metric a `range` with the most that a case can reach, and remove n_min."
    )
    return replace(plan, n_min=enough)
