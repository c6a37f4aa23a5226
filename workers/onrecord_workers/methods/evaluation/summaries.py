"""Answers the rule's questions from a warehouse's n, mean and variance for each arm and metric."""

from collections.abc import Mapping

import numpy as np

from onrecord_schemas.packet import Check
from onrecord_schemas.plan import BASELINE, Bound, Guardrail, Plan
from onrecord_schemas.plan.expression import parse
from onrecord_workers.evidence import Codes, Evidence, Numbers
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.checks import check, sample_ratio
from onrecord_workers.methods.evaluation.dataset import Answer, Dataset
from onrecord_workers.methods.evaluation.labels import NO_CASES, position
from onrecord_workers.methods.evaluation.measures import LARGEST


class SummaryDataset(Dataset):
    def __init__(self, plan: Plan, evidence: Evidence) -> None:
        self._rows = {
            (name, arm): _rows(evidence, arm, str(parse(metric.value).value))
            for name, metric in plan.metrics.items()
            for arm in plan.arms
        }
        self._sizes = {
            arm: moments.n if (moments := self._moments(plan.primary.metric, arm)) else 0 for arm in plan.arms
        }
        super().__init__(plan, evidence, sum(self._sizes.values()))

    def _moments(self, metric: str, arm: str) -> stats.Moments | None:
        if len(rows := self._rows[metric, arm]) != 1 or not np.all(np.abs(rows) < LARGEST):
            return None
        n, mean, variance = rows[0].tolist()
        return stats.Moments(int(n), mean, variance) if 1 <= n < 2**48 and n % 1 == 0 and variance >= 0 else None

    def read(self, bound: Bound, arm: str, against: str = BASELINE, mix: Mapping[str, float] | None = None) -> Answer:
        old, new = self._moments(bound.metric, against), self._moments(bound.metric, arm)
        if not old or not new:
            return Answer(stats.Estimate(), 0)
        question = self.question(bound)
        n = new.n if bound.compare == "challenger" else old.n + new.n
        if question.summary != "sum":
            return Answer.of(stats.from_moments(old, new, question), n, question)
        # A rounded mean times n must not turn a count of 3 into 3.0001, which would breach "at most 3".
        totals = (moments.n * moments.mean for moments in (old, new))
        before, after = (stats.Sample(np.array([round(t) if abs(t - round(t)) < 1e-3 else t], float)) for t in totals)
        return Answer.of(stats.estimate(before, after, question), n, question)

    def checks(self) -> dict[str, Check]:
        problems = []
        for name in sorted(self.plan.judged_metrics):
            low, high = self.plan.metrics[name].range or (-LARGEST, LARGEST)
            for arm in sorted(self.plan.arms):
                if (count := len(self._rows[name, arm])) != 1:
                    problems.append(f"{arm} has {count} rows for {name}, not one")
                elif not (moments := self._moments(name, arm)) or not low <= moments.mean <= high:
                    problems.append(
                        f"{name} in {arm} needs a whole n above 0, a mean in range and a variance of 0 or more"
                    )
        checks = {"values": check(problems)}
        return checks if problems else checks | {"srm": sample_ratio(self.plan, self._sizes)}

    def breaches(self, guardrail: Guardrail, arm: str) -> Codes | None:
        # Values that vary about a mean of 0 include one above it, however far the mean was rounded.
        _, means, variances = self._rows[guardrail.metric, arm].T
        return NO_CASES if np.any((means > 0) | ((means == 0) & (variances > 0))) else None


def _rows(evidence: Evidence, arm: str, metric: str) -> Numbers:
    """The n, mean and variance in each row that an arm has for a metric."""
    rows, code = evidence.arms.get(arm), position(evidence.ids, metric)
    if rows is None or code is None:
        return np.empty((0, 3))
    matching = rows.case == code
    columns = (rows.columns.get(name) for name in ("@n", "@mean", "@variance"))
    return np.column_stack(
        [c[matching] if isinstance(c, np.ndarray) else np.full(matching.sum(), np.nan) for c in columns]
    )
