"""What is kept of a live ledger's newest audit, for the pages to show."""

from datetime import UTC, datetime
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from onrecord_schemas.views import Audit

FAULTS_KEPT = 100


class LastAudit(Struct, frozen=True):
    """`audit` holds the first of the faults, and `faults` counts them all."""

    time: datetime
    audit: Audit
    faults: int

    @classmethod
    def of(cls, audit: Audit) -> Self:
        return cls(datetime.now(UTC), replace(audit, faults=audit.faults[:FAULTS_KEPT]), len(audit.faults))
