"""Restores an export into a store, byte for byte."""

from itertools import chain, islice
from pathlib import Path

from onrecord_ledger.blobs import blobs_of
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.replay import Projector
from onrecord_ledger.stores import Store
from onrecord_schemas.errors import Refused, Tampered
from onrecord_schemas.views import Audit
from onrecord_workers.audit.exports import Export
from onrecord_workers.progress import Progress

BATCH_BLOB_BYTES = 32 * 2**20
BATCH_ENTRIES = 1_000


def import_export(folder: Path, store: Store, audit: Audit, progress: Progress) -> int:
    """A store that holds the start of the same chain is continued, so an interrupted import can be run again."""
    if not audit.ok:
        fault = audit.faults[0]
        raise Tampered(f"{folder} does not verify, so nothing was imported: entry {fault.seq}: {fault.detail}")
    export, projector, size = Export(folder), Projector.resume(store), 0
    lines = chain.from_iterable(export.pages())
    if projector.seq and (
        projector.seq >= audit.entries or digest(next(islice(lines, projector.seq - 1, None))) != projector.hash
    ):
        raise Refused("the store already holds another ledger, or all of this export; import needs an empty store")
    with progress("Importing", audit.entries - projector.seq) as advance:
        for line in lines:
            record = projector.follow(line)
            batch = projector.batch
            batch.lines[record.seq] = line
            for hash in blobs_of(record.entry):
                if hash not in batch.blobs and (data := export.blob(hash)) is not None:
                    batch.blobs[hash] = data
                    size += len(data)
                batch.deleted.discard(hash)
            if len(batch.lines) >= BATCH_ENTRIES or size > BATCH_BLOB_BYTES or record.seq == audit.entries:
                if not store.append(projector.take()):
                    raise Refused("somebody else wrote to the store during the import")
                projector, size = Projector.resume(store), 0
                advance(len(batch.lines))
    return projector.seq
