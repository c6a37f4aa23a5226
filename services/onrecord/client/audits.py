"""Checkpoints, export, import and verification."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from onrecord.client.session import Session
from onrecord.settings import PathLike
from onrecord_ledger.projection import rebuild
from onrecord_ledger.rules.act import access_of, require_role
from onrecord_ledger.state import State
from onrecord_schemas.commands import ROLES
from onrecord_schemas.records import Checkpoint
from onrecord_schemas.views import Audit


class Audits(Session):
    def checkpoint(self, *, authority: str | None = None) -> Checkpoint:
        """A signed head to keep elsewhere. `authority` is the URL of an RFC 3161 timestamping service."""
        from onrecord_ledger.checkpoints import sign_checkpoint

        (ledger, head), now = self._existing(), datetime.now(UTC)
        require_role(access_of(State(self.ledger.reader.documents), self.key.public, now), ROLES)
        checkpoint = sign_checkpoint(self.key, ledger, head, now)
        if authority is None:
            return checkpoint
        from onrecord.audit.timestamps import timestamped

        return timestamped(checkpoint, authority)

    def export(self, folder: PathLike, *, authority: str | None = None) -> int:
        """Writes the chain, its evidence and a signed checkpoint. Returns the number of entries."""
        from onrecord.audit.exports import write_export

        return write_export(self.ledger.reader, self.checkpoint(authority=authority), Path(folder), self.progress)

    def verify(
        self,
        export: PathLike | None = None,
        *,
        checkpoints: Sequence[Checkpoint | PathLike] = (),
        key: str | None = None,
        authority_certificate: PathLike | None = None,
        jobs: int = 1,
    ) -> Audit:
        """Audits an export, or else this ledger. `jobs` above 1 starts that many processes for a long one."""
        from onrecord.audit import Anchors, audit
        from onrecord.audit.exports import Export, read_checkpoint
        from onrecord.audit.live import Live

        held = [item if isinstance(item, Checkpoint) else read_checkpoint(Path(item)) for item in checkpoints]
        subject = Live(self.ledger) if export is None else Export(Path(export))
        certificate = None if authority_certificate is None else Path(authority_certificate)
        memories = self._witness.memories(subject.ledger_id(), here=export is None)
        return audit(subject, Anchors(held, key, certificate, memories), jobs, self.progress)

    def restore(self, export: PathLike, *, jobs: int = 1) -> int:
        """Imports a verified export into this store, which must be empty, or hold the start of the same chain."""
        from onrecord.audit.imports import import_export

        self.location.require_creatable()
        store = self.location.store()
        try:
            return import_export(Path(export), store, self.verify(export, jobs=jobs), self.progress)
        finally:
            store.close()

    def rebuild(self) -> int:
        """Makes the projections, indexes and queue again from the chain. Writers are refused meanwhile."""
        store = self.location.store()
        try:
            with self.progress("Rebuilding", (store.last() or (0,))[0]) as advance:
                return rebuild(store, advance)
        finally:
            store.close()
