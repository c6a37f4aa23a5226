"""Lets a verdict show itself as its memo."""

from collections.abc import Callable

from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.views import Verdict


def with_memo(verdict: Verdict, open_reader: Callable[[], LedgerReader]) -> Verdict:
    """The memo is written each time that it is shown, so it knows of any override or amendment since."""

    def write() -> str:
        from onrecord.render.context import report_context
        from onrecord.render.memo import memo
        from onrecord.render.notebook import notebook_html

        reader = open_reader()
        return notebook_html(memo(reader, report_context(reader, verdict.experiment, verdict.seq)))

    vars(verdict)["write_memo"] = write
    return verdict
