"""Users' text stays text. The pages, and HTML in a real browser, are in tests/pages."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from onrecord.render.markdown import markdown
from onrecord.render.report import Code, Items, Paragraph, Report, Table, Tag
from onrecord.render.terminal import plain
from tests.services.render.support import HOSTILE, run_hostile
from tests.support import call

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
STEERING = "[\x00-\x09\x0b-\x1f\u202e]"


@pytest.fixture
def hostile(client):
    return run_hostile(client)


def inlines(text):
    return [token.children for token in PARSER.parse(text) if token.type == "inline"]


def test_markdown(client, hostile):
    memo = client.report("hostile")
    spans = [span for line in inlines(memo) for span in line]
    assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not {"html_block", "code_block", "ordered_list_open"} & {token.type for token in PARSER.parse(memo)}
    shown = "".join(span.content for span in spans)
    assert all(plain(text) in shown for text in HOSTILE)
    assert not re.search(STEERING, memo) and "<script" not in memo
    # GitHub makes links of bare addresses, outside code.
    assert not re.search(r"http://|www\.", re.sub(r"(?<![\\`])(`+)(?!`).*?\1", "", memo))


@given(st.lists(st.sampled_from([*"\\`*_[]()<>!#-+=|~&:;. \t1aw", "http://", "www", "amp;", "\n"])).map("".join))
def test_any_text_comes_out_of_markdown_as_it_went_in(text):
    text += "z"
    table = Table("caption", ["plain", "code"], [[text, Code(text)]])
    memo = Report("id", text, "", Tag("headline"), [Paragraph(text), Items([text]), table], [])
    title, _, _, paragraph, item, _, _, _, cell, code = inlines(markdown(memo))
    for spans in (title, paragraph, item, cell):
        assert [(span.type, span.content) for span in spans] == [("text", plain(text.replace("\n", " ")).strip())]
    assert [span.type for span in code] == ["text" if {"|", "<"} & set(text) else "code_inline"]


def test_junit_and_the_job_summary(hostile, tmp_path):
    call("gate", "hostile", "--junit", tmp_path / "gate.xml", "--summary", tmp_path / "summary.md", status=10)
    root = ElementTree.parse(tmp_path / "gate.xml").getroot()
    tags = {"testsuites", "testsuite", "properties", "property", "testcase", "failure", "system-out"}
    assert {element.tag for element in root.iter()} == tags
    assert HOSTILE[0] in "".join(root.itertext())
    assert f"guardrail {HOSTILE[2]}" in {case.get("name") for case in root.iter("testcase")}
    assert "html_inline" not in {span.type for line in inlines((tmp_path / "summary.md").read_text()) for span in line}


@pytest.mark.parametrize("separator", ",;")
def test_no_csv_cell_is_a_formula(client, hostile, separator):
    file = io.BytesIO()
    assert client.write_cases("hostile", file) == len(HOSTILE)
    rows = list(csv.reader(io.StringIO(file.getvalue().decode("utf-8-sig")), delimiter=separator))
    assert len(rows) == len(HOSTILE) + 1
    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))]
    assert separator == ";" or {"'=HYPERLINK(A1)", HOSTILE[0]} <= {row[0] for row in rows}


def test_the_terminal(hostile):
    listing = call("cases", "hostile").stdout
    assert len(listing.splitlines()) == len(HOSTILE) + 3
    assert not re.search(STEERING, listing + call("report", "hostile").stdout)
