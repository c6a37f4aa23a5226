"""The list of experiments, with search and filters."""

from contextlib import suppress
from typing import Annotated, Literal

from litestar import Response, get
from litestar.params import FromQuery, QueryParameter

from onrecord.render.report import Tag
from onrecord.render.wording import tag
from onrecord.server.pages.site import Entry, Visiting
from onrecord_ledger.queries.experiments import summary_of
from onrecord_ledger.queries.listing import experiments
from onrecord_schemas.errors import NotFound
from onrecord_schemas.views import Summary

PAGE = 25

Filter = Literal["", "mine", "overridden", "unreported", "expired"]
FILTERS: dict[Filter, str] = {
    "": "All",
    "mine": "Waiting on me",
    "overridden": "Overridden",
    "unreported": "Unreported",
    "expired": "Expired",
}


@get("/", sync_to_thread=True)
def listing(
    visit: Visiting,
    search: Annotated[str, QueryParameter(max_length=200)] = "",
    show: FromQuery[Filter] = "",
    before: Entry = None,
) -> Response[str]:
    reader, me = visit.reader, visit.access.name if visit.access else ""
    stage, waiting_on = None if show in ("", "mine") else show, me if show == "mine" else None
    matching = experiments(reader, search=search, stage=stage, waiting_on=waiting_on, limit=PAGE + 1, before=before)
    # A whole id comes first, however many newer ones begin like it.
    exact = []
    with suppress(NotFound):
        exact = [] if show else [summary_of(reader, search.strip())]
    shown = [*(exact if before is None else ()), *(item for item in matching[:PAGE] if item not in exact)]
    return visit.page(
        "listing.html",
        "Experiments",
        me=me,
        search=search,
        show=show,
        filters={name: label for name, label in FILTERS.items() if me or name != "mine"},
        rows=[(item, _stands(item)) for item in shown],
        older=matching[PAGE - 1].seq if len(matching) > PAGE else None,
        is_first_page=before is None,
    )


def _stands(item: Summary) -> Tag:
    return tag(item.effective) if item.effective else Tag(item.stage)


ROUTES = (listing,)
