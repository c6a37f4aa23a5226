"""The text that a run kept. Callers check that their user may read evidence."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from onrecord_ledger.queries.lost import sound_blob
from onrecord_ledger.queries.text import text_of
from onrecord_ledger.stores import LedgerReader

if TYPE_CHECKING:
    from onrecord_workers.evidence.text import CaseText


class KeptText(NamedTuple):
    """`absent` says in a sentence why text that was kept cannot be shown."""

    text: "CaseText | None" = None
    absent: str | None = None


def kept_text(reader: LedgerReader, run: int, columns: Collection[str] = ()) -> KeptText:
    if (stored := text_of(reader, run, columns)) is None:
        return KeptText()
    if stored.loss is None:
        return KeptText(absent=f"The kept text of run {stored.run} was erased.")
    if (data := sound_blob(reader, stored.hash)) is None:
        return KeptText(absent=f"T{str(stored.loss)[1:]}.")
    from onrecord_workers.evidence.text import CaseText

    try:
        return KeptText(CaseText.parse(data, stored.columns, stored.evidence))
    except ValueError:
        # No worker vouches for it, since it has no part in the verdict.
        return KeptText(absent=f"What run {stored.run} sent as its text cannot be read.")
