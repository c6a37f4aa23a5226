"""The bytes of one file, from disk, a pipe or the network, decompressed as they are read."""

import codecs
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
from blake3 import blake3

from onrecord.inputs.limits import MAX_FILE_BYTES, MAX_RECORD_BYTES, MAX_ROWS, MIB, at_most, check_expansion, within
from onrecord_workers.progress import Advance

HEAD_BYTES = MIB
_CODECS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}


@dataclass(frozen=True)
class Upload:
    """Content that is already in memory. Its name is only a label: nothing is ever opened by it."""

    name: str
    data: bytes


class Scanned(NamedTuple):
    encoding: str
    quotes: int


class File:
    """`path` is None for an upload. `in_folder` says that the user named the whole run, not this file of it."""

    def __init__(self, origin: Path | Upload, *, in_folder: bool = False) -> None:
        self._origin = origin
        self.path = origin if isinstance(origin, Path) else None
        self.name = origin.name.replace("\\", "/").rpartition("/")[2] or "upload"
        self.in_folder = in_folder
        self.advance: Advance = lambda amount: None
        self.size = origin.stat().st_size if isinstance(origin, Path) else len(origin.data)
        within(MAX_FILE_BYTES, self.size)
        with self._stored() as stored:
            self._codec = _CODECS.get(stored.read(3))
        if self._codec:
            self.size = 0
            with self._stored() as stored, pa.CompressedInputStream(stored, self._codec) as stream:
                while block := stream.read(MIB):
                    self.size += len(block)
                    check_expansion(stored.tell(), self.size)

    def _stored(self) -> Any:
        origin = self._origin
        return pa.OSFile(str(origin.absolute())) if isinstance(origin, Path) else pa.BufferReader(origin.data)

    def open(self) -> Any:
        """An Arrow stream, which Python can read too. It can seek unless the file is compressed."""
        return pa.CompressedInputStream(self._stored(), self._codec) if self._codec else self._stored()

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(MIB), b"")

    def text(self, encoding: str | None = None) -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding or self.encoding, newline="")

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(min(HEAD_BYTES, self.size)))

    @cached_property
    def encoding(self) -> str:
        """UTF-8, -16 or -32, with or without a byte-order mark."""
        return json.detect_encoding(self.head)

    @cached_property
    def scanned(self) -> Scanned:
        """One pass over text that a spreadsheet may have saved. Too many lines, or too long a one, end it early."""
        encoding, quotes, lines, unbroken = self.encoding, 0, 0, 0
        decoder = codecs.getincrementaldecoder(encoding)()
        for block in chain(self.blocks(), [b""]):
            quotes += block.count(b'"') if b'"' in block else 0
            lines += block.count(b"\n") if self.size > MAX_ROWS and not quotes else 0
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            at_most(MAX_ROWS, lines - 1, "rows")
            within(MAX_RECORD_BYTES, unbroken, "a line")
            try:
                decoder.decode(block, final=not block)
            except UnicodeDecodeError:
                encoding = "cp1252" if encoding == "utf-8" else encoding
        return Scanned(encoding, quotes)

    @cached_property
    def opening(self) -> str:
        """The first of the text, by which a format is recognised."""
        return self.head.decode(self.encoding, "replace").lstrip()

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix

    def digest(self) -> str:
        hasher = blake3()
        with self._stored() as stored:
            while block := stored.read(MIB):
                hasher.update(block)
        return hasher.hexdigest()
