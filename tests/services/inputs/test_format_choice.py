"""A plain table is offered to fewer formats, and plugins are looked for at a glance. Neither may change a choice."""

import subprocess
import sys
import zipfile

import pytest

from onrecord.inputs import formats, plugins
from onrecord.inputs.files import File
from tests.services.inputs.support import both, lines, rows, upload


@pytest.mark.parametrize("name", ["results.csv", "results.tsv.gz", "samples_x_2026-01-01T00-00-00.parquet"])
def test_no_format_that_is_left_out_would_claim_a_plain_table(name, tmp_path):
    path = tmp_path / name
    path.write_text('id,log\na,"{"eval": {"dataset": 1}, "status": 1, "doc_id": 1, "results": <testsuite>}"\n')
    left_out = set(formats._formats(False)) - set(formats._formats(True))
    assert {module.__name__.rpartition(".")[2] for module in left_out} == formats._NEVER_PLAIN
    assert not [module for module in left_out if module.recognise(File(path))]
    assert not [module for module in left_out if hasattr(module, "logs") and module.logs(path)]


def test_json_is_read_as_json_under_a_tables_name():
    assert rows(both(upload(lines([{"id": "a", "score": 1}, {"id": "b", "score": 0}]), "x.csv"))) == [
        ("a", 1),
        ("b", 0),
    ]


def test_a_plain_table_loads_no_harness_and_no_package_metadata():
    program = """
import sys
from onrecord.inputs import Upload, sheet, tables
tables.read_sheets(Upload("x.csv", b"id\\na\\n"), sheet.WantedColumns(["id"]))
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "onrecord.inputs.formats.delimited" in loaded
    assert not loaded & {"onrecord.inputs.formats.inspect_ai", "importlib.metadata", "concurrent.futures", "pandas"}


def test_a_plugin_is_found_in_a_zipped_package(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as site:
        site.writestr("quizlog-1.0.dist-info/METADATA", "Name: quizlog\nVersion: 1.0\n")
        site.writestr("quizlog-1.0.dist-info/entry_points.txt", f"[{plugins.GROUP}]\nquizlog = quizlog_format\n")
    monkeypatch.syspath_prepend(tmp_path / "site.zip")
    assert [plugin.name for plugin in plugins.installed.__wrapped__()] == ["quizlog"]
