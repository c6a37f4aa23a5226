import gzip
import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from onrecord.inputs.limits import MAX_COLUMNS, MAX_ROWS, MIB
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, upload


def far_corner():
    book = openpyxl.Workbook()
    book.active.append(["id", "score"])
    book.active["XFD1048576"] = 1
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def one_long_id_many_times():
    ids = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 100_000])
    pq.write_table(pa.table({"id": ids, "score": [1] * 100_000}), buffer := io.BytesIO(), store_schema=False)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: gzip.compress(b"id,score\n") + gzip.compress(b"a,1\n" * MIB) * 1000, "decompressed"),
        (lambda: b"id,score\n" + b"\n" * (MAX_ROWS + 1), "rows"),
        (lambda: "id,score" + "".join(f",c{i}" for i in range(MAX_COLUMNS)) + "\na,1\n", "columns"),
        (lambda: [{f"c{i}": 1 for i in range(MAX_COLUMNS + 1)}], "columns"),
        (lambda: '[{"id": ' + "[" * 100_000, "nested too deeply"),
        (lambda: '{"id": 1}\n{"id": ' + "[" * 100_000, "nested too deeply"),
        (lambda: '[{"id": "' + "x" * 129 * MIB, "a JSON value is larger"),
        (lambda: "id,score\n" + "x" * 130 * MIB, "a line is larger"),
        (far_corner, "cells"),
        (one_long_id_many_times, "column 'id' is larger"),
    ],
)
def test_input_past_a_limit_is_refused(content, message):
    with pytest.raises(Refused, match=message):
        both(upload(content()))
