import io
import struct
import zipfile

import pytest

from onrecord.inputs import Upload, archives
from onrecord.inputs.files import File
from onrecord.inputs.tables import refusals_naming
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan

CONTENT = b"a synthetic member " * 100
# Where each field lies in the index's entry for a member.
METHOD, CRC, STORED_SIZE, SIZE, OFFSET, NAME = 10, 16, 20, 24, 42, 46


def read(method, field=None, value=None):
    buffer, info = io.BytesIO(), zipfile.ZipInfo("é.json")
    info.extra = struct.pack("<HH", 0x9999, 3) + b"abc"
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(info, CONTENT, method)
    data = bytearray(buffer.getvalue())
    if field:
        struct.pack_into("<H", data, data.rindex(b"PK\1\2") + field, value)
    with refusals_naming("log.eval"), archives.opened(File(Upload("log.eval", bytes(data)))) as archive:
        return archives.member(archive, *archive.namelist())


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
class TestMember:
    def test_is_read_whole(self, method):
        assert read(method) == CONTENT

    @pytest.mark.parametrize(
        "field, value, message",
        [
            (METHOD, 9, "not supported"),
            (CRC, 0, "Bad CRC"),
            (STORED_SIZE, 10, "Bad CRC"),
            (STORED_SIZE, 60_000, "members overlap"),
            (SIZE, 10, "Bad CRC"),
            (OFFSET, 5, "damaged"),
            (OFFSET, 60_000, "damaged|out of bounds"),
            (NAME, 0x6161, "differ"),
        ],
    )
    def test_is_refused_if_the_index_is_wrong(self, method, field, value, message):
        with pytest.raises(Refused, match=message):
            read(method, field, value)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_damage_to_a_name_cannot_revive_a_sample_that_was_written_again():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("header.json", '{"status": "success"}')
        for grade in "CI":
            archive.writestr("samples/1_epoch_1.json", f'{{"id": 1, "scores": {{"match": {{"value": "{grade}"}}}}}}')
    damaged = b"Samples/".join(buffer.getvalue().rsplit(b"samples/", 1))
    with pytest.raises(Refused, match="damaged"):
        both(Upload("log.eval", damaged), plan("match"))
