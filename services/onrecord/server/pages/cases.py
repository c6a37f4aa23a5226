"""The case browser, and its CSV."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from litestar import Response, get
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream

from onrecord.render.blocks import Code, Paragraph, Section, Table
from onrecord.render.case_table import case_cells, extent, transition_text
from onrecord.render.spreadsheet import ALL, csv_chunks
from onrecord.server.pages.experiment import experiment_page
from onrecord.server.pages.site import HEADERS, Entry, Visiting
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import experiments, verdicts
from onrecord_schemas.errors import Refused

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
    seq = verdict or experiments.summary(State(reader.documents), id, datetime.now(UTC)).verdict
    judged = verdicts.verdict(reader, id, seq) if seq else None
    if judged is None or judged.outcome == "INVALID":
        invalid = "This run is invalid, so its scores are withheld. The memo names the faulty cases."
        sections = [Section("", [Paragraph(invalid if judged else "There are no cases until a run has its verdict.")])]
        return experiment_page(visit, id, "sections.html", "Cases", live=True, sections=sections)
    offset, moved = 0 if csv else (page - 1) * PAGE, _transition(transition)
    filters: dict[str, Any] = {"arm": arm or None, "segment": segment or None, "guardrail": guardrail or None}
    found = verdicts.cases(reader, id, seq, **filters, transition=moved, offset=offset, limit=ALL if csv else PAGE)
    if csv:
        saved = {"Content-Disposition": f'attachment; filename="{id}-cases.csv"'}
        return Stream(csv_chunks(found.rows), media_type="text/csv", headers=HEADERS | saved)
    header, rows = case_cells(found)
    plan = verdicts.plan(reader, id, judged.run)
    moves = {transition_text(t.baseline, t.challenger): f"{t.baseline} → {t.challenger}" for t in judged.transitions}
    choices = {
        "arm": (arm or judged.arm, {key: plan.arms[key].name for key in plan.challengers} if judged.rivals else {}),
        "segment": (segment, {name: name for name in list(judged.segments)[:SEGMENTS_OFFERED]}),
        "transition": (transition, moves),
        "guardrail": (guardrail, {name: name for name in plan.guardrails}),
    }
    caption = f"{plan.primary.metric} in the verdict at entry {judged.seq}: {extent(found, offset)}"
    table = Table(caption, header, [(Code(row[0]), *row[1:]) for row in rows], ("Baseline", "Challenger"))
    return experiment_page(
        visit,
        id,
        "cases.html",
        "Cases",
        seq=judged.seq,
        choices=choices,
        typed=["segment"] * (len(judged.segments) > SEGMENTS_OFFERED),
        block=table if rows else Paragraph(f"{extent(found, offset)}."),
        page=page,
        pages=-(-found.total // PAGE),
    )


ROUTES = (cases,)
