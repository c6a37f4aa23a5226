"""A format in another package, which is the example in docs/harnesses/README.md."""

import json
import os
import subprocess
import tomllib

import pytest

from tests.project.test_docs import blocks
from tests.support import ONRECORD

PAGE = "docs/harnesses/README.md"
[EXAMPLE] = blocks(PAGE, "python")


@pytest.fixture
def compare(tmp_path):
    """Lays the package out as an installer would, with this source, and compares two files."""
    site = tmp_path / "site"
    metadata = site / "quizlog-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: quizlog\nVersion: 1.0\n")
    [(group, entries)] = tomllib.loads(blocks(PAGE, "toml")[0])["project"]["entry-points"].items()
    (metadata / "entry_points.txt").write_text(f"[{group}]\nquizlog = {entries['quizlog']}\n")
    for arm, most in (("old", 5), ("new", 2)):
        lines = "".join(f"q{number} {number % most}\n" for number in range(40))
        (tmp_path / f"{arm}.quiz").write_text(f"#quizlog lab/{arm}\n{lines}#done\n")
        (tmp_path / f"{arm}.csv").write_text("id,score\n" + lines.replace(" ", ","))

    def run(source, suffix, module="quizlog_format.py"):
        (site / module).parent.mkdir(exist_ok=True)
        (site / module).write_text(source)
        command = [ONRECORD, "compare", f"old.{suffix}", f"new.{suffix}", "--json"]
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize("module", ["quizlog_format.py", "quizlog_format/__init__.py"])
def test_a_plugins_facts_reach_the_verdict(compare, module):
    packet = json.loads(compare(EXAMPLE, "quiz", module).stdout)
    assert (packet["primary"]["baseline"], packet["primary"]["challenger"]) == (2, 0.5)
    assert packet["outcome"] == "CONFIRMED"


@pytest.mark.parametrize(
    "source, error",
    [
        ("import absent_library", "ModuleNotFoundError"),
        ("", "AttributeError"),
        ("def recognise(file): return 'yes'", "ValueError"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_no_other_format(compare, source, error):
    done = compare(source, "csv")
    assert done.stderr.count(f"plugin 'quizlog' of the package quizlog failed: {error}") == 1
    assert json.loads(done.stdout)["outcome"] == "REFUTED"
    assert "plugin 'quizlog' is broken" in done.stdout


def changed(statement):
    lines = [
        "first = read",
        "def read(file, wanted):",
        "  sheet = first(file, wanted)",
        f"  {statement}",
        "  return sheet",
    ]
    return "\n".join([EXAMPLE, *lines])


@pytest.mark.parametrize(
    "statement",
    [
        "sheet.question_columns = ['typo']",
        "sheet.facts = {'slips': {}}",
        "sheet.notes = 'hello'",
        "import datetime; sheet.created = datetime.datetime(2025, 1, 2)",
    ],
)
def test_an_unsound_sheet_is_put_down_to_its_plugin(compare, statement):
    assert "plugin 'quizlog' of the package quizlog failed" in compare(changed(statement), "quiz").stderr


def test_a_failed_row_is_no_measurement_even_with_a_value(compare):
    source = EXAMPLE.replace("FAILED: False", "FAILED: id == 'q1'") + "\ndef recognise(file): return True"
    assert json.loads(compare(source, "quiz").stdout)["outcome"] == "INVALID"


@pytest.mark.parametrize("body, error", [("return 1 / 0", "ZeroDivisionError"), ("return []", "TypeError")])
def test_a_fault_while_reading_refuses_the_file(compare, body, error):
    done = compare(f"{EXAMPLE}\ndef read(file, wanted): {body}", "quiz")
    assert done.returncode == 2
    assert f"old.quiz: the format plugin 'quizlog' of the package quizlog failed: {error}" in done.stderr
