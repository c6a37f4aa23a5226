"""An export: ledger.jsonl, evidence/HASH and checkpoint.json, in a folder that needs no server."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from onrecord_ledger.blobs import blobs_of
from onrecord_ledger.log.chain import MAX_ENTRY_BYTES, parse_entry
from onrecord_ledger.log.checkpoints import open_checkpoint
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import PAGE, LedgerReader, pages
from onrecord_schemas.errors import Refused, Tampered
from onrecord_schemas.record.checkpoints import Checkpoint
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

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / CHAIN).is_file():
            raise Refused(f"{folder} is not an export: it has no {CHAIN}")

    def ledger_id(self) -> str | None:
        with suppress(Tampered, StopIteration):
            return parse_entry(next(self.pages())[0]).entry.request.ledger
        return None

    def size(self) -> int | None:
        with suppress(Refused, ValueError):
            return open_checkpoint(self.checkpoint()).seq
        return None

    def pages(self) -> Iterator[list[bytes]]:
        with (self.folder / CHAIN).open("rb") as file:
            lines = iter(partial(file.readline, MAX_ENTRY_BYTES + 2), b"")
            # No entry holds a carriage return, and git on Windows adds one to each line.
            while page := [line.removesuffix(b"\n").removesuffix(b"\r") for line in islice(lines, PAGE)]:
                yield page

    def blob(self, hash: str) -> bytes | None:
        path = self.folder / EVIDENCE / hash
        return path.read_bytes() if path.is_file() and path.stat().st_size < 2 * MAX_EVIDENCE_BYTES else None

    def checkpoint(self) -> Checkpoint:
        return read_checkpoint(self.folder / CHECKPOINT)


def write_export(reader: LedgerReader, checkpoint: Checkpoint, folder: Path, progress: Progress) -> int:
    """The folder appears whole or not at all. Only an earlier export of the same chain is replaced."""
    length, folder = open_checkpoint(checkpoint).seq, folder.resolve()
    if folder.exists() and not _replaceable(reader, folder):
        raise Refused(f"{folder} holds something other than an earlier export of this ledger; name a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".onrecord-export-") as scratch:
        draft = Path(scratch, "new")
        (draft / EVIDENCE).mkdir(parents=True)
        with (draft / CHAIN).open("wb") as chain, progress("Exporting", length) as advance:
            for page in pages(reader, until=length):
                chain.write(b"\n".join(page) + b"\n")
                for hash in {hash for line in page for hash in blobs_of(parse_entry(line).entry)}:
                    path = draft / EVIDENCE / hash
                    if not path.exists() and (data := reader.blob(hash)) is not None:
                        path.write_bytes(data)
                advance(len(page))
        (draft / CHECKPOINT).write_bytes(format_checkpoint(checkpoint))
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        draft.rename(folder)
    return length


def _replaceable(reader: LedgerReader, folder: Path) -> bool:
    if not folder.is_dir() or folder == Path.cwd():
        return False
    if not (names := {path.name for path in folder.iterdir()}):
        return True
    with suppress(Refused, ValueError):
        earlier = open_checkpoint(read_checkpoint(folder / CHECKPOINT))
        [line] = reader.lines_at([earlier.seq])
        return names <= {CHAIN, EVIDENCE, CHECKPOINT} and line is not None and digest(line) == earlier.hash
    return False
