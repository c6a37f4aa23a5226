"""The case browser, and its CSV."""

from typing import Annotated, Any

import msgspec
from litestar import Response, get
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream

from onrecord.render.parts.cases import cases_table, extent, transition_text
from onrecord.render.report import Paragraph, Section
from onrecord.render.spreadsheet import ALL, csv_chunks
from onrecord.server.pages.experiment import experiment_page
from onrecord.server.pages.site import HEADERS, Entry, Visiting
from onrecord_ledger.queries import experiments, plans, verdicts
from onrecord_schemas.errors import Refused
from onrecord_workers.cases import verdict_cases

PAGE = 100
SEGMENTS_OFFERED = 200


def _transition(text: str) -> tuple[str, str] | None:
    try:
        return msgspec.json.decode(text, type=tuple[str, str]) if text else None
    except msgspec.DecodeError as error:
        raise Refused('a transition is written as ["from","to"]') from error


@get("/experiments/{id:str}/cases", sync_to_thread=True)
def cases(
    visit: Visiting,
    id: FromPath[str],
    verdict: Entry = None,
    arm: FromQuery[str] = "",
    segment: FromQuery[str] = "",
    transition: FromQuery[str] = "",
    guardrail: FromQuery[str] = "",
    page: Annotated[int, QueryParameter(ge=1, le=2**40)] = 1,
    csv: FromQuery[bool] = False,
) -> Response[Any]:
    visit.require_cases()
    reader = visit.reader
    seq = verdict or experiments.summary_of(reader, id).verdict
    shown = verdicts.verdict(reader, id, seq) if seq else None
    if shown is None or shown.outcome == "INVALID":
        invalid = "This run is invalid, so its scores are withheld. The memo names the faulty cases."
        sections = [Section("", [Paragraph(invalid if shown else "There are no cases until a run has its verdict.")])]
        return experiment_page(visit, id, "sections.html", "Cases", live=True, sections=sections)
    offset, moved = 0 if csv else (page - 1) * PAGE, _transition(transition)
    filters: dict[str, Any] = {"arm": arm or None, "segment": segment or None, "guardrail": guardrail or None}
    matching = verdict_cases(reader, id, seq, **filters, transition=moved, offset=offset, limit=ALL if csv else PAGE)
    if csv:
        saved = {"Content-Disposition": f'attachment; filename="{id}-cases.csv"'}
        return Stream(csv_chunks(matching.rows), media_type="text/csv", headers=HEADERS | saved)
    plan = plans.plan(reader, id, shown.run)
    moves = {transition_text(t.baseline, t.challenger): f"{t.baseline} → {t.challenger}" for t in shown.transitions}
    choices = {
        "arm": (arm or shown.arm, {key: plan.arms[key].name for key in plan.challengers} if shown.rivals else {}),
        "segment": (segment, {name: name for name in list(shown.segments)[:SEGMENTS_OFFERED]}),
        "transition": (transition, moves),
        "guardrail": (guardrail, {name: name for name in plan.guardrails}),
    }
    caption = f"{plan.primary.metric} in the verdict at entry {shown.seq}: {extent(matching, offset)}"
    return experiment_page(
        visit,
        id,
        "cases.html",
        "Cases",
        seq=shown.seq,
        choices=choices,
        typed=["segment"] if len(shown.segments) > SEGMENTS_OFFERED else [],
        block=cases_table(matching, caption) if matching.rows else Paragraph(f"{extent(matching, offset)}."),
        page=page,
        pages=-(-matching.total // PAGE),
    )


ROUTES = (cases,)
