"""Which verdict binds: was the rule there before the results, and was a look left? (docs/rules-1.md)"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import ConfirmedResults, PlanVersion, Run, Sighting
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.sightings import confirmed_id, marks_of, own_columns, telling_marks
from onrecord_ledger.rules.v1.documents import FirstLook, Look, Looks, LookVerdicts, candidate_id
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import primary_columns
from onrecord_schemas.record.commands import Result
from onrecord_schemas.record.events import NotBinding, VerdictRecorded

Overlaps = Mapping[str, int | None]


def bind(state: State, run: Run, result: Result, overlaps: Overlaps) -> tuple[NotBinding | None, int]:
    """Why the run does not bind, if it does not, and the run that first took its look."""
    version = state.need(PlanVersion, run.plan_seq)
    plan = version.plan
    if result.finding.outcome == "INVALID":
        return "invalid", run.seq
    looks = [_look(state, version, run, arm, result, overlaps) for arm in plan.challengers]
    # The same evidence for the same challengers is no newer for being sent under another suite or baseline.
    first = state.get(FirstLook, _evidence_id(plan, run))
    first_run_seq = min(first.run_seq if first else run.seq, *(seq for _, seq in looks))
    if plan.kind in ("screening", "exploratory"):
        return "screening" if plan.kind == "screening" else "exploratory", first_run_seq
    if any(plan.arms[arm].preexisting for arm in plan.challengers):
        return "retrospective", first_run_seq
    if any(seen_before_the_rule(state, version, run, arm) for arm in plan.challengers):
        return "seen", first_run_seq
    return next((reason for reason, _ in looks if reason), None), first_run_seq


def _evidence_id(plan: Plan, run: Run) -> str:
    return id_of([run.experiment, run.evidence, [run.arms[arm] for arm in plan.challengers]])


def _verdicts(state: State, run: Run, first_run_seq: int) -> LookVerdicts:
    id = f"{run.experiment}:{first_run_seq}"
    return state.get(LookVerdicts, id) or LookVerdicts(id)


def _looks(state: State, plan: Plan, run: Run, arm: str) -> Looks:
    id = id_of([plan.evidence.suite, sorted(candidate_id(run.arms[key]) for key in (BASELINE, arm))])
    return state.get(Looks, id) or Looks(id)


def _look_columns(plan: Plan, run: Run, arm: str) -> tuple[str, ...]:
    primary = primary_columns(plan)
    names = primary & own_columns(run, arm) or primary
    # Readers match headers loosely, so another spelling is the same column.
    return tuple(sorted("".join(filter(str.isalnum, name.casefold())) for name in names))


def earlier_looks(state: State, run: Run, arm: str) -> list[Look]:
    """Those at the same column. Within an experiment, a look that did not confirm counts at any column."""
    plan = state.need(PlanVersion, run.plan_seq).plan
    names = set(_look_columns(plan, run, arm))
    return [
        look
        for look in _looks(state, plan, run, arm).taken
        if names.intersection(look.columns)
        or (look.experiment == run.experiment and look.valid and not _verdicts(state, run, look.run_seq).confirmed)
    ]


def _look(
    state: State, version: PlanVersion, run: Run, arm: str, result: Result, overlaps: Overlaps
) -> tuple[NotBinding | None, int]:
    for look in earlier_looks(state, run, arm):
        if look.cases != run.profile.cases and look.evidence not in overlaps:
            raise Refused(f"the overlap with the cases of run {look.run_seq} is missing")
        # Erased evidence cannot be compared, and counts as overlapping in part.
        shared = run.profile.count if look.cases == run.profile.cases else overlaps[look.evidence]
        covered = shared is not None and shared >= look.count
        if shared == 0 or (covered and not look.valid):
            continue
        if not look.valid:
            return "cases-shed", run.seq
        earlier = state.need(Run, look.run_seq)
        if _same_results(earlier, run, arm):
            # Each rule sees a look once. Otherwise segments, clusters or a further column could be tried over again.
            judged = _verdicts(state, run, look.run_seq).evidence.get(version.rule_seq)
            if judged and run.evidence not in judged:
                return "look-spent", run.seq
            in_time = version.rule_seq < look.run_seq or _verdicts(state, run, look.run_seq).confirmed
            return None if in_time else "seen", look.run_seq
        same_rule = state.need(PlanVersion, earlier.plan_seq).rule_seq == version.rule_seq
        is_next_planned_look = same_rule and covered and look.interim is not None and look.interim < result.look
        if not is_next_planned_look:
            return "look-spent", run.seq
    return None, run.seq


def _same_results(earlier: Run, run: Run, arm: str) -> bool:
    """Both arms agree in every column that the two runs share."""
    for key in (BASELINE, arm):
        now = run.profile.fingerprints[key]
        keys = [name for name, candidate in earlier.arms.items() if candidate == run.arms[key]]
        before = earlier.profile.fingerprints[key if key in keys else keys[0]]
        shared = now.keys() & before.keys()
        if not shared or any(now[name] != before[name] for name in shared):
            return False
    return earlier.profile.cases == run.profile.cases


def _cases_to_keep(plan: Plan, run: Run) -> int:
    """How many of a run's cases a later one must hold. Removing a stray row is not shedding a case."""
    profile = run.profile
    if plan.evidence.manifest or plan.design == "randomized":
        return profile.count
    return min(profile.baseline_count, plan.evidence.count or profile.count)


def remember(state: State, run: Run, result: Result, event: VerdictRecorded) -> Iterator[Effect]:
    """What later runs must know of this one."""
    version, seq = state.need(PlanVersion, run.plan_seq), run.seq
    plan, valid = version.plan, event.not_binding != "invalid"
    if valid:
        yield FirstLook(_evidence_id(plan, run), event.first_run_seq)
    if event.binding:
        verdicts = _verdicts(state, run, event.first_run_seq)
        judged = {*verdicts.evidence.get(version.rule_seq, ()), run.evidence}
        evidence = verdicts.evidence | {version.rule_seq: tuple(sorted(judged))}
        # A look that fails an amended rule loses the credit of having confirmed, or it could be tried until it passes.
        yield LookVerdicts(verdicts.id, evidence, confirmed=result.finding.outcome == "CONFIRMED")
    for arm in plan.challengers:
        outcome = result.findings[arm].outcome
        # A peek between two planned looks does not bind, and neither does it end the experiment.
        carry_on = outcome == "INCONCLUSIVE" if event.binding else event.not_binding == "look-spent"
        interim = result.look if carry_on and result.look < len(plan.looks) else None
        cases, names = (run.profile.cases, _cases_to_keep(plan, run)), _look_columns(plan, run, arm)
        look = Look(seq, run.experiment, run.evidence, *cases, names, valid, interim)
        looks = _looks(state, plan, run, arm)
        # A look that an earlier one already stands for need not lengthen the list.
        if not any(replace(known, run_seq=seq, evidence=run.evidence) == look for known in looks.taken):
            yield replace(looks, taken=(*looks.taken, look))
        if event.binding and outcome == "CONFIRMED":
            yield from (
                ConfirmedResults(confirmed_id(run, mark)) for key in (BASELINE, arm) for mark in marks_of(run, key)
            )
        if event.not_binding in ("look-spent", "cases-shed"):
            sightings = (state.need(Sighting, mark) for mark in marks_of(run, arm))
            yield from (replace(sighting, denied=True) for sighting in sightings if sighting.first_run_seq == seq)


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
