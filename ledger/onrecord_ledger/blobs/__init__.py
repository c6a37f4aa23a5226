"""What an entry keeps beside the chain, by hash: evidence, kept text, packets and case lists."""

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import LedgerReader
from onrecord_ledger.stores.base import BaseStore
from onrecord_schemas.errors import Tampered
from onrecord_schemas.record.commands import Amend, Preregister, RecordVerdict, SubmitRun
from onrecord_schemas.record.events import Entry, RunRequested


def blobs_of(entry: Entry) -> list[str]:
    """The hashes of what an entry keeps outside the chain. A repeated run must not bring erased evidence back."""
    match entry.request.command:
        case SubmitRun(evidence=evidence, text=text) if isinstance(entry.event, RunRequested):
            return [text, evidence] if text else [evidence]
        case RecordVerdict(packet=packet):
            return [packet]
        case Preregister(plan) | Amend(plan) if plan.evidence.manifest_hash:
            return [plan.evidence.manifest_hash]
    return []


def checked_blob(reader: LedgerReader, hash: str) -> bytes | None:
    """None when it was erased, or never stored."""
    data = reader.blob(hash)
    if data is not None and digest(data) != hash:
        raise Tampered(f"the stored evidence {hash} was altered; `onrecord verify` shows the damage")
    return data


def blob_part(reader: LedgerReader, hash: str, start: int, length: int) -> bytes | None:
    """A stretch of a blob, which no hash vouches for. Only a store can fetch it without the rest."""
    if isinstance(reader, BaseStore):
        return reader.blob_part(hash, start, length)
    data = reader.blob(hash)
    return data and data[start : start + length]


def keeps_cases(old: bytes | None, new: bytes | None) -> bool:
    """Whether one case list holds every case of another."""
    return old is not None and new is not None and _ids(old) <= _ids(new)


def _ids(case_list: bytes) -> set[bytes]:
    """Any segments and clusters follow an empty id."""
    return set(case_list.partition(b"\0\0")[0].split(b"\0")) - {b""}
