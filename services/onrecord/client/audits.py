"""Checkpoints, export, import and verification."""

from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from onrecord.client.last_audit import LastAudit
from onrecord.client.leftovers import clear_leftovers
from onrecord.client.local import require_no_earlier_service
from onrecord.client.session import Session
from onrecord.client.settings import PathLike
from onrecord_ledger.queries.ledger import claimed_position
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.queries.stored_entry import stored_entry
from onrecord_ledger.replay import rebuild
from onrecord_ledger.stores import chain_end
from onrecord_ledger.writer import Writer
from onrecord_schemas.errors import NotAuthorized, NotFound, Refused, Tampered
from onrecord_schemas.record.checkpoints import Checkpoint
from onrecord_schemas.record.commands import ROLES, Head
from onrecord_schemas.views import Audit, Fault, StoredEntry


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

    def export(self, folder: PathLike, *, authority: str | None = None, allow_lost: bool = False) -> int:
        """Writes the chain, its evidence and a signed checkpoint. Returns the number of entries.

        It refuses a ledger that has lost evidence, unless `allow_lost` says that it is lost for good.
        """
        from onrecord_workers.audit.exports import write_export

        sign = partial(self._checkpoint_to_export, authority)
        return write_export(self._existing_reader(), sign, Path(folder), self.progress, allow_lost=allow_lost)

    def _checkpoint_to_export(self, authority: str | None) -> Checkpoint:
        from onrecord_workers.audit.exports import read_checkpoint

        try:
            return self.checkpoint(authority=authority)
        except NotAuthorized:
            # Somebody with no role can still pass on an imported ledger, under the checkpoint that came with it.
            if authority or not (path := self._imported_checkpoint(self._existing().head.hash)).exists():
                raise
            return read_checkpoint(path)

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
        whole: bool = False,
        new_only: bool = False,
    ) -> Audit:
        """Audits an export, or else this ledger. `jobs` above 1 uses that many processes for a long one.

        What this user has verified before is only hashed again: `whole` replays it, and `new_only` leaves it unread.
        """
        from onrecord_workers.audit import Anchors, OldEntries, audit
        from onrecord_workers.audit.exports import Export, read_checkpoint
        from onrecord_workers.audit.live import Live

        if whole and new_only:
            raise Refused("give --whole or --new-only, and not both")
        before = self.last_audit() if export is None else None
        # A fault that stands may lie in what would be left unread.
        new_only = new_only and (before is None or before.audit.ok)
        old: OldEntries = "replayed" if whole else "unread" if new_only else "hashed"
        held = [item if isinstance(item, Checkpoint) else read_checkpoint(Path(item)) for item in checkpoints]
        if export is None and isinstance(self.ledger, Writer):
            self.ledger.store.refresh()
            self._require_pinned_ledger()
        subject = Live(self.ledger) if export is None else Export(Path(export))
        certificate = None if authority_certificate is None else Path(authority_certificate)
        remembered = self._heads.remembered(subject.ledger_id(), here=export is None)
        carried = [one for one in before.checkpoints if one not in held] if before else []
        pin = before.key if before and key is None else key
        anchors = Anchors([*held, *carried], pin, certificate, remembered)
        result = audit(subject, anchors, jobs, self.progress, self.home, old)
        if before:
            result = before.upheld_in(result)
        if carried or pin != key:
            result = replace(result, faults=tuple(map(_with_carried_anchors, result.faults)))
        if export is None and not result.new_only:
            self._heads.audited(LastAudit.of(result, [*filter(_is_signed, anchors.held)], pin), before)
        return result

    def entry(self, seq: int) -> StoredEntry:
        """One entry as it is stored, with what is wrong with it. It opens on a damaged ledger too."""
        return stored_entry(self.ledger.reader, seq, self.damage())

    def restore(self, export: PathLike, *, jobs: int = 1, allow_lost: bool = False) -> int:
        """Imports a verified export into an empty store, or one on the same chain. Returns the export's length.

        It adds the entries that the store lacks, and puts back evidence that it has lost.
        """
        from onrecord_workers.audit import Anchors, audit
        from onrecord_workers.audit.exports import CHECKPOINT, Export
        from onrecord_workers.audit.imports import Source, copy_ledger

        self.location.require_writable()
        with closing(self.location.store()) as store:
            files = Export(Path(export))
            anchors = Anchors(remembered=self._heads.remembered(files.ledger_id(), here=False))
            found = audit(files, anchors, jobs, self.progress)
            _require_importable(export, found, allow_lost)
            require_no_earlier_service(self.location, store)
            # The export may bring an erasure.
            clear_leftovers(self.location)
            self._keep_checkpoint(found.head, Path(export, CHECKPOINT).read_bytes())
            source = Source(Head(found.entries, found.head or ""), files.pages(), files, allow_lost)
            was_empty = store.last() is None
            copy_ledger(source, store, "import", self.progress)
        self._heads.imported(found.ledger or "", source.head)
        if was_empty and self._git:
            self._git.announce_founding()
        return found.entries

    def _keep_checkpoint(self, head: str | None, checkpoint: bytes) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (kept := self._imported_checkpoint(head)).parent.mkdir(exist_ok=True)
        kept.write_bytes(checkpoint)

    def rebuild(self, *, allow_lost: bool = False) -> int:
        """Makes the projections, indexes and queue again from the chain. The old ones answer until then.

        It refuses a chain that has lost its newest entries, unless `allow_lost` says that they are lost for good.
        """
        from onrecord_workers.audit.given_up import note_given_up

        self.location.require_writable()
        with closing(self.location.store()) as store:
            position, length = claimed_position(store), chain_end(store)[0]
            if position and length < position.seq and not allow_lost:
                raise Tampered(
                    f"nothing was rebuilt: the entries after {length}, up to {position.seq}, are lost. "
                    "Import the newest export into an empty store; if none has them, add --allow-lost"
                )
            if not length:
                raise NotFound(f"there is no ledger at {self.location!r}")
            if position and allow_lost:
                note_given_up(store, position)
            with self.progress("Rebuilding", length) as advance:
                length = rebuild(store, advance, allow_lost=allow_lost)
        if (last := self.last_audit()) and last.grave and last.grave.kind == "projection":
            # That fault is looked for only where there is no other, apart from lost evidence.
            self._heads.forget_audit()
        return length


def _is_signed(checkpoint: Checkpoint) -> bool:
    from onrecord_ledger.log.checkpoints import open_checkpoint

    with suppress(ValueError):
        return bool(open_checkpoint(checkpoint))
    return False


def _with_carried_anchors(fault: Fault) -> Fault:
    why = "The --checkpoint and --key of your last, failed audit apply until one passes, or until `onrecord forget`"
    return replace(fault, detail=f"{fault.detail}. {why}") if fault.kind == "checkpoint" else fault


def _require_importable(export: PathLike, audit: Audit, allow_lost: bool) -> None:
    if faults := [fault for fault in audit.faults if not (fault.lost and allow_lost)]:
        advice = "; if no export has it, add --allow-lost" if all(fault.lost for fault in faults) else ""
        problem = f"entry {faults[0].seq}: {faults[0].detail}{advice}"
        raise Tampered(f"{export} does not verify, so nothing was imported: {problem}")
