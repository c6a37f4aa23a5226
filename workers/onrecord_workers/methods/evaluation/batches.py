"""Judges the part of a suite that has been run so far, in an order that the ledger drew (docs/stopping.md)."""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from onrecord_schemas import bars, boundaries
from onrecord_schemas.packet import BatchReading, ChallengerResult, Check, Packet
from onrecord_schemas.phrases import AHEAD_OF_BATCH, TOO_MANY_BLANKS, WIDENED
from onrecord_schemas.plan import BASELINE, Bound, Guardrail, Plan
from onrecord_schemas.small_samples import SPIKE
from onrecord_schemas.steps import position as place_of
from onrecord_schemas.words import FLATTERS, OVERSTATES, count
from onrecord_workers.evidence import SEGMENT, Codes, Evidence, Rows, Text
from onrecord_workers.evidence.manifest import listed_groups
from onrecord_workers.methods.evaluation.case_checks import naming, unlisted
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.challenger import challenger_result
from onrecord_workers.methods.evaluation.dataset import Answer
from onrecord_workers.methods.evaluation.edition import CURRENT, Edition
from onrecord_workers.methods.evaluation.labels import Mask, position
from onrecord_workers.methods.evaluation.value_checks import check_values


def baseline_labels(rows: Rows | None, name: str, listed: Mask | None) -> Text | None:
    """Each case's segment or cluster, if these rows give one for every listed case."""
    if rows is None or listed is None or not isinstance(column := rows.columns.get(name), Text):
        return None
    codes = np.full(len(listed), -1)
    np.maximum.at(codes, rows.case, column.codes)
    return Text(column.labels, codes) if codes[listed].min() >= 0 else None


def known_segments(evidence: Evidence) -> Text | None:
    """Those of the case list, or else of a whole baseline. Segments choose no sample, so they may come late."""
    listed = listed_groups(evidence).get(SEGMENT)
    return baseline_labels(evidence.arms.get(BASELINE), SEGMENT, evidence.listed) if listed is None else listed


def covered_by(guardrail: Guardrail, segments: Text | None) -> Mask | None:
    """The cases of the guardrail's segment, where those are known."""
    if segments is None or not guardrail.segment:
        return None
    inside: Mask = segments.codes == position(segments.labels, str(guardrail.segment))
    return inside


class BatchDataset(CaseDataset):
    """Its intervals rest on the look's sample alone. `held` is every row so far, where breaches and faults count."""

    def __init__(self, plan: Plan, evidence: Evidence, edition: Edition = CURRENT) -> None:
        assert evidence.look is not None
        self.at = evidence.look
        super().__init__(plan, evidence, edition)
        self.look, self.interim, self.whole_alpha = max(1, self.at.number), self.at.share < 1, self.alpha
        self.alpha = boundaries.deciding_level(self.whole_alpha, self.at.share)
        self.held = CaseDataset(plan, with_fields(evidence, look=None), edition)
        self.has_too_many_blanks = False

    @property
    def is_peeking(self) -> bool:
        return self.interim

    def read(self, bound: Bound, arm: str, against: str = BASELINE, mix: Mapping[str, float] | None = None) -> Answer:
        if isinstance(bound, Guardrail) and self.zero_tolerance(bound, arm):
            return self.held.read(bound, arm, against, mix)
        answer = super().read(bound, arm, against, mix)
        if not self.interim or not bound.bars:
            return answer
        if bound.across != "pooled":
            # Segments that have yet to come could move their median anywhere.
            return answer._replace(estimate=answer.estimate._replace(low=None, high=None))
        return self._with_room_for_a_collapse(answer, bound, arm)

    def _with_room_for_a_collapse(self, answer: Answer, bound: Bound, arm: str) -> Answer:
        """The cases still to come may hold a collapse that is too rare for the sample to have shown it."""
        found, pairs = answer.estimate, self.cases(bound, arm)
        is_bounded = pairs.limits or pairs.pass_or_fail or self.plan.metrics[bound.metric].summary != "mean"
        if is_bounded or found.estimate is None or found.challenger is None:
            return answer
        rate = -math.log(self.alpha / 2) / max(1, len(self.layout.units(pairs.all_cases)))
        room = rate * abs(found.estimate if bound.compare == "ratio" else found.challenger)
        if bound.at_least is not None and found.low is not None:
            found = found._replace(low=min(found.low, found.estimate - room))
        if bound.at_most is not None and found.high is not None and found.estimate is not None:
            found = found._replace(high=max(found.high, found.estimate + SPIKE * room))
        return answer._replace(estimate=found)

    def checks(self) -> dict[str, Check]:
        held, due = self.held.layout, self.at.sample | self.at.first
        frames = sorted(held.frames.items())
        absent = {f"absent from {arm}": frame.cases[(frame.counts == 0) & due[frame.cases]] for arm, frame in frames}
        # A fault in a row that is kept for a later batch could not be mended by then.
        checks = self.held.checks() | {"cases": naming(held, absent | unlisted(held))}
        measures = (self.held.measure(metric, arm) for metric in self.plan.judged_metrics for arm in self.plan.arms)
        if not self.interim or any(measure.rows.impossible.any() for measure in measures):
            return checks
        own = super().checks()
        checks = {name: own.get(name, one) if name in ("values", "position") else one for name, one in checks.items()}
        if not checks["values"].passed and (lenient := self._values_against_the_whole_suite()).passed:
            self.has_too_many_blanks, checks["values"] = True, lenient
        return checks

    def _values_against_the_whole_suite(self) -> Check:
        """Blanks that fall early by chance may still be within `max_missing` of the whole suite."""
        layout, metrics = copy(self.layout), self.plan.metrics.items()
        scaled = {name: replace(one, max_missing=min(1, one.max_missing / self.at.share)) for name, one in metrics}
        layout.plan = replace(self.plan, metrics=scaled)
        return check_values(layout, self.measure)["values"]

    def never_negative(self, metric: str, arm: str) -> bool:
        return self.held.never_negative(metric, arm)

    def breaches(self, guardrail: Guardrail, arm: str) -> Codes | None:
        return self.held.breaches(guardrail, arm)

    def unexamined(self, guardrail: Guardrail, arm: str) -> bool:
        if not self.interim or (covered := covered_by(guardrail, known_segments(self.evidence))) is None:
            return self.interim or super().unexamined(guardrail, arm)
        frame = self.held.layout.frames[arm]
        cases = frame.cases[(frame.counts == 0) | (self.held.measure(guardrail.metric, arm).lost > 0)]
        return bool(covered[cases].any())

    def is_in_doubt(self, arm: str) -> bool:
        """Whether all of the rows so far, read together, would not give the win that the look's sample does."""
        held = self.held.layout.frames[arm]
        if (self.at.sample | self.at.first)[held.cases[held.counts > 0]].all():
            return False
        whole = challenger_result(self.held, arm)
        is_breached = any(reading.status == "breached" for reading in whole.guardrails.values())
        return is_breached or not whole.primary or place_of(self.plan, whole.primary) not in ("right-side", "go-band")

    def is_out_of_reach(self, arm: str, result: ChallengerResult) -> bool:
        """Whether the whole suite would hardly meet the primary's bar, or that of a guardrail which is unresolved."""
        if self.has_too_many_blanks or (result.primary and result.primary.n < self.plan.n_min):
            return False
        z = boundaries.hopeless_below(self.whole_alpha, self.at.share)
        narrower = self.narrowed({})
        narrower.alpha = boundaries.level_at(z)

        def falls_short(bound: Bound) -> bool:
            reading = CaseDataset.read(narrower, bound, arm).reading
            if z < 0 or reading.low is None or reading.high is None:
                return z < 0 and bars.status(bound, reading) == "breached"
            return bars.status(bound, reading) != "held"

        return any(map(falls_short, [self.plan.primary, *self._guardrails_by_interval(result)]))

    def _guardrails_by_interval(self, result: ChallengerResult) -> Iterator[Guardrail]:
        for name, guardrail in self.plan.guardrails.items():
            reading = result.guardrails[name]
            judged_by = bars.judged_by(self.plan, guardrail, zero_tolerance=reading.zero_tolerance)
            if (judged_by, reading.status, guardrail.across) == ("interval", "unresolved", "pooled"):
                yield guardrail


def batch_result(dataset: BatchDataset, arm: str) -> ChallengerResult:
    """Says too whether the batches go on. A run that is judged on its own has no place in an order, and so no batch."""
    result, at = challenger_result(dataset, arm), dataset.at
    if not at.number:
        return result
    is_breach = any(one.zero_tolerance and one.status == "breached" for one in result.guardrails.values())
    is_settled = result.outcome != "INCONCLUSIVE" or result.aborted
    reason, goes_on = result.reason.removesuffix("."), dataset.interim and not is_settled
    if dataset.has_too_many_blanks and not (is_breach or result.aborted):
        reason, goes_on = f"So far, {TOO_MANY_BLANKS}", True
        result = replace(result, outcome="INCONCLUSIVE")
    elif result.outcome in ("CONFIRMED", "GO") and dataset.is_in_doubt(arm):
        reason, goes_on = f"{reason}, but {AHEAD_OF_BATCH}", True
        result = replace(result, outcome="INCONCLUSIVE")
    elif goes_on and dataset.is_out_of_reach(arm, result):
        reason, goes_on = f"{reason}; a win is out of reach, so the batches stop", False
    if goes_on:
        reason, result = f"{reason}; carry on with the next batch", replace(result, disposition="acquire-evidence")
    suite = int(np.count_nonzero(dataset.held.layout.expected))
    return replace(
        result, reason=f"{reason}.", batch=BatchReading(of=at.count, cases=dataset.size, suite=suite, goes_on=goes_on)
    )


def batch_caveats(dataset: BatchDataset, packet: Packet) -> Iterator[str]:
    if not dataset.interim or not (batch := packet.batch):
        return
    if not batch.goes_on:
        bias = FLATTERS if packet.outcome in ("CONFIRMED", "GO") else OVERSTATES
        yield f"the trial stopped after {batch.cases:,} of {count(batch.suite, 'case')}; {bias}"
    yield f"{WIDENED} near {dataset.plan.alpha:g} over {count(batch.of, 'look')}"
    if outside := dataset.held.layout.frames[packet.arm].counts.astype(bool).sum() - batch.cases:
        yield f"the results of {count(int(outside), 'further case')} can only show a breach, or hold a win back, so far"
    for name, guardrail in dataset.plan.guardrails.items():
        reading = packet.guardrails[name]
        judged_by = bars.judged_by(dataset.plan, guardrail, zero_tolerance=reading.zero_tolerance)
        if judged_by == "observed":
            yield f"until the whole suite has been run, guardrail {name} is read by its interval"
        elif judged_by != "interval" and reading.status == "unresolved":
            yield f"guardrail {name} can hold only once all of its cases have been run"
