"""Which metrics held only passes and failures. It decides nothing: reports write their means as percentages."""

import numpy as np

from onrecord_schemas.plan import Bound, Plan
from onrecord_schemas.plan.expression import parse
from onrecord_workers.evidence import Evidence
from onrecord_workers.methods.evaluation.summaries import SummaryDataset


def pass_fail_metrics(plan: Plan, evidence: Evidence, arm: str) -> tuple[str, ...]:
    """Both values must occur, since a column of ones may as well be a cost."""
    columns = {name: str(read.value) for name, one in plan.metrics.items() if (read := parse(one.value)).is_column}
    if plan.evidence.summaries:
        summaries = SummaryDataset(plan, evidence)
        return tuple(name for name in sorted(columns) if _has_a_rates_variance(summaries, Bound(name), arm))
    return tuple(name for name in sorted(columns) if _holds_just_0_and_1(evidence, columns[name]))


def _has_a_rates_variance(summaries: SummaryDataset, bound: Bound, arm: str) -> bool:
    return summaries.is_pass_fail(bound, arm) and any(0 < mean < 1 for mean in summaries.means(bound.metric))


def _holds_just_0_and_1(evidence: Evidence, name: str) -> bool:
    zeros = ones = given = 0
    for rows in evidence.arms.values():
        if isinstance(column := rows.columns.get(name), np.ndarray):
            zeros += int(np.count_nonzero(column == 0))
            ones += int(np.count_nonzero(column == 1))
            given += int(np.count_nonzero(~np.isnan(column)))
    return 0 < ones < given == zeros + ones
