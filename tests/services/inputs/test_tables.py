import gzip
import io
import json
import os
import subprocess
import sys
import threading
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from onrecord.inputs import Upload, gather, read_numbers
from onrecord.inputs.arrays import from_strings
from onrecord.inputs.labels import coded
from onrecord_schemas.errors import Refused
from onrecord_workers.evidence import encode
from tests.services.inputs.support import both, lines, plan, rows, upload

PLAN = plan("score * ok", segment="topic")
CSV = "id,topic,score,ok\n010,café,0.1,true\n10,maps,0.7,false\nNone,café,-3,true\n"
RECORDS = [
    {"id": "010", "topic": "café", "score": 0.1, "ok": True},
    {"id": 10, "topic": "maps", "score": 0.7, "ok": False},
    {"id": "None", "topic": "café", "score": -3, "ok": True},
]
COLUMNS = {"id": ["010", "10", "None"], "topic": ["café", "maps", "café"], "score": [0.1, 0.7, -3.0], "ok": [1, 0, 1]}
KEYED = {str(record["id"]): {k: v for k, v in record.items() if k != "id"} for record in RECORDS}


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(*grids):
    book = openpyxl.Workbook()
    for grid in grids:
        sheet = book.create_sheet()
        for row in grid:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


GRID = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
FILES = {
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "lines in a value": CSV.replace("\n", ',"two\n""lines"""\n'),
    "like lm-eval": lines(record | {"doc_id": 1, "doc_hash": "h", "metrics": {"f1": 1}} for record in RECORDS),
    "like inspect": {"eval": {"dataset": "d"}, "results": RECORDS},
    "like promptfoo": {"version": 1, "results": [record | {"raw": "text"} for record in RECORDS]},
    "decomposed": unicodedata.normalize("NFD", CSV),
    "semicolons": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "title and empty rows": 'Run 4,,,\n"two\nlines"\n\n' + CSV.replace("\n10", "\n,,,\n10") + " \n,\n",
    "padded": CSV.replace(",", " , ").replace("score", "SCORE"),
    "padded quotes": CSV.replace(",café", ', "café"'),
    "trailing separators": CSV.replace("true\n", "true,\n"),
    "words and percent": CSV.replace("true", "YES").replace("false", "fail").replace("0.7", "70 %"),
    "gzip": gzip.compress(CSV.encode()),
    "zstandard": pa.compress(lines(RECORDS).encode(), "zstd", asbytes=True),
    "json lines": "\ufeff" + lines(RECORDS) + "\n",
    "json array": json.dumps(RECORDS, indent=1).encode("utf-16"),
    "wrapped": {"model": "m", "tags": ["a"], "cases": RECORDS},
    "keyed by id": KEYED,
    "wrapped and keyed": {"model": "m", "cases": KEYED},
    "beside a summary": {"score": {"mean": 1, "sd": 0}, "ok": [0, 1], "cases": RECORDS},
    "keyed beside a summary": {"summary": {"score": 1}, "cases": KEYED},
    "keyed by arm": {"old": KEYED, "new": KEYED, "other": {}},
    "json columns": COLUMNS,
    "pandas columns": pd.DataFrame(COLUMNS).to_json(),
    "pandas split": pd.DataFrame(COLUMNS).to_json(orient="split"),
    "parquet": parquet(pa.table(COLUMNS | {"score": pa.array(COLUMNS["score"], pa.float32())})),
    "workbook": workbook([["Notes"]], [["Run 4"], [], *GRID]),
}
OBJECTS = {
    "records": RECORDS,
    "columns": COLUMNS,
    "numpy": {name: np.array(values) for name, values in COLUMNS.items()},
    "pandas": pd.DataFrame(RECORDS).set_index("id").astype({"topic": "category"}).assign(unused=[1, "a", {}]),
    "polars": pl.DataFrame(COLUMNS).with_columns(pl.col("topic").cast(pl.Categorical)),
    "series": pl.DataFrame(COLUMNS).to_dict(),
    "arrow": pa.table(COLUMNS),
}


def test_clean_file():
    expected = [("010", "café", 1, 0.1), ("10", "maps", 0, 0.7), ("None", "café", 1, -3)]
    assert rows(both(upload(CSV), PLAN)) == expected


@pytest.mark.parametrize("form", [*FILES, *OBJECTS])
def test_every_form_gives_the_same_evidence(form):
    table = upload(FILES[form]) if form in FILES else OBJECTS[form]
    assert encode(both(table, PLAN).evidence) == encode(both(upload(CSV), PLAN).evidence)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_floats_are_read_exactly(numbers):
    text = "id,x\n" + "".join(f"a,{number!r}\n" for number in numbers)
    mixed = [{"x": number} for number in numbers] + [{"x": "n/a"}]
    assert read_numbers(upload(text), "x").tolist() == numbers
    assert read_numbers(upload(text.replace(",", ";").replace(".", ",") + "a;0,5\n"), "x").tolist()[:-1] == numbers
    assert read_numbers(upload(mixed), "x").tolist()[:-1] == numbers


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("aé", max_size=3), st.lists(st.text("abé\U0001f600", min_size=1, max_size=10), min_size=1))
def test_labels_are_in_byte_order(prefix, endings):
    values = [prefix + ending for ending in endings]
    [text] = coded([from_strings(values)])
    assert text.labels.tolist() == sorted(set(values), key=str.encode)
    assert [text.labels[code] for code in text.codes] == values


def test_ids_that_differ_only_after_eight_bytes_stay_apart():
    values = ["a-long-name-1", "a-long-name-2", "b"]
    assert coded([from_strings(values)])[0].labels.tolist() == values


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234,5", "1.200", "7"], [1234.5, 1200, 7]),
        (["1,234.5", "1,200"], [1234.5, 1200]),
        (["1 234", "\u22122", "$0.25", "7%"], [1234, -2, 0.25, 0.07]),
        (["0,125", "1,250"], [0.125, 1.25]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert read_numbers({"x": cells}, "x").tolist() == numbers


def test_windows_1252_that_shows_only_in_the_last_byte():
    assert rows(both(upload("score,id\n1,café".encode("cp1252")))) == [("café", 1)]


def test_broken_rows_are_kept_for_the_evaluator():
    text = "id,score\na,1\na,0\nb,\nc,NaN\nd,-inf\ne,N/A\n"
    assert rows(both(upload(text))) == [("a", 0), ("a", 1), *((case, None) for case in "bcde")]


def test_repeated_key_of_a_json_object_is_a_duplicate_row():
    assert rows(both(upload('{"a": {"score": 0}, "a": {"score": 1}}'))) == [("a", 0), ("a", 1)]


@pytest.mark.parametrize("case", ["old", "arm", "id", "score"])
def test_case_may_be_named_like_an_arm_or_a_column(case):
    assert rows(both(upload({case: {"score": 0}, "z": {"score": 1}}))) == [(case, 0), ("z", 1)]


def test_list_under_a_case_holds_its_repeats():
    table = upload({"answers": {"a": ["x", "y"]}, "passed": {"a": [True, False]}, "rate": 0.5})
    assert rows(both(table, plan("passed"))) == [("a", "1", 1), ("a", "2", 0)]


@pytest.mark.parametrize("form", [list, lambda records: upload(lines(records)), pa.Table.from_pylist])
def test_nested_fields(form):
    records = [{"id": "a", "judge": {"score": 1, "why": "ok"}}, {"id": "b", "judge": None}]
    assert rows(both(form(records), plan("judge.score"))) == [("a", 1), ("b", None)]


@pytest.mark.parametrize("form", [lines, json.dumps])
def test_types_may_change_far_into_a_json_file(form):
    records = [{"id": i, "score": 1, "pad": "x" * 300} for i in range(9000)] + [{"id": "z", "score": 0.5}, {"id": 9001}]
    stored = dict(rows(both(upload(form(records)))))
    assert (len(stored), stored["8999"], stored["z"], stored["9001"]) == (9002, 1, 0.5, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\nid,score,note\na,1,"x\ny"\n\nb,high,\n', "line 6, column 'score': 'high' is not a number"),
        ("id,score\na,1\n,0\n", "line 3, column 'id': the case id is blank"),
        ("id,points\na,1\n", "no column 'score'; it has 'id', 'points'"),
        ("id,score,score\na,1,0\n", "could be any of the columns"),
        ('id,score\na,"1,200"\n', "line 2.*thousands separator"),
        ("id;score\na;1.200\nb;7\n", "line 2.*thousands separator"),
        ("id;score\na;0,5\nb;0.5\nc;0,25\n", "line 3.*another decimal mark"),
        ("id,score\na,1\nb,0,5\n", "line 3 has 3 fields"),
        ('id,score,note\na,1,"open\nb,0,\n', "line 2: a quoted value is not closed"),
        ('id,score,note\na,1,"open\nb,0,\nc,1,"again\n', "line 2: a quoted value is not closed"),
        ('id\tnote\tscore\na\t"He\t1\nb\tsaid"\t0\n', "quotes join lines"),
        ("id,score\na,1\nb,0\nTotal,1\n", "line 4.*row of totals"),
        ('{"score": 0.8, "n": 500}', "no column 'id'"),
        ("id,score\n", "no rows"),
        ("", "it is empty"),
        (b"\xd0\xcf\x11\xe0\0\0\0\1", "no format"),
        ('{"id": 1, "score": 1}\n\n{"id": 2, "score": "x"}\n', "line 3, column 'score'"),
        ('{"id": 1, "score": 1}\n{"id": 2, "sco', "line 2 is not a JSON record"),
        ('[{"id": 1, "score": 1},\n{"id": 2', "line 2 is not valid JSON: it is cut off"),
        ('[{"id": 1, "score": 1}, 3]', "record 2 is '3'"),
        ('[{"id": "a\\u0000", "score": 1}]', "NUL"),
        ('[{"id": 1e20, "score": 1}]', "lost digits"),
        (gzip.compress(CSV.encode())[:-12], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        (workbook([["id", "score"], ["a", 1.234], ["b", "0,5"]]), "row 2.*thousands separator"),
        (workbook(GRID, GRID), "any of the worksheets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_refusal_names_file_place_and_cause(content, message):
    with pytest.raises(Refused, match=f"^nightly.*{message}"):
        both(upload(content, "nightly"))


def test_name_is_never_a_pattern_and_the_source_has_no_path(tmp_path):
    (tmp_path / "a1.csv").write_text("id,score\nwrong,0\n")
    (path := tmp_path / "a[1].csv").write_text("id,score\nright,1\n")
    gathered = both(path)
    assert rows(gathered) == [("right", 1)]
    assert {(s.name, s.digest) for s in gathered.sources} == {("a[1].csv", blake3(path.read_bytes()).hexdigest())}
    assert rows(both(Upload(str(path), b"id,score\nsent,1\n"))) == [("sent", 1)]


def test_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["id,arm,score\na,old,1\na,new,0\n"], daemon=True).start()
    assert rows(gather(plan(), pipe), "challenger") == [("a", 0)]


def test_reading_files_does_not_import_pandas(tmp_path):
    for position, content in enumerate(FILES.values()):
        (tmp_path / str(position)).write_bytes(upload(content).data)
    script = (
        "import sys; from tests.services.inputs.support import *\n"
        "for path in sys.argv[1:]: both(path, plan('score * ok', segment='topic', where='topic != \"maps\"'))\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)
