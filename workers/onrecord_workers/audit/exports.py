"""An export: ledger.jsonl, evidence/HASH and checkpoint.json, in a folder that needs no server."""

from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from onrecord_ledger.log.chain import MAX_ENTRY_BYTES, parse_entry
from onrecord_ledger.log.checkpoints import open_checkpoint
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.lost import named_by, sound_blob
from onrecord_ledger.stores import PAGE, LedgerReader, pages
from onrecord_schemas.errors import Refused, Tampered
from onrecord_schemas.record.checkpoints import Checkpoint, CheckpointBody
from onrecord_workers.audit.drafts import draft_of, write_private
from onrecord_workers.audit.holdings import Holdings, erased_by, holds
from onrecord_workers.evidence import MAX_EVIDENCE_BYTES
from onrecord_workers.progress import Progress

CHAIN, EVIDENCE, CHECKPOINT = "ledger.jsonl", "evidence", "checkpoint.json"
MAX_CHECKPOINT_BYTES = 2**20


def format_checkpoint(checkpoint: Checkpoint) -> bytes:
    return msgspec.json.format(msgspec.json.encode(checkpoint)) + b"\n"


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(MAX_CHECKPOINT_BYTES).decode("utf-8-sig"), type=Checkpoint)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} is not a checkpoint: {error}") from error


class Export:
    store = None
    position = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / CHAIN).is_file():
            raise Refused(f"{folder} is not an export: it has no {CHAIN}")

    def ledger_id(self) -> str | None:
        with suppress(Tampered, StopIteration):
            return parse_entry(next(self.pages())[0]).entry.request.ledger
        return None

    def size(self) -> int | None:
        return end.seq if (end := _end_of(self.folder)) else None

    def pages(self, after: int = 0) -> Iterator[list[bytes]]:
        with (self.folder / CHAIN).open("rb", buffering=2**18) as file:
            lines = islice(iter(partial(file.readline, MAX_ENTRY_BYTES + 2), b""), after, None)
            # No entry holds a carriage return, and git on Windows adds one to each line.
            while page := [line.removesuffix(b"\n").removesuffix(b"\r") for line in islice(lines, PAGE)]:
                yield page

    def extend_to_erasure(self, lost: Set[str]) -> bool:
        return False

    def blob(self, hash: str) -> bytes | None:
        path = self.folder / EVIDENCE / hash
        return path.read_bytes() if path.is_file() and path.stat().st_size < 2 * MAX_EVIDENCE_BYTES else None

    def checkpoint(self) -> Checkpoint:
        return read_checkpoint(self.folder / CHECKPOINT)


def write_export(
    reader: LedgerReader, sign: Callable[[], Checkpoint], folder: Path, progress: Progress, *, allow_lost: bool = False
) -> int:
    """The folder appears whole or not at all. It replaces only an export of the same chain that is no better."""
    # Whoever may not export is refused before anything is made.
    folder, checkpoint = folder.resolve(), sign()
    with draft_of(folder, progress) as draft:
        _require_replaceable(reader, open_checkpoint(checkpoint).ledger, folder)
        # An export that had its turn first may have gone further.
        if (folder / CHAIN).exists() and (Export(folder).size() or 0) > open_checkpoint(checkpoint).seq:
            checkpoint = sign()
        (draft / EVIDENCE).mkdir(mode=0o700)
        holdings = Holdings()
        while True:
            _copy_chain(reader, holdings, open_checkpoint(checkpoint), draft, progress)
            lost = _copy_evidence(reader, holdings, draft / EVIDENCE, progress)
            # An erasure meanwhile takes evidence away, so the export must go on to the entry that says so.
            if not any(erased_by(parse_entry(line)) for page in pages(reader, holdings.seq) for line in page):
                break
            checkpoint = sign()
        if lost:
            _require_accepted(reader, lost, folder, allow_lost)
        write_private(draft / CHECKPOINT, format_checkpoint(checkpoint))
    return holdings.seq


def _copy_chain(reader: LedgerReader, holdings: Holdings, end: CheckpointBody, draft: Path, progress: Progress) -> None:
    with progress("Exporting", end.seq - holdings.seq) as advance:
        for page in pages(reader, holdings.seq, end.seq):
            holdings.read(page)
            write_private(draft / CHAIN, b"\n".join(page) + b"\n")
            advance(len(page))
    if holdings.hash != end.hash:
        raise Tampered(f"entry {end.seq} was changed or removed; `onrecord verify` shows the damage")


def _copy_evidence(reader: LedgerReader, holdings: Holdings, evidence: Path, progress: Progress) -> dict[str, int]:
    """Returns what is lost, with the entry that brought each."""
    for hash in holdings.erased:
        (evidence / hash).unlink(missing_ok=True)
    lost = {}
    with progress("Exporting evidence", len(holdings.kept)) as advance:
        for hash, seq in holdings.kept.items():
            if not (evidence / hash).exists():
                if (data := sound_blob(reader, hash)) is None:
                    lost[hash] = seq
                else:
                    write_private(evidence / hash, data)
            advance(1)
    return lost


def _require_accepted(reader: LedgerReader, lost: dict[str, int], folder: Path, allow_lost: bool) -> None:
    first = min(lost, key=lost.__getitem__)
    what = named_by(records_at(reader, [lost[first]])[0], first).what
    others = f", with {len(lost) - 1:,} more" if len(lost) > 1 else ""
    problem = f"nothing was exported: {what} is lost or altered (entry {lost[first]}){others}"
    if (folder / CHAIN).exists() and any(sound_blob(Export(folder), hash) is not None for hash in lost):
        raise Tampered(f"{problem}. {folder} has what the ledger lacks; `onrecord import {folder}` puts it back")
    if not allow_lost:
        advice = "`onrecord import EXPORT` puts it back from an earlier export; if none has it, add --allow-lost"
        raise Tampered(f"{problem}. {advice}")


def _require_replaceable(reader: LedgerReader, ledger: str, folder: Path) -> None:
    if not folder.exists():
        return
    if folder.is_dir() and folder != Path.cwd():
        if not (names := {path.name for path in folder.iterdir()}):
            return
        earlier = _end_of(folder) if names <= {CHAIN, EVIDENCE, CHECKPOINT} else None
        if earlier and holds(reader, earlier.seq, earlier.hash):
            return
        if earlier and earlier.ledger == ledger:
            raise Refused(
                f"{folder} holds {earlier.seq:,} entries of this ledger, which it no longer continues, as after a "
                "restore. That may be their only copy, so move it aside and keep it, or name a new folder"
            )
    raise Refused(f"{folder} holds something other than an earlier export of this ledger; name a new folder")


def _end_of(folder: Path) -> CheckpointBody | None:
    with suppress(Refused, ValueError):
        return open_checkpoint(read_checkpoint(folder / CHECKPOINT))
    return None
