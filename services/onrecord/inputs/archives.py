"""Zip archives, whose members may be compressed with Zstandard."""

import copy
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_FILE_BYTES, MAX_RECORD_BYTES, within
from onrecord_schemas.errors import Refused

ZSTANDARD = 93


@contextmanager
def opened(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        with io.BufferedReader(file.open()) as stream, zipfile.ZipFile(stream) as archive:
            within(MAX_FILE_BYTES, sum(info.file_size for info in archive.infolist()), "decompressed, it")
            if sum(info.compress_size for info in archive.infolist()) > file.size:
                raise zipfile.BadZipFile("its members overlap")
            if any(info.flag_bits & 1 for info in archive.infolist()):
                raise Refused("the archive is encrypted")
            yield archive
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise Refused(f"the archive is damaged or unfinished: {error}") from error


def member(archive: zipfile.ZipFile, name: str, limit: int = MAX_RECORD_BYTES) -> bytes:
    """The last member of this name, as whoever appended it intended."""
    info = archive.getinfo(name)
    within(limit, max(info.file_size, info.compress_size), name)
    # zipfile may expand these far past their declared size. Neither Inspect nor Excel writes them.
    if info.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise Refused(f"{name} is compressed with bzip2 or LZMA; zip it again with Deflate")
    if info.compress_type != ZSTANDARD:
        with archive.open(info) as stream:
            return stream.read(info.file_size)
    # Arrow decompresses the stored bytes, into no more than the declared size. zipfile's own Zstandard (Python 3.14,
    # backports.zstd) stops after a member's first frame, and its early releases expand a member without any limit.
    with _as_stored(archive, info) as stream:
        data: bytes = pa.decompress(stream.read(), info.file_size, "zstd", asbytes=True)
    if zlib.crc32(data) != info.CRC:
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    return data


def check_names(archive: zipfile.ZipFile, skipped: Iterable[str]) -> None:
    """No checksum covers the index, where damage to a name hides its member. Opening one compares the two copies."""
    for name in skipped:
        _as_stored(archive, archive.getinfo(name)).close()


def _as_stored(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    stored = copy.copy(info)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, info.compress_size
    del stored.CRC
    return archive.open(stored)
