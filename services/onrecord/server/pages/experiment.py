"""One experiment: its memo, its history, its timeline and the versions of its plan."""

from typing import Literal
from urllib.parse import urlencode

from litestar import Response, get
from litestar.params import FromPath, FromQuery

from onrecord.client.trust import qualified
from onrecord.render.context import report_context
from onrecord.render.html import html
from onrecord.render.markdown import markdown
from onrecord.render.memo import memo
from onrecord.render.parts.addresses import address
from onrecord.render.parts.commits import history_sections
from onrecord.render.parts.history import amendment
from onrecord.render.parts.record import log_table
from onrecord.render.parts.rule import rule
from onrecord.render.report import Paragraph, Section
from onrecord.server.pages.site import Entry, Visit, Visiting, answer
from onrecord.server.read_roles import may_read_cases
from onrecord_ledger.queries import entries, experiments, plans
from onrecord_ledger.queries.overrides import cosign_requests
from onrecord_ledger.queries.reports import declared_arms
from onrecord_schemas.views import CosignRequestView
from onrecord_workers.flips import history_with_flips

LOG_PAGE = 50


def citing(verdict: object, arm: object) -> str:
    """The query that keeps the tabs on one verdict and one challenger."""
    query = urlencode({name: value for name, value in {"verdict": verdict, "arm": arm}.items() if value})
    return query and f"?{query}"


def awaiting(visit: Visit, id: str) -> list[CosignRequestView]:
    """The requests that wait for this visitor's signature."""
    return [item for item in cosign_requests(visit.reader, id) if visit.access and visit.access.name in item.awaiting]


def experiment_page(visit: Visit, id: str, template: str, tab: str, **context: object) -> Response[str]:
    query = visit.request.query_params
    shared = {
        "experiment": plans.plan(visit.reader, id),
        "address": address(id),
        "tab": tab,
        "cited": citing(query.get("verdict"), query.get("arm")),
        # A request to cosign would give a blind memo's conclusion away.
        "awaited": [] if context.get("blind") else awaiting(visit, id),
    }
    return visit.page(template, f"{tab}: {id}", **shared | context)


@get("/experiments/{id:str}", sync_to_thread=True)
def memo_page(
    visit: Visiting, id: FromPath[str], verdict: Entry = None, arm: FromQuery[str] = "", blind: FromQuery[bool] = False
) -> Response[str]:
    about = report_context(visit.reader, id, verdict, arm=arm or None, blind=blind, address=address(id))
    return experiment_page(visit, id, "memo.html", "Memo", memo=memo(visit.reader, about), blind=blind)


@get("/experiments/{id:str}/memo", sync_to_thread=True)
def memo_file(
    visit: Visiting,
    id: FromPath[str],
    format: FromQuery[Literal["html", "md"]] = "html",
    verdict: Entry = None,
    arm: FromQuery[str] = "",
    blind: FromQuery[bool] = False,
) -> Response[str]:
    written = memo(visit.reader, report_context(visit.reader, id, verdict, arm=arm or None, blind=blind))
    written = qualified(written, visit.notice())
    text, kind = (html(written), "text/html") if format == "html" else (markdown(written), "text/markdown")
    response = answer(text, media_type=kind)
    name = f"{id}-blind" if blind else id
    response.set_header("Content-Disposition", f'attachment; filename="{name}.{format}"')
    return response


@get("/experiments/{id:str}/history", sync_to_thread=True)
def history(visit: Visiting, id: FromPath[str], before: Entry = None) -> Response[str]:
    allowed = visit.access is None or may_read_cases(visit.access.roles)
    found = history_with_flips(visit.reader, id, before=before, may_read_cases=allowed)
    sections = history_sections(found, address(id))
    return experiment_page(visit, id, "sections.html", "History", sections=sections, older=found.older)


@get("/experiments/{id:str}/timeline", sync_to_thread=True)
def timeline(visit: Visiting, id: FromPath[str], before: Entry = None) -> Response[str]:
    logged = entries.log(visit.reader, id, LOG_PAGE + 1, before)
    table = log_table(reversed(logged[-LOG_PAGE:]), "Entries, newest first")
    sections = [Section("", [table.without("Experiment")])]
    older = logged[1].seq if len(logged) > LOG_PAGE else None
    return experiment_page(visit, id, "sections.html", "Timeline", sections=sections, older=older)


@get("/experiments/{id:str}/plan", sync_to_thread=True)
def plan(visit: Visiting, id: FromPath[str], version: Entry = None) -> Response[str]:
    reader = visit.reader
    current = plans.plan_at(reader, id)
    view = plans.plan_at(reader, id, version) if version else current
    seq = view.seq
    earlier = [item for item in reversed(experiments.amendments(reader, id)) if item.seq <= seq]
    changes = [block for item in earlier for block in amendment(item)]
    title = "The current plan" if seq == current.seq else f"The plan at entry {seq}, since amended"
    sections = [
        Section("Amendments", changes or [Paragraph("This is the plan as first registered.")]),
        Section(title, rule(view, declared_arms(view.plan))),
    ]
    return experiment_page(visit, id, "sections.html", "Plan", sections=sections)


ROUTES = (memo_page, memo_file, history, timeline, plan)
