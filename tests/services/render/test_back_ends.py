"""One verdict says the same on a terminal, in Markdown, in HTML and in JUnit."""

import html
import io
import re
from xml.etree import ElementTree

import pytest

from onrecord.render.ci import write_for_ci
from onrecord.render.context import report_context
from onrecord.render.memo import memo
from onrecord.render.screens.plans import plan_screen
from onrecord.render.screens.verdicts import verdict_screen
from onrecord.render.terminal import terminal
from tests.services.render.reviewer import tables
from tests.support import DIAGNOSTIC, plan, results, win


def html_rows(page):
    rows = (re.findall(r"<td.*?</td>", row, re.S) for row in re.findall(r"<tr>.*?</tr>", page, re.S))
    return [[html.unescape(re.sub(r"<.*?>", "", cell)) for cell in row] for row in rows if row]


def shown(client, old, new, metric=None, **rule):
    """What each back end says of the rule `limit`, when the column `cost` holds `old` and `new` throughout."""
    fields = plan(**{"tolerances" if "consequence" in rule else "guardrails": {"limit": {"metric": "cost", **rule}}})
    fields["metrics"]["cost"] = metric or {"value": "cost"}
    client.preregister(fields)
    verdict = client.run("trial", baseline=win(cost=old)["baseline"], challenger=win(cost=new)["challenger"])
    screen = terminal(verdict_screen(client.plan("trial"), verdict))
    write_for_ci(client.reader(), verdict, xml := io.BytesIO(), None)
    [case] = [one for one in ElementTree.fromstring(xml.getvalue()).iter("testcase") if "limit" in one.get("name")]
    in_markdown = [list(row.values()) for table in tables(client.report("trial")).values() for row in table]
    in_html = html_rows(client.report("trial", format="html"))
    said = {"terminal": re.search("^limit .*", screen, re.M)[0], "junit": case[0].text.splitlines()[0]}
    for name, rows in (("markdown", in_markdown), ("html", in_html)):
        said[name] = " ".join(cell for row in rows if row[0] == "limit" for cell in row)
    return {name: " ".join(text.replace("≤", "<=").replace("≥", ">=").split()) for name, text in said.items()}


OBSERVED = {"compare": "challenger", "read": "observed"}


@pytest.mark.parametrize(
    ("old", "new", "rule", "cells", "words"),
    [
        (4, 5.0001, OBSERVED | {"at_most": 5}, "4 5.0001 5.0001", ["5.0001", "<= 5 ", "breached"]),
        (4, 5.0001, {"consequence": "abort", "at_most": 5}, "4 5.0001", ["5.0001", "<= 5", "exceeded"]),
        (100, 105.001, {"read": "observed", "at_most": 5}, "100 105.001 +5.001", ["+5.001", "breached"]),
        (5, 5.0001, {"compare": "ratio", "read": "observed", "at_most": 1}, "5 5.0001 1.00002", ["1.00002"]),
        (1, 1234567.6, OBSERVED | {"at_most": 1234567.5}, "1 1,234,568", ["<= 1234567.5 ", "breached"]),
        (1, 0.99999995, OBSERVED | {"at_most": 0.9999999}, "1 1 1", ["<= 0.9999999 ", "breached"]),
        (1, 0.99999985, OBSERVED | {"at_least": 0.9999999}, "1 0.9999998", [">= 0.9999999 ", "breached"]),
        (0.3, 0.1 + 0.2, {"read": "observed", "at_most": 0}, "0.3 0.3 0 ", ["held"]),
    ],
)
def test_no_figure_or_bar_is_rounded_against_its_status(client, old, new, rule, cells, words):
    for back_end, text in shown(client, old, new, **rule).items():
        assert [word for word in words if word not in text] == [], (back_end, text)
        assert back_end == "junit" or cells in text, (back_end, text)


@pytest.mark.parametrize("value", ["cost > 0", "cost"])
def test_a_zero_tolerance_rate_is_not_said_to_be_read_by_its_interval(client, value):
    for back_end, text in shown(client, 0, 0, {"value": value}, compare="challenger", at_most=0).items():
        assert "zero tolerance" in text and "held" in text, (back_end, text)
        assert "interval" not in text and "negative" not in text, (back_end, text)
    # Its plot shows a point, since the interval reaches past the bar and the rule does not read it.
    assert re.search(r"^\*\*limit\*\* \(.*\): 0%? \*\*✓ held", client.report("trial"), re.M)


@pytest.mark.parametrize(
    ("cost", "metric", "rule", "cells"),
    [
        (0, {"value": "cost > 0"}, {"compare": "challenger", "at_most": 0}, "0% as counted"),
        (5.0001, {"value": "cost + score"}, OBSERVED | {"at_most": 5}, "5.988 as observed"),
    ],
)
def test_no_interval_is_shown_beside_a_status_that_does_not_rest_on_it(client, cost, metric, rule, cells):
    for back_end, text in shown(client, cost, cost, metric, **rule).items():
        assert cells in text and "[" not in text, (back_end, text)


@pytest.mark.parametrize(
    ("passing", "n_min", "outcome", "status"),
    [
        (200, 1, "GO", "GO-band"),
        (80, 1, "RE-SCOPE", "RE-SCOPE-band"),
        (8, 1, "DROP", "DROP-band"),
        (40, 1, "INCONCLUSIVE", "unresolved"),
        (200, 401, "INCONCLUSIVE", "unresolved"),
    ],
)
def test_a_diagnostics_primary_names_its_band(client, passing, n_min, outcome, status):
    client.preregister(plan(n_min=n_min, **DIAGNOSTIC))
    verdict = client.run("trial", **results(passing, 400 - passing, cases=400))
    assert verdict.outcome == outcome
    assert re.search(f"^primary .* {status}$", terminal(verdict_screen(client.plan("trial"), verdict)), re.M)
    write_for_ci(client.reader(), verdict, xml := io.BytesIO(), None)
    [said] = ElementTree.fromstring(xml.getvalue()).find(".//testcase[@name='primary']")
    assert said.text.startswith(f"{status}: ") and said.tag == ("system-out" if outcome == "GO" else "failure")


def test_a_mean_with_negative_values_is_read_by_its_interval(client):
    said = shown(client, -1, -1, compare="challenger", at_most=0)
    assert not [text for text in said.values() if "zero tolerance" in text]
    assert "whole interval" in said["markdown"] and "whole interval" in said["html"]


def test_before_results_a_mean_of_a_column_is_said_to_depend_on_them(client):
    view = client.preregister(plan(guardrails={"limit": {"metric": "score", "compare": "challenger", "at_most": 0}}))
    for text in (terminal(plan_screen(view)), client.report("trial"), client.report("trial", format="html")):
        assert "zero tolerance, or whole interval if a value is negative" in text


def test_the_terminal_can_write_a_whole_memo(client):
    client.preregister(plan())
    client.run("trial", **win())
    text = terminal(memo(client.reader(), report_context(client.reader(), "trial")))
    for part in ("Adopt the new system?", "\nAdopt new\n", "Bars\n", "] points", "  onrecord verify audit-copy"):
        assert part in text
