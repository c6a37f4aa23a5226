"""A verdict's cases, with their text."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from onrecord.client.session import Session
from onrecord_schemas.packet import CasePage
from onrecord_schemas.plan import BASELINE, CHALLENGER
from onrecord_schemas.views import CaseFilters
from onrecord_workers.cases import ALL, verdict_cases

if TYPE_CHECKING:
    from onrecord.client.originals import Files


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
        return verdict_cases(
            reader, experiment, seq, offset=offset, limit=limit, show=show, read_files=read_files, **filters
        )

    def write_cases(self, /, experiment: str, file: BinaryIO, seq: int | None = None, **options: Any) -> int:
        """Writes every case that `cases` gives for these options, as CSV safe for a spreadsheet. Returns how many."""
        from onrecord.render.spreadsheet import csv_chunks

        page = self.cases(experiment, seq, **options)
        file.writelines(csv_chunks(page))
        return page.total
