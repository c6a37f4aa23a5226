"""The registers, a stretch of each at a time."""

from litestar import Response, get
from litestar.params import FromPath, FromQuery

from onrecord.render.parts.registers import (
    ladder_table,
    link_sections,
    members_table,
    negatives_table,
    predictions_table,
)
from onrecord.render.report import Paragraph, Section
from onrecord.server.pages.site import Entry, Visiting
from onrecord_ledger.queries import registers
from onrecord_ledger.queries.members import members
from onrecord_ledger.queries.window import WIDTH, Window
from onrecord_schemas.errors import NotFound

# For each register: its name, and what puts something in it.
REGISTERS = {
    "negatives": ("Negative results", "A verdict is listed when it did not confirm, or when it harmed a segment."),
    "links": ("Offline against online", "Two experiments on one change are listed once an owner links them."),
    "ladder": ("Intervention ladder", "A finding is listed when it is logged for a rung of a named gap."),
    "predictions": ("Predictions", "A verdict is listed when its plan predicted an interval. A lower score is better."),
    "members": ("Members", "Every key, token and invitation that can still be used."),
}


@get("/registers/{name:str}", sync_to_thread=True)
def register(
    visit: Visiting,
    name: FromPath[str],
    system: FromQuery[str] = "",
    segment: FromQuery[str] = "",
    before: Entry = None,
) -> Response[str]:
    if name not in REGISTERS:
        raise NotFound("there is no such register")
    window, (title, purpose) = Window(visit.reader, before), REGISTERS[name]
    sections = _sections(name, window, system, segment)
    if not any(section.blocks for section in sections):
        nothing = "Nothing is listed in this stretch." if window.older or before else "Nothing is listed."
        sections = [Section("", [Paragraph(nothing)])]
    return visit.page(
        "register.html",
        title,
        live=True,
        name=name,
        registers=REGISTERS,
        purpose=purpose,
        search={"system": system, "segment": segment} if name == "negatives" else {},
        sections=sections,
        older=window.older,
    )


def _sections(name: str, window: Window, system: str, segment: str) -> list[Section]:
    match name:
        case "links":
            return link_sections(registers.links(window))
        case "ladder":
            table = ladder_table(registers.ladder(window))
        case "predictions":
            table = predictions_table(registers.predictions(window, WIDTH))
        case "members":
            table = members_table(members(window))
        case _:
            # The window is the limit.
            results = registers.negative_results(window, system=system, segment=segment, limit=WIDTH**2)
            table = negatives_table(results).without("Entry")
    return [Section("", [table])]


ROUTES = (register,)
