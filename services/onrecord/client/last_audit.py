"""What is kept of a live ledger's newest audit. The pages show it, and a failure keeps this user's gate shut."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from onrecord_schemas.errors import Tampered
from onrecord_schemas.record.checkpoints import Checkpoint
from onrecord_schemas.views import Audit, Fault

FAULTS_KEPT = 100


class LastAudit(Struct, frozen=True):
    """`audit` holds the first of the faults, `faults` counts them all, and `grave` is the first that is no lost blob.

    `checkpoints` and `key` are what a failed audit held the ledger to. The next one must do so too.
    """

    time: datetime
    audit: Audit
    faults: int
    grave: Fault | None = None
    checkpoints: tuple[Checkpoint, ...] = ()
    key: str | None = None

    @classmethod
    def of(cls, audit: Audit, checkpoints: Sequence[Checkpoint] = (), key: str | None = None) -> Self:
        shortened = replace(audit, faults=audit.faults[:FAULTS_KEPT])
        grave = next((fault for fault in audit.faults if not fault.lost), None)
        anchors = ((), None) if audit.ok else (tuple(checkpoints), key)
        return cls(datetime.now(UTC), shortened, len(audit.faults), grave, *anchors)

    def upheld_in(self, audit: Audit) -> Audit:
        """A verdict that was found false is not cleared by losing or erasing its evidence."""
        detail = "an earlier audit of yours found it false, and its evidence is now gone; `onrecord forget` accepts it"
        false = {fault.seq for fault in self.audit.faults if fault.kind == "verdict"} & {*audit.not_recomputable}
        upheld = [Fault("verdict", seq, detail) for seq in sorted(false)]
        return replace(audit, ok=False, faults=(*upheld, *audit.faults), proved=()) if upheld else audit

    def require_no_grave_fault(self) -> None:
        """Evidence that went missing afterwards makes no verdict false."""
        if self.grave:
            raise Tampered(
                f"nothing passes on this ledger: your audit of {self.time:%Y-%m-%d %H:%M} UTC found a "
                f"{self.grave.kind} fault at entry {self.grave.seq}. Mend it, and run `onrecord verify` again; "
                "or accept the ledger as it is, with `onrecord forget`"
            )
