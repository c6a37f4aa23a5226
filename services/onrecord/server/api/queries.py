"""Questions, answered as the CLI answers them with --json."""

from typing import Annotated, Protocol, TypeVar

from litestar import get
from litestar.params import FromQuery, QueryParameter
from msgspec.structs import asdict

from onrecord.render.context import report_context
from onrecord.render.markdown import markdown
from onrecord.render.memo import memo
from onrecord.server.api.callers import ApiRequest
from onrecord.server.api.parameters import Before, Entry, Id, Limit, Text
from onrecord.server.read_roles import CASE_ROLES, VERDICT_ROLES, may_read_cases
from onrecord_ledger.queries import entries, experiments, listing, members, plans, registers, verdicts
from onrecord_ledger.queries.gate import gate
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.negatives import negative_results
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas import views
from onrecord_schemas.errors import Refused
from onrecord_schemas.history import MAX_POINTS, POINTS, History
from onrecord_schemas.messages import Membership, Page
from onrecord_schemas.packet import CasePage
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.identity import parse_assignments
from onrecord_schemas.record.commands import ROLES, Role
from onrecord_workers.cases import verdict_cases
from onrecord_workers.flips import history_with_flips


class _Numbered(Protocol):
    @property
    def seq(self) -> int: ...


N = TypeVar("N", bound=_Numbered)


def _page(items: list[N], limit: int) -> Page[N]:
    return Page(items, min(item.seq for item in items) if len(items) >= limit else None)


def _reader(request: ApiRequest, roles: tuple[Role, ...] = ROLES) -> LedgerReader:
    """Projections that are half rebuilt would answer from the past."""
    head_of(store := request.user.store(roles))
    return store


@get("/api/me", sync_to_thread=True)
def show_caller(request: ApiRequest) -> Membership:
    """Who the caller is, and the ledger's id, which every signed request names."""
    return Membership(**asdict(request.user.access), ledger=request.user.service.ledger_id)


@get("/api/experiments", sync_to_thread=True)
def list_experiments(
    request: ApiRequest,
    search: Text = None,
    stage: FromQuery[views.Stage | None] = None,
    waiting_on: Text = None,
    limit: Limit = 50,
    before: Before = None,
) -> Page[views.Summary]:
    """Experiments, newest first."""
    found = listing.experiments(
        _reader(request), search=search or "", stage=stage, waiting_on=waiting_on, limit=limit, before=before
    )
    return _page(found, limit)


@get("/api/experiments/{id:str}", sync_to_thread=True)
def show_experiment(request: ApiRequest, id: Id, at: Entry = None, recent: FromQuery[bool] = False) -> views.Dossier:
    """Every plan, attempt and override; with `at`, as they stood at that entry. `recent` leaves out old runs."""
    return experiments.dossier(_reader(request), id, at, recent=recent)


@get("/api/experiments/{id:str}/plan", sync_to_thread=True)
def show_plan(request: ApiRequest, id: Id, run: Entry = None) -> Plan:
    """The current plan, or the one under which a run was judged."""
    return plans.plan(_reader(request), id, run)


@get("/api/experiments/{id:str}/gate", sync_to_thread=True)
def ask_gate(
    request: ApiRequest,
    id: Id,
    identity: Annotated[list[str] | None, QueryParameter(description="KEY=VALUE; repeat it for each key.")] = None,
    arm: Text = None,
) -> views.Ruling:
    """May this be deployed? Only if `open` is true: the status is 200 either way."""
    return gate(_reader(request), id, parse_assignments(identity or ()), arm)


@get("/api/experiments/{id:str}/verdict", sync_to_thread=True)
def show_verdict(request: ApiRequest, id: Id, seq: Entry = None) -> views.Verdict:
    """The verdict that stands, or the one at, or for the run at, entry `seq`."""
    return verdicts.verdict(_reader(request, VERDICT_ROLES), id, seq)


@get("/api/experiments/{id:str}/memo", media_type="text/markdown", sync_to_thread=True)
def show_memo(
    request: ApiRequest, id: Id, seq: Entry = None, arm: FromQuery[str | None] = None, blind: FromQuery[bool] = False
) -> str:
    """The decision memo. `blind` leaves out the conclusion, for a reviewer."""
    reader = _reader(request, VERDICT_ROLES)
    return markdown(memo(reader, report_context(reader, id, seq, arm=arm, blind=blind)))


@get("/api/experiments/{id:str}/history", sync_to_thread=True)
def show_history(
    request: ApiRequest,
    id: Id,
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_POINTS)] = POINTS,
    before: Before = None,
    flips: FromQuery[bool] = True,
) -> History:
    """A standing plan's newest verdicts by commit. `flips` is null if unwanted, or if the role reads no evidence."""
    reader, roles = _reader(request, VERDICT_ROLES), request.user.access.roles
    return history_with_flips(reader, id, limit, before, may_read_cases=flips and may_read_cases(roles))


@get("/api/experiments/{id:str}/cases", sync_to_thread=True)
def list_cases(
    request: ApiRequest,
    id: Id,
    seq: Entry = None,
    arm: Text = None,
    segment: Text = None,
    baseline_state: Text = None,
    challenger_state: Text = None,
    guardrail: Text = None,
    case: Annotated[str | None, QueryParameter(description="One case's id.")] = None,
    show: Annotated[str, QueryParameter(description="Columns of text that the plan keeps, with commas.")] = "",
    offset: Annotated[int, QueryParameter(ge=0, le=2**53)] = 0,
    limit: Limit = 100,
) -> CasePage:
    """A page of a verdict's cases. The two states together choose one cell of the transition table."""
    reader = _reader(request, CASE_ROLES)
    if (baseline_state is None) != (challenger_state is None):
        raise Refused("give both baseline_state and challenger_state, or neither")
    transition = None if baseline_state is None or challenger_state is None else (baseline_state, challenger_state)
    return verdict_cases(
        reader,
        id,
        seq,
        arm=arm,
        segment=segment,
        transition=transition,
        guardrail=guardrail,
        case=case,
        show=show,
        offset=offset,
        limit=limit,
    )


@get("/api/log", sync_to_thread=True)
def list_entries(
    request: ApiRequest, experiment: Text = None, limit: Limit = 50, before: Before = None
) -> Page[views.Logged]:
    """The newest entries, each in a line of words, in the order in which they were written."""
    return _page(entries.log(_reader(request), experiment, limit, before), limit)


@get("/api/members", sync_to_thread=True)
def list_members(request: ApiRequest, ended: FromQuery[bool] = False) -> list[views.MemberView]:
    """The keys, tokens and invitations that can be used, by their public halves; with `ended`, all that ever could."""
    return members.members(_reader(request), ended=ended)


@get("/api/links", sync_to_thread=True)
def list_links(request: ApiRequest) -> list[views.LinkView]:
    """Offline experiments beside their online ones."""
    return registers.links(_reader(request)).items


@get("/api/ladder", sync_to_thread=True)
def list_rungs(request: ApiRequest, gap: Text = None) -> list[views.RungView]:
    """The findings on one gap's ladder, or on all."""
    return registers.ladder(_reader(request), gap).items


@get("/api/predictions", sync_to_thread=True)
def list_predictions(request: ApiRequest, limit: Limit = 50, before: Before = None) -> Page[views.Prediction]:
    """The predictions that came before their results, each scored once."""
    return registers.predictions(_reader(request), limit, before)


@get("/api/negatives", sync_to_thread=True)
def list_negative_results(
    request: ApiRequest, system: Text = None, segment: Text = None, limit: Limit = 50, before: Before = None
) -> Page[views.NegativeResult]:
    """Verdicts that did not confirm, or that harmed a segment."""
    return negative_results(_reader(request), system=system or "", segment=segment or "", limit=limit, before=before)


HANDLERS = [
    show_caller,
    list_experiments,
    show_experiment,
    show_plan,
    ask_gate,
    show_verdict,
    show_memo,
    show_history,
    list_cases,
    list_entries,
    list_members,
    list_links,
    list_rungs,
    list_predictions,
    list_negative_results,
]
