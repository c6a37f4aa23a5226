"""What a verdict and its cases are like in a notebook."""

import pickle
import re

import pytest

import onrecord
from onrecord.cli.decide import compare
from onrecord.plans.exploring import CompareOptions
from tests.support import NO_LEAKS, plan, win

MARKUP = "<img src=x onerror=alert(1)></style>"


@pytest.fixture
def verdict():
    with onrecord.open() as client:
        client.preregister(plan(decision=MARKUP, evidence={"segment": "topic"}, **NO_LEAKS))
        return client.run("trial", **win(leak=0, topic="maths"))


def test_repr_is_one_short_line(verdict):
    pattern = r"<Verdict of trial: CONFIRMED, adopt-challenger; 0.3 \[.*\], n=80; binding; gate open; entry 4>"
    assert re.fullmatch(pattern, repr(verdict)) and len(repr(verdict)) < 120


def test_memo_is_shown_after_the_client_has_closed_and_text_stays_text(verdict):
    shown = verdict._repr_html_()
    assert "Adopt new" in shown and "&lt;img src=x" in shown and "<img" not in shown
    [style] = re.findall(r"<style>\s*(.*?)\s*</style>", shown, re.DOTALL)
    depths = [style.count("{", 0, at) - style.count("}", 0, at) for at in range(style.index("{") + 1, len(style))]
    assert style.startswith(".onrecord-memo") and min(depths) == 1


def test_memo_knows_of_a_later_override(verdict, client):
    client.override("trial", "retain-baseline", "The judge was misconfigured.")
    assert "The judge was misconfigured." in verdict._repr_html_()


def test_copy_is_equal_and_falls_back_on_its_repr(verdict, client):
    copy = pickle.loads(pickle.dumps(verdict))
    assert copy == verdict == client.verdict("trial") and copy._repr_html_() is None


def test_each_challengers_primary_has_its_own_status(client):
    client.preregister(plan(arms={key: {"name": key} for key in ("baseline", "challenger", "same")}))
    table = client.run("trial", arms=win() | {"same": win()["baseline"]}).to_polars().filter(kind="primary")
    assert dict(table["arm", "status"].rows()) == {"challenger": "met", "same": "unresolved"}


def test_readings_and_cases_become_data_frames(verdict, client):
    readings = verdict.to_pandas()
    assert readings[readings.kind == "primary"].estimate.tolist() == [verdict.primary.estimate]
    assert readings[readings.kind.isin(["primary", "guardrail"])].status.tolist() == ["met", "held"]
    segment = verdict.to_polars().filter(kind="segment", name="score").row(0, named=True)
    assert (segment["segment"], segment["n"]) == ("maths", 80)
    page = client.cases("trial", transition=("fail", "pass"))
    assert page.to_pandas().challenger.sum() == page.to_polars()["challenger"].sum() == 25


def test_a_data_frame_has_every_case_and_a_short_repr(client):
    client.preregister(plan())
    client.run("trial", **win(cases=250))
    assert len((page := client.cases("trial")).to_pandas()) == 250
    assert repr(page) == "<CasePage: 250 of 250 cases, with values of score>"


def test_compare_has_a_keyword_for_each_option():
    options = {one.opts[0].removeprefix("--").replace("-", "_") for one in compare.params if one.opts[0][0] == "-"}
    assert options - {"side", "write_plan", "json"} == set(CompareOptions.__annotations__)


def test_compare_reads_as_its_keywords_say(client, tmp_path):
    rows = ({"n": n, "by": by, "a": 1, "b": n % 7 + (by == "x")} for n in range(40) for by in "xy")
    names = {"arm_column": "by", "baseline_name": "y", "challenger_name": "x"}
    found = client.compare(rows, id="n", metric="b", lower_is_better=True, write_plan=tmp_path / "plan.toml", **names)
    assert found.primary.estimate == pytest.approx(1) and found.outcome == "REFUTED"
    assert client.preregister(tmp_path / "plan.toml").plan.primary.at_most == 0


@pytest.mark.parametrize(
    ("options", "error"),
    [({"metrc": "score"}, TypeError), ({"design": "x"}, onrecord.Refused), ({"count": 0}, onrecord.Refused)],
)
def test_compare_refuses_a_bad_keyword(client, options, error):
    with pytest.raises(error, match=next(iter(options))):
        client.compare(*win().values(), **options)
