"""A page of a verdict's cases."""

from onrecord.render.parts.cases import cases_table, extent
from onrecord.render.report import Paragraph, Report
from onrecord.render.terminal import compact, screen
from onrecord_schemas.packet import CasePage


def cases_screen(page: CasePage, offset: int) -> Report:
    shown = offset + len(page.rows)
    more = f" For the next, add --offset {shown}; for all, --csv." if shown < page.total else ""
    return screen([compact(cases_table(page)), Paragraph(f"{extent(page, offset)}.{more}")])
