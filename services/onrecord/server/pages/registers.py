"""The registers."""

from litestar import Response, get
from litestar.params import FromPath, FromQuery

from onrecord.render.parts.registers import (
    ladder_sections,
    link_sections,
    members_tables,
    negatives_table,
    predictions_table,
)
from onrecord.render.report import Paragraph, Section
from onrecord.server.pages.site import Entry, Visiting
from onrecord_ledger.queries import registers
from onrecord_ledger.queries.members import members_page
from onrecord_ledger.queries.negatives import negative_results
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotFound

PER_PAGE = 50

# For each register: its name, and what puts something in it.
REGISTERS = {
    "negatives": ("Negative results", "A challenger is listed when it did not pass, or when it harmed a segment."),
    "links": ("Offline against online", "Two experiments on one change are listed once an owner links them."),
    "ladder": (
        "Intervention ladder",
        "A gap is a shortfall of your system. Each rung is a kind of remedy, and the cheap ones come first.",
    ),
    "predictions": (
        "Predictions",
        "A plan's prediction counts once, and only if it was made before the results. "
        "Its score is its width plus ten times the distance by which it missed, so lower is better.",
    ),
    "members": ("Members", "Every key, token and invitation that the ledger has had."),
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
    title, purpose = REGISTERS[name]
    sections, older = _listed(name, visit.reader, system, segment, before)
    if not any(section.blocks for section in sections):
        nothing = f"Nothing{' older' if before else ''} {'matches' if system or segment else 'is listed'}."
        sections = [Section("", [Paragraph(nothing)])]
    return visit.page(
        "register.html",
        title,
        name=name,
        registers=REGISTERS,
        purpose=purpose,
        search={"system": system, "segment": segment} if name == "negatives" else {},
        sections=sections,
        older=older,
    )


def _listed(
    name: str, reader: LedgerReader, system: str, segment: str, before: int | None
) -> tuple[list[Section], int | None]:
    """One page of a register, and where the next begins."""
    match name:
        case "links":
            links = registers.links(reader, PER_PAGE, before)
            return link_sections(links.items), links.before
        case "ladder":
            rungs = registers.ladder(reader, None, PER_PAGE, before)
            return ladder_sections(rungs.items), rungs.before
        case "predictions":
            scored = registers.predictions(reader, PER_PAGE, before)
            return [Section("", [predictions_table(scored.items)] if scored.items else [])], scored.before
        case "members":
            keys = members_page(reader, PER_PAGE, before)
            return [Section("", members_tables(keys.items))], keys.before
    found = negative_results(reader, system=system, segment=segment, limit=PER_PAGE, before=before)
    return [Section("", [negatives_table(found.items)])], found.before


ROUTES = (register,)
