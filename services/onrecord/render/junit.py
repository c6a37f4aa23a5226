"""A report as JUnit XML: its facts are the suite's properties, and the rows of its tables are the test cases."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from onrecord.render.report import Facts, Report, Table, Tag, Text, spans, unstyled
from onrecord.render.terminal import plain

_PASSED, _FAILED = Tag("passed", "good"), Tag("failed", "bad")


def case_row(name: str, passed: bool, message: Text, details: Sequence[str] = ()) -> tuple[Text, ...]:
    """A row that is written as one test case. Each of its details takes a line under the message."""
    return name, _PASSED if passed else _FAILED, message, tuple(details)


def junit(report: Report) -> bytes:
    """The first row is the answer. Where it passed, any other row that did not is shown as skipped."""
    blocks = [block for section in report.sections for block in section.blocks]
    rows = [row for block in blocks if isinstance(block, Table) for row in block.rows]
    miss, total = ("skipped", "skipped") if rows[0][1] == _PASSED else ("failure", "failures")
    counts = {"tests": len(rows), "failures": 0, "errors": 0, "skipped": 0}
    counts[total] = sum(row[1] != _PASSED for row in rows)
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals, name="onrecord")
    suite = ElementTree.SubElement(root, "testsuite", totals, name=_legal(report.name))
    if facts := [fact for block in blocks if isinstance(block, Facts) for fact in block.stated.items()]:
        properties = ElementTree.SubElement(suite, "properties")
        for key, value in facts:
            ElementTree.SubElement(properties, "property", name=_legal(key), value=_legal(value))
    for name, result, message, details in rows:
        case = ElementTree.SubElement(suite, "testcase", classname=_legal(report.name), name=_legal(name), time="0")
        if result == _PASSED:
            output = ElementTree.SubElement(case, "system-out")
        else:
            output = ElementTree.SubElement(case, miss, message=_legal(message))
        output.text = "\n".join(map(_legal, (message, *spans(details))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _legal(text: Text) -> str:
    """XML has no way to write control characters, or the two non-characters."""
    return re.sub("[\ufffe\uffff]", "\ufffd", plain(unstyled(text)))
