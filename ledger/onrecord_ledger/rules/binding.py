"""Which verdict binds: was the rule there before the results, and was a look left? (docs/record.md)"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import Confirmed, Look, Looks, Mark, PlanVersion, Run, Seen, Submission
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.context import candidate_id
from onrecord_ledger.rules.results import has_confirmed, marks_of, own_columns, primary_columns, seen_before_the_rule
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import Result
from onrecord_schemas.record.events import NotBinding, VerdictRecorded

Overlaps = Mapping[str, int | None]


class OverlapUnknown(Refused):
    """Another run took a look while this one was being judged. The worker compares their cases and asks again."""


def bind(state: State, run: Run, result: Result, overlaps: Overlaps) -> tuple[NotBinding | None, int]:
    """Why the run does not bind, if it does not, and the run that first took its look."""
    version = state.need(PlanVersion, run.plan)
    plan = version.plan
    if result.finding.outcome == "INVALID":
        return "invalid", int(run.id)
    looks = [_look(state, version, run, arm, result, overlaps) for arm in plan.challengers]
    # The same evidence for the same challengers is no newer for being sent under another suite or baseline.
    first = state.get(Submission, _evidence_id(plan, run))
    since = min(first.run if first else int(run.id), *(since for _, since in looks))
    if plan.kind in ("screening", "exploratory"):
        return "screening" if plan.kind == "screening" else "exploratory", since
    if any(plan.arms[arm].preexisting for arm in plan.challengers):
        return "retrospective", since
    if any(seen_before_the_rule(state, version, run, arm) for arm in plan.challengers):
        return "seen", since
    return next((obstacle for obstacle, _ in looks if obstacle), None), since


def _evidence_id(plan: Plan, run: Run) -> str:
    return id_of([run.experiment, run.evidence, [run.arms[arm] for arm in plan.challengers]])


def _judged(version: PlanVersion, look: int, run: Run) -> tuple[str, str]:
    return f"judged:{version.rule}:{look}", f"judged:{version.rule}:{look}:{run.evidence}"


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
    plan = state.need(PlanVersion, run.plan).plan
    names = set(_look_columns(plan, run, arm))
    return [
        look
        for look in _looks(state, plan, run, arm).taken
        if names.intersection(look.columns)
        or (look.experiment == run.experiment and look.valid and not has_confirmed(state, run.experiment, look.run))
    ]


def _look(
    state: State, version: PlanVersion, run: Run, arm: str, result: Result, overlaps: Overlaps
) -> tuple[NotBinding | None, int]:
    for look in earlier_looks(state, run, arm):
        if look.cases != run.profile.cases and look.evidence not in overlaps:
            raise OverlapUnknown(f"the overlap with the cases of run {look.run} is missing")
        # Erased evidence cannot be compared, and counts as overlapping in part.
        shared = run.profile.count if look.cases == run.profile.cases else overlaps[look.evidence]
        covered = shared is not None and shared >= look.count
        if shared == 0 or (covered and not look.valid):
            continue
        if not look.valid:
            return "cases-shed", int(run.id)
        earlier = state.need(Run, look.run)
        if _same_results(earlier, run, arm):
            # Each rule sees a look once. Otherwise segments, clusters or a further column could be tried over again.
            judged, on_this_evidence = (state.get(Mark, id) for id in _judged(version, look.run, run))
            if judged and not on_this_evidence:
                return "look-spent", int(run.id)
            in_time = version.rule < look.run or has_confirmed(state, run.experiment, look.run)
            return None if in_time else "seen", look.run
        same_rule = state.need(PlanVersion, earlier.plan).rule == version.rule
        if not (same_rule and covered and 0 < look.interim < result.look):
            return "look-spent", int(run.id)
    return None, int(run.id)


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
    version, seq = state.need(PlanVersion, run.plan), int(run.id)
    plan, valid = version.plan, event.not_binding != "invalid"
    if valid:
        yield Submission(_evidence_id(plan, run), event.since)
    if event.binding:
        yield from map(Mark, _judged(version, event.since, run))
        # A look that fails an amended rule loses the credit of having confirmed, or it could be tried until it passes.
        yield Confirmed(f"{run.experiment}:{event.since}", result.finding.outcome == "CONFIRMED")
    for arm in plan.challengers:
        outcome = result.findings[arm].outcome
        # A peek between two planned looks does not bind, and neither does it end the experiment.
        carry_on = outcome == "INCONCLUSIVE" if event.binding else event.not_binding == "look-spent"
        interim = result.look if carry_on and result.look < len(plan.looks) else 0
        cases, names = (run.profile.cases, _cases_to_keep(plan, run)), _look_columns(plan, run, arm)
        look = Look(seq, run.experiment, run.evidence, *cases, names, valid, interim)
        looks = _looks(state, plan, run, arm)
        # A look that an earlier one already stands for need not lengthen the list.
        if not any(replace(known, run=seq, evidence=run.evidence) == look for known in looks.taken):
            yield replace(looks, taken=(*looks.taken, look))
        if event.binding and outcome == "CONFIRMED":
            yield from (Confirmed(f"{run.experiment}:{mark}") for key in (BASELINE, arm) for mark in marks_of(run, key))
        if event.not_binding in ("look-spent", "cases-shed"):
            sightings = (state.need(Seen, mark) for mark in marks_of(run, arm))
            yield from (replace(sighting, denied=seq) for sighting in sightings if sighting.first == seq)
