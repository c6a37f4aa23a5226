"""Zip archives, whose members may be compressed with Zstandard."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_FILE_BYTES, MAX_RECORD_BYTES, within
from onrecord_schemas.errors import Refused

ZSTANDARD = 93
# It ends with the lengths of the name and of the extra field, which come before the data.
_LOCAL_HEADER = struct.Struct("<26xHH")


@contextmanager
def opened(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        with io.BufferedReader(file.open()) as stream, zipfile.ZipFile(stream) as archive:
            within(MAX_FILE_BYTES, sum(info.file_size for info in archive.infolist()), "decompressed, it")
            if sum(info.compress_size for info in archive.infolist()) > file.size:
                raise zipfile.BadZipFile("its members overlap")
            yield archive
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise Refused(f"the archive is damaged or unfinished: {error}") from error


def member(archive: zipfile.ZipFile, name: str, limit: int = MAX_RECORD_BYTES) -> bytes:
    """The last member of this name, as whoever appended it intended."""
    info = archive.getinfo(name)
    within(limit, max(info.file_size, info.compress_size), name)
    if info.flag_bits & 1:
        raise Refused("the archive is encrypted")
    # Neither Inspect nor Excel writes these.
    if info.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise Refused(f"{name} is compressed with bzip2 or LZMA; zip it again with Deflate")
    data = _expanded(_stored_bytes(archive, info), info)
    if len(data) != info.file_size or zlib.crc32(data) != info.CRC:
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    return data


def _stored_bytes(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    """A log has a member for each sample, and `archive.open` takes longer than decompressing one."""
    assert archive.fp
    archive.fp.seek(info.header_offset)
    header = archive.fp.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        raise zipfile.BadZipFile(f"{info.filename} is not where the archive's index puts it")
    archive.fp.read(sum(_LOCAL_HEADER.unpack(header)))
    return archive.fp.read(info.compress_size)


def _expanded(stored: bytes, info: zipfile.ZipInfo) -> bytes:
    """Never far past the declared size."""
    if info.compress_type == zipfile.ZIP_STORED:
        return stored
    if info.compress_type == zipfile.ZIP_DEFLATED:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, info.file_size + 1)
    if info.compress_type == ZSTANDARD:
        return bytes(pa.decompress(stored, info.file_size, "zstd", asbytes=True))
    raise NotImplementedError(f"{info.filename} is compressed by an unknown method")
