"""A verdict's cases, with their text."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from onrecord.client.session import Session
from onrecord_schemas.messages import MAX_PAGE, MAX_QUERY_TEXT
from onrecord_schemas.packet import CasePage
from onrecord_schemas.plan import BASELINE, CHALLENGER
from onrecord_schemas.views import CaseFilters
from onrecord_workers.cases import ALL, verdict_cases

if TYPE_CHECKING:
    from onrecord.client.originals import Files


def _page_query(offset: int, limit: int, show: str | Sequence[str], filters: CaseFilters) -> dict[str, Any] | None:
    """The API's parameters for this page; None if they cannot express it."""
    names = show.split(",") if isinstance(show, str) else show
    texts: dict[str, Any] = {"show": ",".join(names), **filters}
    texts["baseline_state"], texts["challenger_state"] = texts.pop("transition", None) or (None, None)
    fits = all(len(text or "") <= MAX_QUERY_TEXT for text in texts.values()) and "," not in "".join(names)
    known = filters.keys() <= CaseFilters.__optional_keys__
    return (
        {"offset": offset, "limit": limit, **texts}
        if fits and known and offset >= 0 and 0 < limit <= MAX_PAGE
        else None
    )


class Cases(Session):
    def cases(
        self,
        experiment: str,
        seq: int | None = None,
        *,
        offset: int = 0,
        limit: int | None = None,
        show: str | Sequence[str] = (),
        results: "Files" = None,
        baseline: "Files" = None,
        challenger: "Files" = None,
        arms: "Mapping[str, Files] | None" = None,
        side: "Files" = None,
        **filters: Unpack[CaseFilters],
    ) -> CasePage:
        """A verdict's cases, with the `show` columns that its plan keeps, or from the files that were run.

        Each of those is a path, or a list of them for a verdict that rests on several runs.
        """
        reader, read_files = self.reader(), None
        by_arm = [(None, results), (BASELINE, baseline), (CHALLENGER, challenger), *(arms or {}).items()]
        if given := [(arm, files) for arm, files in by_arm if files is not None]:
            from onrecord.client.originals import read_originals

            read_files = partial(read_originals, reader, experiment, given, side, self.progress)
        limit = ALL if limit is None else limit
        if self._service and not given and (query := _page_query(offset, limit, show, filters)):
            # Working out one page here would download all of the run's evidence and text.
            return self._service.ask_about(experiment, "cases", CasePage, seq=seq, **query)
        return verdict_cases(
            reader, experiment, seq, offset=offset, limit=limit, show=show, read_files=read_files, **filters
        )

    def write_cases(self, /, experiment: str, file: BinaryIO, seq: int | None = None, **options: Any) -> int:
        """Writes every case that `cases` gives for these options, as CSV safe for a spreadsheet. Returns how many."""
        from onrecord.render.spreadsheet import csv_chunks

        page = self.cases(experiment, seq, **options)
        file.writelines(csv_chunks(page))
        return page.total
