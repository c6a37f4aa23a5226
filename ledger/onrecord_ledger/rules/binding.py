"""Which verdict binds: was the rule there before the results, and was a look left? (docs/record.md)"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from onrecord_ledger.documents import Look, Looks, Mark, PlanVersion, Run, Seen
from onrecord_ledger.hashing import id_of
from onrecord_ledger.rules.act import candidate_id
from onrecord_ledger.rules.runs import marks_of
from onrecord_ledger.state import Effect, State
from onrecord_schemas.commands import Result
from onrecord_schemas.errors import Refused
from onrecord_schemas.events import NotBinding, VerdictRecorded
from onrecord_schemas.expression import columns
from onrecord_schemas.plan import BASELINE, Plan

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
    since = min(since for _, since in looks)
    if plan.kind in ("screening", "exploratory"):
        return "screening" if plan.kind == "screening" else "exploratory", since
    if any(plan.arms[arm].preexisting for arm in plan.challengers):
        return "retrospective", since
    if any(_seen_first(state, version, run, arm) for arm in plan.challengers):
        return "seen", since
    return next((obstacle for obstacle, _ in looks if obstacle), None), since


def _primary_columns(plan: Plan) -> set[str]:
    return columns(plan.metrics[plan.primary.metric].value)


def _own_columns(run: Run, arm: str) -> set[str]:
    """The columns in which the arm differs from the baseline. The others describe the cases, not the results."""
    own, baseline = run.profile.fingerprints[arm], run.profile.fingerprints[BASELINE]
    return {name for name, fingerprint in own.items() if fingerprint != baseline.get(name)}


def _confirmed(experiment: str, what: object) -> str:
    return f"confirmed:{experiment}:{what}"


def _judged(version: PlanVersion, look: int, run: Run) -> tuple[str, str]:
    return f"judged:{version.rule}:{look}", f"judged:{version.rule}:{look}:{run.evidence}"


def _seen_first(state: State, version: PlanVersion, run: Run, arm: str) -> bool:
    def seen(mark: str) -> bool:
        sighting = state.need(Seen, mark)
        # Renaming the challenger must not give a second try the look that it was denied.
        early = sighting.first < version.rule or 0 < sighting.denied < version.declared
        return early and state.get(Mark, _confirmed(run.experiment, mark)) is None

    prints = run.profile.fingerprints[arm]
    telling = _own_columns(run, arm) - set(run.profile.constant.get(arm, ()))
    primary = _primary_columns(version.plan) & prints.keys()
    return (
        any(seen(prints[name]) for name in telling)
        or any(map(seen, run.files.get(arm, ())))
        or (bool(primary) and all(seen(prints[name]) for name in primary))
    )


def _looks(state: State, plan: Plan, run: Run, arm: str) -> Looks:
    id = id_of([plan.evidence.suite, sorted(candidate_id(run.arms[key]) for key in (BASELINE, arm))])
    return state.get(Looks, id) or Looks(id)


def _look_columns(plan: Plan, run: Run, arm: str) -> tuple[str, ...]:
    primary = _primary_columns(plan)
    names = primary & _own_columns(run, arm) or primary
    # Readers match headers loosely, so another spelling is the same column.
    return tuple(sorted("".join(filter(str.isalnum, name.casefold())) for name in names))


def earlier_looks(state: State, run: Run, arm: str) -> list[Look]:
    plan = state.need(PlanVersion, run.plan).plan
    names = set(_look_columns(plan, run, arm))
    return [look for look in _looks(state, plan, run, arm).taken if names.intersection(look.columns)]


def _look(
    state: State, version: PlanVersion, run: Run, arm: str, result: Result, overlaps: Overlaps
) -> tuple[NotBinding | None, int]:
    for look in earlier_looks(state, run, arm):
        if look.cases != run.profile.cases and look.evidence not in overlaps:
            raise OverlapUnknown(f"the overlap with the cases of run {look.run} is missing")
        # Erased evidence cannot be compared, and counts as overlapping in part.
        shared = look.count if look.cases == run.profile.cases else overlaps[look.evidence]
        covered = shared == look.count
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
            in_time = version.rule < look.run or state.get(Mark, _confirmed(run.experiment, look.run))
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


def remember(state: State, run: Run, result: Result, event: VerdictRecorded) -> Iterator[Effect]:
    """What later runs must know of this one."""
    version, seq = state.need(PlanVersion, run.plan), int(run.id)
    plan = version.plan
    if event.binding:
        yield from map(Mark, _judged(version, event.since, run))
    for arm in plan.challengers:
        outcome = result.findings[arm].outcome
        # A peek between two planned looks does not bind, and neither does it end the experiment.
        carry_on = outcome == "INCONCLUSIVE" if event.binding else event.not_binding == "look-spent"
        open_look = carry_on and result.look < len(plan.looks)
        names = _look_columns(plan, run, arm)
        profile, valid = run.profile, outcome != "INVALID"
        look = Look(seq, run.evidence, profile.cases, profile.count, names, valid, result.look if open_look else 0)
        looks = _looks(state, plan, run, arm)
        # A look that an earlier one already stands for need not lengthen the list.
        if not any(replace(known, run=seq, evidence=run.evidence) == look for known in looks.taken):
            yield replace(looks, taken=(*looks.taken, look))
        marks = marks_of(run, arm)
        if event.binding and outcome == "CONFIRMED":
            yield from (Mark(_confirmed(run.experiment, what)) for what in (*marks, event.since))
        if event.not_binding in ("look-spent", "cases-shed"):
            sightings = (state.need(Seen, mark) for mark in marks)
            yield from (replace(sighting, denied=seq) for sighting in sightings if sighting.first == seq)
