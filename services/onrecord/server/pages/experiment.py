"""One experiment: its memo, its timeline and the versions of its plan."""

from collections.abc import Sequence
from typing import Literal

from litestar import Response, get
from litestar.params import FromPath, FromQuery

from onrecord.render.blocks import Code, Link, Paragraph, Section, Table, Text
from onrecord.render.context import report_context
from onrecord.render.history import amendment
from onrecord.render.html import html
from onrecord.render.markdown import markdown
from onrecord.render.memo import memo
from onrecord.render.phrases import moment
from onrecord.render.rule import rule
from onrecord.server.pages.listing import experiment_link
from onrecord.server.pages.site import Entry, Visit, Visiting, answer
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import entries, experiments, verdicts
from onrecord_ledger.queries.reports import declared_arms
from onrecord_ledger.queries.window import Window
from onrecord_ledger.rules.context import experiment_of
from onrecord_schemas.errors import NotFound
from onrecord_schemas.views import Logged

LOG_PAGE = 50


def address(id: str) -> str:
    return f"/experiments/{id}"


def experiment_page(visit: Visit, id: str, template: str, tab: str, **context: object) -> Response[str]:
    plan = verdicts.plan(visit.reader, id)
    return visit.page(template, f"{tab}: {id}", experiment=plan, address=address(id), tab=tab, **context)


@get("/experiments/{id:str}", sync_to_thread=True)
def memo_page(
    visit: Visiting, id: FromPath[str], verdict: Entry = None, blind: FromQuery[bool] = False
) -> Response[str]:
    about = report_context(Window(visit.reader), id, verdict, blind=blind, address=address(id))
    return experiment_page(visit, id, "memo.html", "Memo", live=True, memo=memo(about), blind=blind)


@get("/experiments/{id:str}/memo", sync_to_thread=True)
def memo_file(
    visit: Visiting,
    id: FromPath[str],
    format: FromQuery[Literal["html", "md"]] = "html",
    verdict: Entry = None,
    blind: FromQuery[bool] = False,
) -> Response[str]:
    written = memo(report_context(visit.reader, id, verdict, blind=blind))
    text, kind = (html(written), "text/html") if format == "html" else (markdown(written), "text/markdown")
    response = answer(text, media_type=kind)
    response.set_header("Content-Disposition", f'attachment; filename="{id}{"-blind" * blind}.{format}"')
    return response


def log_table(logged: Sequence[Logged], *, whole_ledger: bool) -> Table:
    def entry(item: Logged) -> Text:
        pages = {"verdict-recorded": "?verdict=", "plan-registered": "/plan?version=", "plan-amended": "/plan?version="}
        if item.experiment and item.type in pages:
            return Link(str(item.seq), f"{address(item.experiment)}{pages[item.type]}{item.seq}")
        return str(item.seq)

    header = ["Entry", "Time", "By", *["Experiment"] * whole_ledger, "What", "Hash"]
    rows = [
        (entry(e), moment(e.time), e.by, *[experiment_link(e.experiment)] * whole_ledger, e.summary, Code(e.hash[:8]))
        for e in reversed(logged)
    ]
    return Table("Entries, newest first", header, rows, unbroken=("Time", "By", "Experiment", "Hash"))


@get("/experiments/{id:str}/timeline", sync_to_thread=True)
def timeline(visit: Visiting, id: FromPath[str], before: Entry = None) -> Response[str]:
    logged = entries.log(Window(visit.reader, before), id, LOG_PAGE + 1)
    sections = [Section("", [log_table(logged[-LOG_PAGE:], whole_ledger=False)])]
    older = logged[1].seq if len(logged) > LOG_PAGE else None
    return experiment_page(visit, id, "sections.html", "Timeline", live=True, sections=sections, older=older)


@get("/experiments/{id:str}/plan", sync_to_thread=True)
def plan(visit: Visiting, id: FromPath[str], version: Entry = None, before: Entry = None) -> Response[str]:
    reader = visit.reader
    current = experiment_of(State(reader.documents), id)[0].plan
    seq = version or current
    view = experiments.plan_view(entries.records_at(reader, [seq])[0]) if reader.lines_at([seq]) != [None] else None
    if view is None or view.plan.id != id:
        raise NotFound(f"entry {seq} is not a plan of {id}")
    window = Window(reader, before or seq + 1)
    earlier = [item for item in reversed(experiments.dossier(window, id).plans) if item.changes]
    changes = [block for item in earlier for block in amendment(item)]
    none = "None in this stretch of the record." if window.older or before else "This is the plan as first registered."
    title = "The current plan" if seq == current else f"The plan at entry {seq}, since amended"
    sections = [
        Section("Amendments", changes or [Paragraph(none)]),
        Section(title, rule(view, declared_arms(view.plan))),
    ]
    return experiment_page(visit, id, "sections.html", "Plan", live=True, sections=sections, older=window.older)


ROUTES = (memo_page, memo_file, timeline, plan)
