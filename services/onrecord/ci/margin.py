"""Refuses a no-worse bar that would let anything pass, because a collapse would meet it."""

import numpy as np

from onrecord.plans.sample_size import of_baseline
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_workers.evidence import Evidence
from onrecord_workers.methods.evaluation.measures import is_binary


def require_room(plan: Plan, margin: float, evidence: Evidence) -> None:
    """`evidence` holds the baseline alone."""
    primary = plan.primary
    with np.errstate(all="ignore"):
        measured = of_baseline(plan, evidence).measure(primary.metric, BASELINE).scored
    if not len(values := measured.values[measured.counted]):
        raise Refused(f"no case has a value of {primary.metric}, so there is nothing to set the margin against")
    if plan.metrics[primary.metric].summary == "sum":
        return
    per = len(values) if measured.per is None else measured.per.sum()
    mean, (low, high) = values.sum() / (per or 1), measured.limits or (min(0.0, values.min()), np.inf)
    # Values that all lie between 0 and 1 may be seconds, but then no margin that is meant is a whole unit.
    if not measured.limits and low == 0 and (is_binary(values) or (values.max() <= 1 <= margin)):
        high = 1.0
    worst = low if primary.direction > 0 else high
    room = abs(mean - worst) / (abs(mean) or 1 if primary.compare == "ratio" else 1)
    if margin >= room:
        raise Refused(
            f"{primary.metric} is {mean:.3g}, so with --margin {margin:g} a commit that took it to {worst:.3g} would "
            f"pass. Give less than {room:.3g}, in the metric's own units: 5 points of a rate is 0.05"
        )
