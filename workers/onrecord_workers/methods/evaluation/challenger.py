"""Reads the rule's bounds for one challenger."""

import re

import numpy as np
from msgspec.structs import replace

from onrecord_schemas import bars
from onrecord_schemas.base import Status
from onrecord_schemas.packet import (
    ChallengerResult,
    GuardrailReading,
    JudgeReading,
    PrimaryReading,
    Reading,
    ToleranceReading,
)
from onrecord_schemas.phrases import EVEN_SO
from onrecord_schemas.plan import BASELINE, Bound, Guardrail, Plan, Tolerance
from onrecord_schemas.steps import Readings, first_step
from onrecord_schemas.words import sentence, several
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.dataset import Dataset
from onrecord_workers.methods.evaluation.disposition import breach, conclude
from onrecord_workers.methods.evaluation.footing import footing
from onrecord_workers.methods.evaluation.judges import judge_reading, proxy_bounds
from onrecord_workers.methods.evaluation.labels import NO_CASES, listed


def challenger_result(dataset: Dataset, arm: str) -> ChallengerResult:
    plan = dataset.plan
    readings = Readings(
        _primary(dataset, arm),
        {name: _guardrail(dataset, plan.guardrails[name], arm) for name in sorted(plan.guardrails)},
        {name: read_tolerance(dataset, plan.tolerances[name], arm) for name in sorted(plan.tolerances)},
    )
    outcome, disposition, reason = conclude(plan, readings, dataset.interim)
    reason = sentence(f"with {plan.arms[arm].name}, {reason}" if len(plan.challengers) > 1 else reason)
    return ChallengerResult(
        outcome=outcome,
        disposition=disposition,
        reason=reason,
        primary=readings.primary,
        guardrails=readings.guardrails,
        tolerances=readings.tolerances,
        bundle=_bundle(plan, arm),
        judges=_judges(dataset, arm) if isinstance(dataset, CaseDataset) else {},
    )


def _judges(dataset: CaseDataset, arm: str) -> dict[str, JudgeReading]:
    return {
        name: judge_reading(dataset.cases(bound, arm), arm, dataset.question(bound), dataset.plan.weights_of(bound))
        for name, bound in sorted(proxy_bounds(dataset.plan).items())
    }


def invalid_result(dataset: Dataset, arm: str, reason: str) -> ChallengerResult:
    """What an invalid run still shows: a zero-tolerance breach stands, however broken the rest."""
    guardrails = {
        name: GuardrailReading(
            status="breached", zero_tolerance=True, cases=listed(dataset.evidence.ids, cases), case_count=len(cases)
        )
        for name, guardrail in sorted(dataset.plan.guardrails.items())
        if dataset.zero_tolerance(guardrail, arm) and (cases := dataset.breaches(guardrail, arm)) is not None
    }
    if guardrails:
        reason += f"{EVEN_SO}{several([breach(name, reading) for name, reading in guardrails.items()], ' and ')}"
    step = first_step(dataset.plan, Readings(PrimaryReading(), guardrails, {}, checks_passed=False))
    return ChallengerResult(
        outcome=step.outcome, disposition=step.disposition, reason=sentence(reason), guardrails=guardrails
    )


def _primary(dataset: Dataset, arm: str) -> PrimaryReading:
    plan = dataset.plan
    answer = dataset.read(plan.primary, arm)
    gains = losses = p = clusters = None
    if isinstance(dataset, CaseDataset) and dataset.layout.clusters:
        clusters = len(dataset.layout.units(dataset.cases(plan.primary, arm).read_cases))
    if isinstance(dataset, CaseDataset) and dataset.layout.paired:
        pairs = dataset.cases(plan.primary, arm)
        moved = pairs.movement()
        gains, losses = int(np.count_nonzero(moved > 0)), int(np.count_nonzero(moved < 0))
        # The exact test takes every pair as independent, and as worth the same.
        independent = not (plan.evidence.cluster or pairs.is_sampled) and not plan.weights_of(plan.primary)
        if independent and answer.n and pairs.pass_or_fail and np.array_equal(pairs.old.counted, pairs.new.counted):
            p = stats.mcnemar_p(gains, losses)
    return PrimaryReading(
        **answer.fields,
        **footing(dataset, plan.primary, arm, answer),
        gains=gains,
        losses=losses,
        mcnemar_p=p,
        case_worth=1 / answer.n if answer.n else None,
        clusters=clusters,
        icc=answer.estimate.icc,
        deff=answer.estimate.deff,
        n_eff=answer.estimate.n_eff,
        mde=answer.estimate.mde,
        quartiles=answer.quartiles,
    )


def _guardrail(dataset: Dataset, guardrail: Guardrail, arm: str) -> GuardrailReading:
    answer = dataset.read(guardrail, arm)
    status = _status(dataset, guardrail, arm, answer.reading)
    cases = NO_CASES if status == "held" else dataset.offenders(guardrail, arm)
    zero_tolerance = dataset.zero_tolerance(guardrail, arm)
    is_by_interval = bars.judged_by(dataset.plan, guardrail, zero_tolerance=zero_tolerance) == "interval"
    return GuardrailReading(
        **answer.fields,
        **(footing(dataset, guardrail, arm, answer) if is_by_interval else {}),
        status=status,
        zero_tolerance=zero_tolerance,
        cases=listed(dataset.evidence.ids, cases),
        case_count=len(cases),
        quartiles=answer.quartiles,
    )


def _status(dataset: Dataset, guardrail: Guardrail, arm: str, reading: Reading) -> Status:
    judged_by = bars.judged_by(dataset.plan, guardrail, zero_tolerance=dataset.zero_tolerance(guardrail, arm))
    judged_by = "interval" if judged_by == "observed" and dataset.is_peeking else judged_by
    status = bars.status(guardrail, reading, observed=judged_by != "interval")
    counted = judged_by == "count"
    if judged_by == "zero-tolerance":
        if dataset.breaches(guardrail, arm) is not None:
            return "breached"
        awaits_units = dataset.is_peeking and dataset.plan.looks_any_time
        return "unresolved" if awaits_units or dataset.unexamined(guardrail, arm) else status
    if status == "unresolved" and not counted and _rose_from_nothing(dataset, guardrail, arm, reading):
        return "breached"
    ceiling = counted and guardrail.compare == "challenger" and guardrail.at_most is not None
    if ceiling and status == "held" and any(dataset.unexamined(guardrail, key) for key in (BASELINE, arm)):
        return "unresolved"
    # While counting goes on, only a limit that is already passed is settled.
    passed = ceiling and guardrail.direction < 0 and status == "breached"
    return "unresolved" if counted and dataset.interim and not passed else status


def _rose_from_nothing(dataset: Dataset, guardrail: Guardrail, arm: str, reading: Reading) -> bool:
    """A ratio over a baseline of 0 is undefined, yet the difference shows how small it could be."""
    if (guardrail.compare, guardrail.across, reading.baseline) != ("ratio", "pooled", 0) or guardrail.at_most is None:
        return False
    rise = dataset.read(replace(guardrail, compare="difference"), arm).reading
    if rise.low is None or rise.estimate is None or rise.low <= 0:
        return False
    # The whole margin is put down to the baseline, which gives the least ratio that the interval allows.
    return rise.estimate > guardrail.at_most * (rise.estimate - rise.low)


def read_tolerance(dataset: Dataset, tolerance: Tolerance, arm: str) -> ToleranceReading:
    """A flaw in the measurement is read as observed and unweighted, in whichever arm has more of it."""
    estimate = dataset.read(Bound(tolerance.metric), arm, mix={}).estimate
    values = {"baseline": estimate.baseline, "challenger": estimate.challenger}
    if dataset.plan.design == "preference":
        del values["baseline"]
    known = [value for value in values.values() if value is not None]
    limit = tolerance.at_most if tolerance.ceiling is None else tolerance.ceiling
    if any(bars.side(value, limit) > 0 for value in known):
        own = (dataset.read(Bound(tolerance.metric, "challenger"), key, mix={}).estimate for key in (BASELINE, arm))
        is_sure = not dataset.is_peeking or any(one.low is not None and one.low > limit for one in own)
        return ToleranceReading(status="exceeded" if is_sure else "unresolved", **values)
    if len(known) < len(values):
        return ToleranceReading(status="unresolved", **values)
    return ToleranceReading(
        status="under-ceiling" if bars.side(max(known), tolerance.at_most) > 0 else "within", **values
    )


def _bundle(plan: Plan, arm: str) -> tuple[str, ...]:
    """The identity keys that differ from the baseline's, unless they are just the declared change."""
    old, new = plan.arms[BASELINE], plan.arms[arm]
    keys = (old.identity.keys() | new.identity.keys()) - {*old.per_run, *new.per_run}
    differing = {key for key in keys if old.identity.get(key) != new.identity.get(key)}
    if isinstance(plan.change, str):
        declared = keys & {plan.change, *re.findall(r"[\w-]+", plan.change.lower())}
    else:
        declared = set(plan.change)
    bundled = bool(differing - declared) if declared else len(differing) > 1
    return tuple(sorted(differing)) if bundled else ()
