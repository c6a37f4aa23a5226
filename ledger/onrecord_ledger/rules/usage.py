"""How much a set of cases has been used, across the ledger. These counts inform the reader, and decide nothing."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import CaseFamily, CaseSet, Run, Suite, TriedCandidate
from onrecord_ledger.projections.state import Effect, State
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import VerdictRecorded

# A new case set joins the family of the newest of these that it overlaps.
RECENT_CASE_SETS = 8


def _suite(state: State, plan: Plan) -> Suite:
    id = plan.evidence.suite or ""
    return state.get(Suite, id) or Suite(id)


def _case_set_id(plan: Plan, run: Run) -> str:
    return id_of([plan.evidence.suite, run.profile.cases])


def _family(state: State, plan: Plan, run: Run, overlaps: Mapping[str, int | None]) -> str:
    id = _case_set_id(plan, run)
    if known := state.get(CaseSet, id):
        return known.family
    return next((item.family for item in _suite(state, plan).recent if overlaps.get(item.evidence)), id)


def _tried(run: Run, family: str) -> set[str]:
    return {f"{family}:{id_of(run.arms[arm])}" for arm in run.challengers}


def count_use(state: State, plan: Plan, run: Run, event: VerdictRecorded) -> Iterator[Effect]:
    id = _case_set_id(plan, run)
    if state.get(CaseSet, id) is None:
        case_set, suite = CaseSet(id, event.family, run.evidence), _suite(state, plan)
        yield case_set
        yield replace(suite, recent=(case_set, *suite.recent)[:RECENT_CASE_SETS])
    yield CaseFamily(event.family, event.candidates_tried, event.runs_on_cases)
    yield from map(TriedCandidate, sorted(_tried(run, event.family)))


def recent_evidence(state: State, plan: Plan, run: Run) -> list[str] | None:
    """The earlier evidence whose overlap with this run's cases `usage_after` will read, newest first.

    None where its cases are known.
    """
    if state.get(CaseSet, _case_set_id(plan, run)):
        return None
    return [one.evidence for one in _suite(state, plan).recent]


def usage_after(state: State, plan: Plan, run: Run, overlaps: Mapping[str, int | None]) -> CaseFamily:
    family = _family(state, plan, run, overlaps)
    use = state.get(CaseFamily, family) or CaseFamily(family)
    newcomers = sum(state.get(TriedCandidate, id) is None for id in _tried(run, family))
    return CaseFamily(family, use.candidates + newcomers, use.runs + 1)
