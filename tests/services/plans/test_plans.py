import json

import pytest

from onrecord.plans import load_plan
from onrecord_ledger.log.hashing import plan_hash
from onrecord_ledger.rules.rule_definition import rule_hash
from onrecord_schemas.bars import has_zero_tolerance
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan.columns import column_types
from tests.workers.methods.evaluation.support import plan

GUARD = {"metric": "score", "at_least": 0}
ONLINE = {"design": "randomized"}
SUMMARIES = ONLINE | {"evidence": {"summaries": {}}}
SEGMENTED = {"evidence": {"segment": "s"}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"guardrails": {"g": GUARD | {"on_breach": "shrug"}}}, r"guardrails\.g\.on_breach"),
        ({"guardrails": {"g": GUARD | {"metric": "scor"}}}, r"guardrails\.g\.metric is 'scor'"),
        ({"guardrails": {"g": GUARD | {"segment": "rare"}}}, r"needs evidence\.segment"),
        ({"primary": {"compare": "ratio"}}, "needs at_least or at_most"),
        ({"primary": {"at_least": 1, "at_most": 0}}, "at_least is above at_most"),
        ({"primary": {"at_least": float("nan")}}, "not a finite number"),
        ({"primary": {"compare": "ratio", "at_least": 0}}, "a ratio of 1 means no change"),
        ({"primary": {"at_least": 0, "across": "segment-median"}} | SEGMENTED, 'needs compare = "ratio"'),
        ({"primary": {"at_least": 0.3, "drop_at": 0.1}}, 'needs kind = "diagnostic"'),
        ({"kind": "diagnostic"}, "needs drop_at"),
        ({"kind": "diagnostic", "primary": {"at_least": 0.3, "drop_at": 0.4}}, "inside the GO band"),
        ({"score": {"completion_proxy": True}}, "completion_proxy"),
        ({"score": {"value": "1"}}, "names no column"),
        ({"states": "'correct'"}, "states names no column"),
        ({"score": {"value": "col('@segment')"}}, "reserved"),
        ({"score": {"summary": "p100"}}, "summary is 'p100'"),
        ({"score": {"repeats": "pass@k"}}, "repeats is 'pass@k'"),
        ({"score": {"repeats": "pass@2", "summary": "sum"}}, 'need summary = "mean"'),
        ({"score": {"repeats": "pass@2", "per": "n"}}, "a ratio of sums has no pass@2"),
        ({"score": {"range": [0, 1], "missing": -1}}, "outside its range"),
        ({"score": {"covariate": "before"}}, 'needs design = "randomized"'),
        ({"score": {"where": "baseline.x"}} | ONLINE, "no paired baseline row"),
        ({"score": {"summary": "sum"}} | ONLINE, "use its mean"),
        ({"score": {"value": "score > 0"}} | SUMMARIES, "whose name is its value"),
        ({"exposure": "day"} | SUMMARIES, "exposure needs a row for each unit"),
        ({"evidence": {"summaries": {}}}, 'needs design = "randomized"'),
        ({"tolerances": {"cut": {"metric": "score", "at_most": 0.1}}}, r"tolerances\.cut.*consequence"),
        ({"tolerances": {"cut": {"metric": "score", "at_most": 0.1, "consequence": "proceed"}}}, "ceiling"),
        ({"weights": {"a": 0.5, "b": 0.4}} | SEGMENTED, "add up to 0.9"),
        ({"reweight": {"a": 1}, "score": {"summary": "p95"}} | SEGMENTED, "reweight needs a primary that is a mean"),
        ({"looks": [0.5, 1]}, "horizon, which is missing"),
        ({"looks": [0.5, 0.9], "horizon": 100}, "end with 1"),
        ({"horizon": 100, "evidence": {"count": 99}}, "no run could reach it"),
        ({"interaction": ["challenger", "a", "b"]}, "three arms"),
        ({"horizon": "10,000 users"}, "write the number of cases"),
        ({"looks": [0.5, 1], "horizon": "two weeks"}, "not a number"),
        ({"weights": {"a": 80, "b": 20}} | SEGMENTED, "add up to 100"),
        ({"primary": {"at_leest": 0}}, "did you mean `at_least`"),
        ({"primary": {"at_least": 0, "alpha": 0.1}}, "belongs at the top"),
        ({"primary": {"at_least": "5%"}}, "primary.at_least: expected a number, got text"),
        ({"score": {"zzz": 1}}, r"metrics\.score: unknown key `zzz`; the keys here are value, where"),
        ({"score": {"missing": "skip"}}, "use 'drop' or 'invalid' or a number"),
        ({"dispositions": ["ship"]}, "use .*'adopt-challenger'"),
        ({"alpha": 0.95}, "not the confidence level"),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(fields, message):
    with pytest.raises(Refused, match=message):
        plan(**fields)


@pytest.mark.parametrize(
    "source",
    [
        "open('plan.toml')",
        "x[0]",
        "x.lower()",
        "lambda: x",
        "x is None",
        "f'{x}'",
        "x = 1",
        "x & y",
        "x in y",
        "x in []",
        "x > 1e999",
        "x > 'a'",
        "x in ['a', 1]",
        "x == 'a' and x > 1",
        "x\0",
        pytest.param("-" * 5000 + "x", id="deep"),
        pytest.param("x + " * 9000 + "x", id="long"),
    ],
)
def test_an_expression_outside_the_language_is_refused(source):
    with pytest.raises(Refused, match=r"metrics\.score\.value"):
        plan(score={"value": source})


def test_the_plan_fixes_the_type_of_each_column():
    typed = plan(score={"value": "a == b and b == 'x' and baseline.doc.n > 1 and c == d"}, states="state")
    expected = {"a": "text", "b": "text", "doc.n": "number", "c": "either", "d": "either", "state": "either"}
    assert column_types(typed) == expected


@pytest.mark.parametrize(
    ("metric", "bound", "expected"),
    [
        ({"summary": "sum"}, {"at_most": 0}, True),
        ({"value": "label == 'leak'"}, {"at_most": 0}, True),
        ({"value": "cost - budget"}, {"at_most": 0}, None),
        ({"value": "x > 0", "missing": -1}, {"at_most": 0}, None),
        ({"summary": "sum"}, {"at_most": 1}, False),
        ({"summary": "sum"}, {"at_most": 0, "compare": "difference"}, False),
    ],
)
def test_zero_tolerance(metric, bound, expected):
    guardrail = {"metric": "m", "compare": "challenger"} | bound
    guarded = plan(metrics={"m": {"value": "x"} | metric}, guardrails={"g": guardrail})
    assert has_zero_tolerance(guarded, guarded.guardrails["g"]) is expected


def test_hashes_cover_meaning():
    first = plan(score={"value": "score>=0.70"})
    assert plan_hash(first) == plan_hash(plan(score={"value": "( score >= .7 )", "summary": "mean"}, alpha=0.05))
    described = plan(score={"value": "score>=0.70"}, mechanism="Wider beam.", metrics={"extra": {"value": "x"}})
    assert plan_hash(described) != plan_hash(first) and rule_hash(described, 1) == rule_hash(first, 1)
    assert rule_hash(plan(score={"value": "score > 0.7"}), 1) != rule_hash(first, 1)


def test_one_item_needs_no_list():
    assert plan(confounds="Season.", requires="gate") == plan(confounds=["Season."], requires=["gate"])


def test_json_that_repeats_a_key_is_refused(tmp_path):
    path = tmp_path / "plan.json"
    path.write_text(json.dumps({"guardrails": {"g": GUARD}})[:-1] + ', "guardrails": {}}')
    with pytest.raises(Refused, match="'guardrails' appears twice"):
        load_plan(path)
