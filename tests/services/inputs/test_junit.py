"""The reader of JUnit XML. tests/recipes/pytest holds it to what pytest really writes."""

from datetime import UTC, datetime

import pytest

import onrecord
from onrecord.inputs import Upload
from onrecord.inputs.formats import junit
from onrecord.inputs.sheet import ID, REPEAT
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan, rows, upload
from tests.services.inputs.test_benchmarks import read, values
from tests.support import plan as plain_plan


def case(name="a", inside="", more=""):
    return f'<testcase classname="t" name="{name}" time="0.5" {more}>{inside}</testcase>'


def report(*cases, header='name="pytest"'):
    suite = f"<testsuite {header}>{''.join(cases)}</testsuite>"
    return f'<?xml version="1.0" encoding="utf-8"?><testsuites>{suite}</testsuites>'


@pytest.mark.parametrize(
    "cases, passed, status, attempts",
    [
        ([case()], True, "passed", 1),
        ([case(inside="<failure/>")], False, "failed", 1),
        ([case(inside="<error/>")], None, "error", 1),
        ([case(inside="<skipped/>")], None, "skipped", 1),
        ([case(more='status="notrun"')], None, "skipped", 1),
        ([case(inside='<skipped type="pytest.xfail"/>')], None, "xfailed", 1),
        ([case(inside='<skipped type="pytest.xfail" message="[NOTRUN] slow"/>')], None, "skipped", 1),
        ([case(inside="<failure/>"), case(inside="<error/>")], False, "failed", 1),
        ([case(), case(), case(inside="<failure/>")], False, "failed", 3),
        ([case(), case()], False, "passed", 2),
        ([case(inside="<flakyFailure/>")], False, "passed", 2),
        ([case(inside="<flakyError/>")], True, "passed", 2),
        ([case(inside='<failure message="[XPASS(strict)] fixed"/>')], True, "passed", 1),
        ([case(inside='<failure message="AssertionError: ConnectionError"/>')], False, "failed", 1),
        ([case(inside='<failure message="Failed: too short"/>')], False, "failed", 1),
        ([case(inside='<failure message="Failed: Timeout (>1s)"/>')], None, "raised", 1),
        ([case(inside='<failure message="ConnectionError: down"/>'), case(inside="<error/>")], None, "raised", 1),
        ([case(inside='<failure message="lab.api.Unavailable: 503"/>')], None, "raised", 1),
    ],
)
def test_how_a_test_ended(cases, passed, status, attempts):
    sheet = read(upload(report(*cases)))
    word = "cause" if passed is None else "status"
    assert values(sheet, "id", "passed", word, "attempts") == [("t::a", passed, status, attempts)]
    assert values(sheet, "status" if passed is None else "cause") == [(None,)]
    assert bool(sheet.notes) == (attempts > 1)


def test_a_plan_must_say_which_attempt_counts_where_pytest_hides_why_one_failed():
    file = upload(report(case(), case()))
    with pytest.raises(Refused, match="passed_at_last"):
        both(file, plan("passed", count=1))
    assert rows(both(file, plan("passed_at_last", count=1))) == [("t::a", 1)]


@pytest.mark.parametrize("kind, passed", [("org.junit.ComparisonFailure", False), ("java.net.ConnectException", None)])
def test_other_runners_failures_count_unless_they_name_an_outage(kind, passed):
    assert values(read(upload(report(case(inside=f'<failure type="{kind}"/>'), header=""))), "passed") == [(passed,)]


def test_only_pytest_lists_a_rerun_as_another_test():
    assert read(upload(report(case(), case(), header='name="jest"'))).rows == 2


def test_a_property_is_a_column_that_cannot_replace_the_outcome():
    recorded = '<properties><property name="grade" value="0.25"/><property name="passed" value="1"/></properties>'
    file = upload(report(case("a", recorded + "<failure/>"), case("b", recorded + "<error/>"), case("c")))
    assert rows(both(file, plan("grade", count=3))) == [("t::a", 0.25), ("t::b", None), ("t::c", None)]
    assert values(read(file), "passed") == [(False,), (None,), (True,)]


def test_a_report_does_not_show_that_the_session_finished():
    with pytest.raises(Refused, match="stopped early"):
        both(upload(report(case(), header='tests="1"')), plan("passed"))


def test_the_suite_gives_the_model_and_the_time():
    model = '<properties><property name="model" value="lab/old"/></properties>'
    sheet = read(upload(report(model, case(), header='timestamp="2025-01-02T03:00:00+02:00"')))
    assert (list(sheet.logged_arms), sheet.created) == (["lab/old"], datetime(2025, 1, 2, 1, tzinfo=UTC))


def test_pytest_repeat_makes_repeats_and_a_grid_of_parameters_does_not():
    names = ["r[x-1-2]", "r[x-2-2]", "s[1-2]", "s[2-2]", "grid[1-1]", "grid[1-2]", "grid[2-1]", "grid[2-2]"]
    found = values(read(upload(report(*map(case, names)))), ID, REPEAT)
    assert found[:5] == [("t::r[x]", 1), ("t::r[x]", 2), ("t::s", 1), ("t::s", 2), ("t::grid[1-1]", 1)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_again(encoding):
    assert values(read(upload(report(case("é")).encode(encoding))), "id") == [("t::é",)]


@pytest.mark.parametrize(
    "text, cause",
    [
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite><testcase name="&a;"/></testsuite>', "DOCTYPE"),
        ('<!-- note --><!DOCTYPE testsuites SYSTEM "absent.dtd"><testsuites/>', "DOCTYPE"),
        (report(case("&a;")), "undefined entity"),
        (report(case())[:-20], "cut off"),
        (report(case()).replace("utf-8", "unheard-of"), "not valid XML"),
        (report(case(inside="<a>" * 40 + "</a>" * 40)), "levels of nesting"),
        (report(case(), header='failures="1"'), "line 1: a suite counts more failures"),
        (report(case(), case("b"), header='name="pytest" tests="1"'), "lists more tests"),
        (report(case(), "<error/>"), "of its own"),
        (report(case(""), header=""), "no name"),
        (report(), "no rows"),
    ],
)
def test_unsound_files_are_refused(text, cause):
    with pytest.raises(Refused, match=cause):
        read(upload(text))


def test_a_tag_is_limited_and_captured_output_is_not(monkeypatch):
    monkeypatch.setattr(junit, "MAX_RECORD_BYTES", 2**20)
    long = "x" * 2**22
    assert read(upload(report(case(inside=f"<system-out>{long}</system-out>")))).rows == 1
    with pytest.raises(Refused, match="a tag is larger"):
        read(upload(report(case(long))))


@pytest.mark.parametrize(("exception", "outcome"), [("KeyError", "INCONCLUSIVE"), ("ConnectionError", "INVALID")])
def test_a_number_scores_a_crash_but_not_an_outage(exception, outcome):
    rule = plain_plan(metrics={"score": {"value": "passed", "missing": 0}}, evidence={"count": 2})
    old, new = (report(case("a", inside), case("b")) for inside in (f'<failure message="{exception}: no"/>', ""))
    files = {"baseline": Upload("old.xml", old.encode()), "challenger": Upload("new.xml", new.encode())}
    assert onrecord.preview(rule, **files).outcome == outcome
