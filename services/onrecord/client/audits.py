"""Checkpoints, export, import and verification."""

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from onrecord.client.local import require_no_earlier_service, upgrade_if_due
from onrecord.client.session import Session
from onrecord.client.settings import PathLike
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.replay import rebuild
from onrecord_schemas.errors import NotAuthorized, NotFound
from onrecord_schemas.record.checkpoints import Checkpoint
from onrecord_schemas.record.commands import ROLES
from onrecord_schemas.views import Audit


class Audits(Session):
    def checkpoint(self, *, authority: str | None = None) -> Checkpoint:
        """A signed head to keep elsewhere. `authority` is the URL of an RFC 3161 timestamping service."""
        from onrecord_ledger.log.checkpoints import sign_checkpoint

        current = self._existing()
        valid_key(self.ledger.reader, self.key.public, ROLES)
        checkpoint = sign_checkpoint(self.key, current.ledger, current.head, datetime.now(UTC))
        if authority is None:
            return checkpoint
        from onrecord_workers.audit.timestamps import timestamped

        return timestamped(checkpoint, authority)

    def export(self, folder: PathLike, *, authority: str | None = None) -> int:
        """Writes the chain, its evidence and a signed checkpoint. Returns the number of entries."""
        from onrecord_workers.audit.exports import read_checkpoint, write_export

        try:
            checkpoint = self.checkpoint(authority=authority)
        except NotAuthorized:
            # Somebody with no role can still pass on an imported ledger, under the checkpoint that came with it.
            if authority or not (path := self._imported_checkpoint(self._existing().head.hash)).exists():
                raise
            checkpoint = read_checkpoint(path)
        return write_export(self.ledger.reader, checkpoint, Path(folder), self.progress)

    def _imported_checkpoint(self, head: str | None) -> Path:
        return self.home / "heads" / f"checkpoint-{head}.json"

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
        from onrecord_workers.audit import Anchors, audit
        from onrecord_workers.audit.exports import Export, read_checkpoint
        from onrecord_workers.audit.live import Live

        held = [item if isinstance(item, Checkpoint) else read_checkpoint(Path(item)) for item in checkpoints]
        subject = Live(self.ledger) if export is None else Export(Path(export))
        certificate = None if authority_certificate is None else Path(authority_certificate)
        remembered = self._heads.remembered(subject.ledger_id(), here=export is None)
        return audit(subject, Anchors(held, key, certificate, remembered), jobs, self.progress)

    def restore(self, export: PathLike, *, jobs: int = 1) -> int:
        """Imports a verified export into this store, which must be empty, or hold the start of the same chain."""
        from onrecord_workers.audit.exports import CHECKPOINT
        from onrecord_workers.audit.imports import import_export

        self.location.require_creatable()
        with closing(self.location.store()) as store:
            audit = self.verify(export, jobs=jobs)
            require_no_earlier_service(self.location, store)
            upgrade_if_due(store, self.progress)
            entries = import_export(Path(export), store, audit, self.progress)
        kept = self._imported_checkpoint(audit.head)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(Path(export, CHECKPOINT).read_bytes())
        return entries

    def rebuild(self) -> int:
        """Makes the projections, indexes and queue again from the chain. Writers are refused meanwhile."""
        with closing(self.location.store()) as store:
            if (last := store.last()) is None:
                raise NotFound(f"there is no ledger at {self.location!r}")
            with self.progress("Rebuilding", last[0]) as advance:
                return rebuild(store, advance)
