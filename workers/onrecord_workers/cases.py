"""The cases behind a verdict, as its own method reads them."""

from typing import Any, Unpack

from onrecord_ledger.queries.verdicts import judged_evidence
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.packet import CasePage
from onrecord_schemas.views import CaseFilters


def verdict_cases(
    reader: LedgerReader,
    id: str,
    seq: int | None = None,
    *,
    offset: int = 0,
    limit: int = 100,
    **filters: Unpack[CaseFilters],
) -> CasePage:
    # Clients import this module at start-up, and most commands need no numpy.
    from onrecord_workers.evidence import decode
    from onrecord_workers.methods import method

    judged = judged_evidence(reader, id, seq)
    chosen: dict[str, Any] = {**filters, "arm": filters.get("arm") or judged.arm}
    return method(judged.method).case_table(judged.plan, decode(judged.evidence), offset=offset, limit=limit, **chosen)
