"""From a run and what the rules ask of it, to its packet. The worker and the auditor both call `judge_trials`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace as with_fields
from functools import cache, lru_cache
from itertools import zip_longest
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from onrecord_ledger.log.hashing import digest_of, plan_hash
from onrecord_ledger.queries.runs import RunToJudge, step_for
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import ChallengerResult, Check, Packet
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import label_columns
from onrecord_schemas.power import closeness
from onrecord_schemas.record.commands import Clash, TrialReport
from onrecord_schemas.record.events import Try
from onrecord_schemas.record.tasks import Draw, PooledRun, StoredBaseline, TrialTask
from onrecord_schemas.words import count
from onrecord_workers.evidence import Evidence, decode
from onrecord_workers.methods import method
from onrecord_workers.methods.evaluation.disposition import merit
from onrecord_workers.methods.results import finding_of, harmed_in
from onrecord_workers.trials.baseline import joined
from onrecord_workers.trials.clashes import clashes
from onrecord_workers.trials.labelling import UNCHANGED, pooled_with_labels
from onrecord_workers.trials.order import own_look
from onrecord_workers.trials.pass_fail import pass_fail_metrics
from onrecord_workers.trials.pool import Earlier, Pool, pooled
from onrecord_workers.trials.references import References

Load = Callable[[str], Evidence]

# These are about one run's file, and would misfire on rows that several runs gave.
_CHECKS_OF_ONE_RUN = ("identity", "duplicates", "repeats")


class Judgement(NamedTuple):
    packet: Packet
    reports: dict[str, TrialReport]


class _Judged(NamedTuple):
    """A packet, on this plan and evidence, that holds one challenger's result as its own or as a rival's."""

    packet: Packet
    plan: Plan
    evidence: Evidence
    report: TrialReport


def evidence_loader(read: Callable[[str], bytes]) -> Load:
    def load(hash: str) -> Evidence:
        try:
            return decode(read(hash))
        except (ValueError, msgspec.DecodeError) as error:
            raise Refused(f"the evidence {hash} of an earlier run cannot be read") from error

    return load


def find_clashes(run: RunToJudge, own: Evidence, load: Load, load_ids: Load) -> dict[str, Clash | None]:
    """Each challenger's first clash. `load_ids` may leave out the arms."""
    # Rivals mostly have the same comparisons, so those are taken in step, and each is read once.
    read = lru_cache(maxsize=1)(lambda hash, test: (load_ids if test == "cases" else load)(hash))
    found: dict[str, Clash | None] = dict.fromkeys(run.tasks)
    for step in zip_longest(*(task.comparisons for task in run.tasks.values())):
        for (arm, task), one in zip(run.tasks.items(), step, strict=True):
            if found[arm] or not (one and one.evidence):
                continue
            owes = any(part.validity != "valid" for part in task.pool[-1:])
            if clashes(run.plan, one, read(one.evidence, one.test), own, arm, owes=owes):
                found[arm] = one.clash
    return found


def judge_trials(run: RunToJudge, own: Evidence, load: Load, found: Mapping[str, Clash | None]) -> Judgement:
    """Challengers whose trials are alike are judged together. The packet is about the one that stands best."""
    groups: dict[object, list[str]] = {}
    for arm, task in run.tasks.items():
        pool = tuple((part.seq, part.validity) for part in task.pool)
        alike = task.state, task.barred, found[arm], task.draw, task.open_look, task.seed, task.looks_taken, pool
        # Against a stored baseline, each challenger has readings of its own to meet.
        groups.setdefault(arm if task.baseline else alike, []).append(arm)
    judged: dict[str, _Judged] = {}
    for arms in groups.values():
        judged |= _judge_group(run, arms, own, load, found[arms[0]])
        if len(arms) > 1 and run.plan.is_paired:
            # A fault in one rival's rows must not hide another's bad news.
            for arm in (arm for arm in arms if judged[arm].packet.outcome == "INVALID"):
                apart = _judge_group(run, [arm], own, load, found[arm])[arm]
                judged[arm] = apart if _is_bad_news(apart.packet, arm) else judged[arm]
    reports = {arm: _completed(run, one, arm) for arm, one in judged.items()}
    chosen = min(run.tasks, key=lambda arm: _rank(run.tasks[arm], judged[arm]._replace(report=reports[arm]), arm))
    packet = _about(run, judged[chosen], chosen)
    rivals = {arm: _result(one.packet, arm) for arm, one in judged.items() if arm != chosen}
    if packet.plan_hash != (whole_plan := plan_hash(run.plan)):
        hashes = {arm: one.packet.result_hash for arm, one in judged.items()}
        packet = replace(packet, plan_hash=whole_plan, result_hash=digest_of([whole_plan, chosen, hashes]))
    return Judgement(replace(packet, rivals=rivals), reports)


def pool_for(
    plan: Plan,
    arms: Sequence[str],
    earlier: Sequence[PooledRun],
    own: Evidence,
    load: Load,
    draw: Draw | None = None,
    *,
    seed: str | None = None,
    baseline: StoredBaseline | None = None,
    free: bool = False,
) -> tuple[Plan, Pool]:
    """The plan narrowed to these challengers, and their evidence."""
    plan, runs = _runs_of(plan, arms, earlier, own, load)
    both = joined(plan, baseline or StoredBaseline(), runs, own, load, free=free)
    return plan, _pool_of(plan, both.earlier, both.own, draw, seed, free)


def _pool_of(
    plan: Plan, runs: Sequence[Earlier], own: Evidence, draw: Draw | None, seed: str | None, free: bool
) -> Pool:
    if label_columns(plan):
        return pooled_with_labels(plan, runs, own, draw)
    return pooled(plan, runs, own, seed, free=free)


def _runs_of(
    plan: Plan, arms: Sequence[str], earlier: Sequence[PooledRun], own: Evidence, load: Load
) -> tuple[Plan, list[Earlier]]:
    """An ablation stays if every run could have held it."""
    keys = [BASELINE, *arms]
    keys += [
        key
        for key, arm in plan.arms.items()
        if arm.role == "ablation" and (earlier or key in own.arms) and all(key in part.arms for part in earlier)
    ]
    narrowed, runs = _narrowed(plan, keys), []
    for part in earlier:
        evidence = load(part.evidence)
        rows = {key: evidence.arms[its] for key, its in part.arms.items() if key in keys and its in evidence.arms}
        runs.append(Earlier(part, with_fields(evidence, arms=rows)))
    return narrowed, runs


def _narrowed(plan: Plan, keys: Sequence[str]) -> Plan:
    """Each challenger keeps the share of `alpha` that it has among all of them."""
    if set(keys) == plan.arms.keys():
        return plan
    interaction = plan.interaction if set(plan.interaction or ()) <= set(keys) else None
    narrowed = replace(plan, arms={key: plan.arms[key] for key in keys}, interaction=interaction)
    if plan.looks_any_time:
        # A rival that drops out takes its part of the horizon with it, so the others' looks go on where they were.
        part = sum(plan.arms[key].share for key in keys) / sum(arm.share for arm in plan.arms.values())
        narrowed = replace(narrowed, horizon=max(1, round(plan.horizon_cases * part)))
    return replace(narrowed, alpha=plan.alpha * len(narrowed.challengers) / len(plan.challengers))


def _at_level(run: RunToJudge) -> Plan:
    return replace(run.plan, alpha=(run.attempt or Try()).level(run.plan.alpha))


def _judge_group(
    run: RunToJudge, arms: list[str], own: Evidence, load: Load, clash: Clash | None
) -> dict[str, _Judged]:
    task, chosen = run.tasks[arms[0]], method(run.method)
    pools = task.state == "undecided" and not (task.barred or clash)
    earlier = [
        replace(parts[0], arms={key: its for part in parts for key, its in part.arms.items()})
        for parts in zip(*(run.tasks[arm].pool for arm in arms if pools), strict=True)
    ]
    load = cache(load)
    plan, runs = _runs_of(_at_level(run), arms, earlier, own, load)
    free = run.attempt is not None and run.attempt.free
    both = joined(plan, stored := task.baseline or StoredBaseline(), runs, own, load, free=free)
    draw, seed = (task.draw, task.seed) if pools else (None, None)
    pool = _pool_of(plan, both.earlier, both.own, draw, seed, free)
    pool = pool._replace(adds=pool.adds or both.adds or stored.is_new)
    if task.baseline:
        chosen = chosen._replace(evaluate=References(chosen.evaluate, plan, stored, both, load).evaluate)
    if not pools:
        pool = pool._replace(alone=with_fields(pool.alone, look=own_look(plan, pool.alone)))
    elif taken := task.looks_taken:
        pool = pool._replace(
            evidence=with_fields(pool.evidence, looks_taken=taken), alone=with_fields(pool.alone, looks_taken=taken)
        )
    alone = chosen.evaluate(plan, pool.alone, run.evidence, {})
    if task.full and pools and not pool.replaces_all:
        pools, clash = False, "pool-full"
    by_itself = _Judged(alone, plan, pool.alone, TrialReport(clash=clash))
    own_checks = {name: alone.checks.get(name, Check(passed=True)) for name in _CHECKS_OF_ONE_RUN}
    if not pools or not all(check.passed for check in own_checks.values()):
        return dict.fromkeys(arms, by_itself)
    packet = (
        chosen.evaluate(plan, pool.evidence, run.evidence, own_checks | pool.checks)
        if earlier or pool.checks
        else alone
    )
    incomplete = packet.outcome == "INVALID" and chosen.has_only_gaps(plan, pool.evidence, packet)
    # A test whose assignment was broken must be able to start again, so a debt keeps none of its rows.
    incomplete &= plan.is_paired or all(check.passed for check in pool.checks.values())
    if pool.left_out:
        caveat = f"further results for {count(pool.left_out, 'known case')} are left out until this try has ended"
        packet = replace(packet, caveats=(*packet.caveats, caveat))
    opening = seed is None and pool.evidence.look is not None
    report = TrialReport(pooled=True, adds=pool.adds, incomplete=incomplete, opening=opening)
    together = _Judged(packet, plan, pool.evidence, report)

    hidden = [
        _Judged(chosen.evaluate(its_plan, evidence, run.evidence, own_checks), its_plan, evidence, together.report)
        for its_plan, evidence in (pool.hidden if packet.outcome != "INVALID" else ())
    ]

    def verdict_on(arm: str) -> _Judged:
        """Pooling averages no bad news away."""
        apart, within = (finding_of(_result(one, arm)) for one in (alone, packet))
        if set(apart.zero_tolerance_breaches) - set(within.zero_tolerance_breaches):
            return by_itself
        if _is_bad_news(packet, arm):
            return together
        is_whole_repeat = pool.is_repeat and all(one.passed for name, one in pool.checks.items() if name != UNCHANGED)
        if is_whole_repeat and _is_bad_news(alone, arm):
            return by_itself
        return next((one for one in hidden if _is_bad_news(one.packet, arm)), together)

    return {arm: verdict_on(arm) for arm in arms}


def _is_bad_news(packet: Packet, arm: str) -> bool:
    result = _result(packet, arm)
    return finding_of(result).fails or (result.aborted and result.outcome != "INVALID")


def _result(packet: Packet, arm: str) -> ChallengerResult:
    if arm != packet.arm:
        return packet.rivals[arm]
    return ChallengerResult(**{name: getattr(packet, name) for name in ChallengerResult.__struct_fields__})


def _about(run: RunToJudge, judged: _Judged, arm: str) -> Packet:
    """A packet that describes this challenger in full."""
    if judged.packet.arm == arm:
        return judged.packet
    plan = _narrowed(judged.plan, [BASELINE, arm])
    evidence = with_fields(
        judged.evidence, arms={k: rows for k, rows in judged.evidence.arms.items() if k in plan.arms}
    )
    return method(run.method).evaluate(plan, evidence, run.evidence, judged.packet.checks)


def _completed(run: RunToJudge, judged: _Judged, arm: str) -> TrialReport:
    result = _result(judged.packet, arm)
    has_segments = run.plan.evidence.segment and result.outcome != "INVALID"
    return replace(
        judged.report,
        aborted=result.aborted and result.outcome == "INCONCLUSIVE",
        unlabelled=any(judge.lacks_labels for judge in result.judges.values()),
        look=judged.packet.look,
        more_batches=_has_more_batches(result),
        taken=judged.packet.taken,
        closeness=closeness(run.plan, result, judged.packet.alpha or run.plan.alpha),
        harmed=harmed_in(_about(run, judged, arm)) if has_segments else (),
        extends_baseline=bool(result.stored_baseline and result.stored_baseline.extended),
        pass_fail=() if result.outcome == "INVALID" else pass_fail_metrics(judged.plan, judged.evidence, arm),
        read_shared=bool(result.stored_baseline and result.stored_baseline.shared),
    )


def _has_more_batches(result: ChallengerResult) -> bool:
    """An early win leaves its order open, so that the batches can go on under a stricter rule."""
    batch = result.batch
    return batch is not None and (batch.goes_on or (batch.stopped_early and finding_of(result).passes))


def _rank(task: TrialTask, judged: _Judged, arm: str) -> tuple[int, bool, float]:
    """Lower for a trial that stands better after this run. Among equals, the method's own choice comes first."""
    result = _result(judged.packet, arm)
    finding = finding_of(result)
    step = step_for(task, finding, judged.report)
    if step.effect == "refuted" or task.state == "refuted":
        standing = 2 if step.effect == "refuted" and task.state != "refuted" else 4
    elif step.effect == "watched" or (step.effect == "judged" and finding.passes):
        standing = 0
    else:
        standing = 3 if finding.outcome == "INVALID" else 1
    # Those that met a stored baseline were judged apart, so the method chose none among them.
    lead = float(f"{merit(judged.plan.primary, finding.estimate):.9g}") if task.baseline else 0.0
    return standing, judged.packet.arm != arm, -lead
