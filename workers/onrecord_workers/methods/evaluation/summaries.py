"""Answers the rule's questions from a warehouse's n, mean and variance for each arm, metric and segment."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal

import numpy as np

from onrecord_schemas.packet import Check
from onrecord_schemas.plan import BASELINE, Bound, Guardrail, Plan
from onrecord_schemas.plan.expression import parse
from onrecord_schemas.words import count
from onrecord_workers.evidence import SEGMENT, Codes, Evidence, Rows, Text
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.checks import check, population_ratio, sample_ratio
from onrecord_workers.methods.evaluation.dataset import Answer, Dataset
from onrecord_workers.methods.evaluation.edition import CURRENT, Edition
from onrecord_workers.methods.evaluation.labels import NO_CASES, position
from onrecord_workers.methods.evaluation.measures import LARGEST

# For each segment, the n, mean and variance in each of its rows. A row that names no segment is under "".
Figures = dict[str, list[list[float]]]
NOBODY = stats.Moments(0, 0.0, 0.0)
_TOTAL_WORDS = {"total", "totals", "subtotal", "all", "overall", "everyone", "combined", "sum", "gesamt", "summe", "*"}
# A total may count a few units that no segment has, or that two have.
_STRAY_SHARE = 0.02


class SummaryDataset(Dataset):
    def __init__(self, plan: Plan, evidence: Evidence, edition: Edition = CURRENT) -> None:
        self._rows = {
            (name, arm): _rows(evidence, arm, str(parse(metric.value).value))
            for name, metric in plan.metrics.items()
            for arm in plan.arms
        }
        named = {segment for (name, _), rows in self._rows.items() if name in plan.judged_metrics for segment in rows}
        self.plan, self.segments = plan, sorted(named - {""}) if plan.evidence.segment else [""]
        self._sizes = self._sizes_in(None)
        super().__init__(plan, evidence, sum(self._sizes.values()), edition)

    def _part(self, metric: str, arm: str, segment: str) -> stats.Moments | None:
        """None unless there is just one row, and it could be true."""
        if len(rows := self._rows[metric, arm].get(segment, [])) != 1:
            return None
        n, mean, variance = rows[0]
        if segment and n == 0:
            return None if mean > 0 or variance > 0 else NOBODY
        # SQL gives no variance for a single unit.
        variance = 0.0 if segment and n == 1 and math.isnan(variance) else variance
        is_possible = 1 <= n < 2**48 and n % 1 == 0 and abs(mean) < LARGEST and 0 <= variance < LARGEST
        return stats.Moments(int(n), mean, variance) if is_possible else None

    def _moments(self, metric: str, arm: str, segment: str | None) -> stats.Moments:
        """Of one segment, or of them all together."""
        parts = [self._part(metric, arm, name) for name in (self.segments if segment is None else [segment])]
        filled = [part for part in parts if part and part.n]
        return stats.merged(filled) if filled and None not in parts else NOBODY

    def is_pass_fail(self, bound: Bound, arm: str) -> bool:
        return all(stats.is_rate(self._moments(bound.metric, key, bound.segment)) for key in (BASELINE, arm))

    def means(self, metric: str) -> list[float]:
        return [self._moments(metric, arm, None).mean for arm in self.plan.arms]

    def _sizes_in(self, segment: str | None) -> dict[str, int]:
        return {arm: self._moments(self.plan.primary.metric, arm, segment).n for arm in self.plan.arms}

    def read(self, bound: Bound, arm: str, against: str = BASELINE, mix: Mapping[str, float] | None = None) -> Answer:
        question, keys = self.question(bound), (against, arm)
        whole = self._compare(bound.metric, keys, bound.segment, question)
        if bound.across == "segment-median":
            parts = (self._compare(bound.metric, keys, segment, question) for segment in self.segments)
            return Answer.median_of(parts, whole, question)
        if not (mix := self.plan.weights_of(bound) if mix is None else mix):
            return whole
        shares = {segment: share for segment, share in sorted(mix.items()) if share}
        old, new = ([self._moments(bound.metric, key, segment) for segment in shares] for key in keys)
        return Answer.of(stats.from_strata(old, new, question._replace(shares=(*shares.values(),))), whole.n, question)

    def segment_sizes(self, bound: Bound, arm: str) -> dict[str, int]:
        arms, segments = (BASELINE, arm), filter(None, self.segments)
        return {name: sum(self._moments(bound.metric, key, name).n for key in arms) for name in segments}

    def _compare(self, metric: str, arms: tuple[str, str], segment: str | None, question: stats.Question) -> Answer:
        old, new = (self._moments(metric, arm, segment) for arm in arms)
        if not old.n or not new.n:
            return Answer(stats.Estimate(), 0)
        n = new.n if question.compare == "challenger" else old.n + new.n
        if question.summary != "sum":
            return Answer.of(stats.from_moments(old, new, question), n, question)
        # A rounded mean times n must not turn a count of 3 into 3.0001, which would breach "at most 3".
        totals = (moments.n * moments.mean for moments in (old, new))
        before, after = (stats.Sample(np.array([round(t) if abs(t - round(t)) < 1e-3 else t], float)) for t in totals)
        return Answer.of(stats.estimate(before, after, question), n, question)

    def checks(self) -> dict[str, Check]:
        plan = self.plan
        checks = {"values": check(list(self._unusable_rows()))}
        if not checks["values"].passed:
            return checks
        checks["srm"] = sample_ratio(plan, self._sizes)
        if plan.evidence.segment:
            checks["segments"] = check(list(self._totals()))
        if plan.weights:
            is_used = any(map(plan.weights_of, plan.bounds.values()))
            forgotten = [segment for segment in self.segments if is_used and segment not in plan.weights]
            checks["weights"] = check([f"segment {segment!r} has no weight" for segment in forgotten])
        if plan.primary.segment:
            checks["population"] = population_ratio(plan, self._sizes_in(plan.primary.segment))
        return checks

    def _unusable_rows(self) -> Iterator[str]:
        for name in sorted(self.plan.judged_metrics):
            low, high = self.plan.metrics[name].range or (-LARGEST, LARGEST)
            for arm in sorted(self.plan.arms):
                rows = self._rows[name, arm]
                if self.plan.evidence.segment and ("" in rows or not rows):
                    yield f"{arm} needs rows for {name} that each name a segment; leave out any row of totals"
                    continue
                for segment in self.segments:
                    what = f"{name} (segment {segment})" if segment else name
                    if (found := len(rows.get(segment, ()))) != 1:
                        yield f"{arm} has {count(found, 'row')} for {what}, not one{_cure(found, segment)}"
                    elif not (part := self._part(name, arm, segment)) or (part.n and not low <= part.mean <= high):
                        yield f"{what} in {arm} needs a whole n above 0, a mean in range and a variance of 0 or more"

    def _totals(self) -> Iterator[str]:
        cure = "so every unit would count twice; leave its rows out"
        parts = [
            {name: self._moments(self.plan.primary.metric, arm, name) for name in self.segments}
            for arm in self.plan.arms
        ]
        # No segment is larger than the total.
        largest = [max(part.n for part in arm.values()) for arm in parts]
        for segment in self.segments:
            if [arm[segment].n for arm in parts] != largest:
                continue
            others = [[part for name, part in arm.items() if name != segment and part.n] for arm in parts]
            if not all(others):
                continue
            words = set(re.findall(r"[a-z]+|\*", segment.casefold()))
            if all(_adds_up(arm[segment], rest) for arm, rest in zip(parts, others, strict=True)):
                yield f"segment {segment!r} is the total of the others, {cure}"
            elif words & _TOTAL_WORDS and not words & {"other", "others", "else"}:
                yield f"segment {segment!r} is named as a total, {cure}, or rename it if it is none"

    def breaches(self, guardrail: Guardrail, arm: str) -> Codes | None:
        by_segment = self._rows[guardrail.metric, arm].items()
        rows = (row for segment, some in by_segment if guardrail.segment in (None, segment) for row in some)
        # Values that vary about a mean of 0 include one above it, however far the mean was rounded.
        return NO_CASES if any(mean > 0 or (mean == 0 and variance > 0) for _, mean, variance in rows) else None


def _adds_up(total: stats.Moments, parts: list[stats.Moments]) -> bool:
    """Whether the parts have the total's n and mean, but for a few stray units and for rounding."""
    if len(parts) == 1:
        # Two real segments are often much alike, so only an exact copy is taken for a total.
        return parts == [total]
    whole = stats.merged(parts)
    if (strays := abs(total.n - whole.n)) > _STRAY_SHARE * total.n:
        return False
    last_digit = 10.0 ** min(int(Decimal(str(part.mean)).as_tuple().exponent) for part in (total, *parts))
    rounding = min(last_digit, 0.02 * abs(total.mean))
    shift = (3 * math.sqrt(strays * total.variance) + strays * abs(total.mean)) / total.n
    return math.isclose(total.mean, whole.mean, abs_tol=rounding + shift)


def _cure(rows: int, segment: str) -> str:
    if not rows:
        return "; if it has no units there, give a row with n = 0" if segment else ""
    segments = "" if segment else "if they are segments, name their column in evidence.segment; "
    return f"; {segments}if they are running totals, keep only the latest"


def _rows(evidence: Evidence, arm: str, metric: str) -> Figures:
    rows, code = evidence.arms.get(arm), position(evidence.ids, metric)
    if rows is None or code is None:
        return {}
    matching = np.flatnonzero(rows.case == code)
    columns = (rows.columns.get(name) for name in ("@n", "@mean", "@variance"))
    figures = np.column_stack(
        [c[matching] if isinstance(c, np.ndarray) else np.full(len(matching), np.nan) for c in columns]
    )
    found: Figures = defaultdict(list)
    for segment, row in zip(_segments_of(rows, matching), figures.tolist(), strict=True):
        found[segment].append(row)
    return dict(found)


def _segments_of(rows: Rows, which: Codes) -> list[str]:
    if not isinstance(column := rows.columns.get(SEGMENT), Text):
        return [""] * len(which)
    labels = [*column.labels.tolist(), ""]
    return [labels[code] for code in column.codes[which].tolist()]


def units_by_segment(rows: Rows) -> dict[str, float]:
    """An arm's greatest n in each segment, whatever the metric."""
    units: dict[str, float] = {}
    if isinstance(sizes := rows.columns.get("@n"), np.ndarray):
        for segment, n in zip(_segments_of(rows, np.arange(len(sizes))), np.nan_to_num(sizes).tolist(), strict=True):
            units[segment] = max(n, units.get(segment, 0.0))
    return units
