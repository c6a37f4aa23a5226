import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onrecord_schemas.errors import Refused
from onrecord_workers.methods.evaluation import admit, compute
from tests.workers.methods.evaluation.support import WIN, column, evidence, failures, pairs, plan, run, table

COLUMNS = {
    "x": [0, 1, 2.5, None],
    "y": [None, 0, 1, 1],
    "label": ["fine", "stale", "", "né"],
    "other": ["fine", "né", "", "né"],
    "odd name": [1, 2, 3, 4],
}


def computed(source, columns=COLUMNS):
    rows = len(next(iter(columns.values())))
    values = compute(source, {name: column(cells) for name, cells in columns.items()}, rows)
    return [None if math.isnan(value) else value for value in values]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x + y", [None, 1, 3.5, None]),
        ("x >= 1", [0, 1, 1, None]),
        ("x != 1", [1, 0, 1, None]),
        ("not x", [1, 0, 0, None]),
        ("-x", [0, -1, -2.5, None]),
        ("x and y", [0, 0, 1, None]),
        ("x or y", [None, 1, 1, 1]),
        ("x / y", [None, None, 2.5, None]),
        ("1 / (1 / y)", [None, None, 1, 1]),
        ("x ** 0", [1, 1, 1, None]),
        ("y if x else 7", [7, 0, 1, None]),
        ("0 * x", [0, 0, 0, None]),
        ("x in [1, 2]", [0, 1, 0, None]),
        ("0 < x <= 1", [0, 1, 0, None]),
        ('col("odd name") // 2', [0, 1, 1, 2]),
        ("label == 'né'", [0, 0, None, 1]),
        ("'fine' != label", [0, 1, None, 1]),
        ("label not in ['stale', 'absent']", [1, 0, None, 1]),
        ("'al' in label", [0, 1, None, 0]),
        ("label != ''", [1, 1, 0, 1]),
        ("label in ['', 'fine']", [1, 0, 1, 0]),
        ("label != '' and label == 'stale'", [0, 1, 0, 0]),
        ("label == other", [1, 0, None, 1]),
        ("label == x", [None] * 4),
        ("absent > 0", [None] * 4),
    ],
)
def test_a_missing_value_spreads_unless_the_answer_is_settled_without_it(source, expected):
    assert computed(source) == expected


ARITHMETIC = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "<", "<=", "==", "!=", ">"]), inner)
        | st.builds("(not {})".format, inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(ARITHMETIC, st.integers(-3, 3), st.floats(-9, 9))
def test_expressions_mean_what_they_do_in_python(source, a, b):
    assert computed(source, {"a": [a], "b": [b]}) == [eval(source, {"a": a, "b": b})]


def stale_plan(value="label == 'stale'", **fields):
    guardrail = {"metric": "stale", "compare": "challenger", "at_most": 0}
    return plan(metrics={"stale": {"value": value, "summary": "sum"}}, guardrails={"fresh": guardrail}, **fields)


@pytest.mark.parametrize("spelling", ["Stale", "stale ", "sta le", "STALE\u00a0"])
def test_a_label_that_differs_only_in_case_or_spacing_cannot_slip_past(spelling):
    rows = pairs(**WIN, label=["fine"] * 99 + [spelling])
    with pytest.raises(Refused, match=r"metrics\.stale\.value has 'stale' but column 'label'"):
        admit(stale_plan(), evidence(*rows))
    assert failures(run(stale_plan(), *rows)) == {"evidence": []}


def test_naming_both_spellings_counts_both():
    both, rows = stale_plan("label in ['stale', 'Stale']"), pairs(**WIN, label=["fine"] * 98 + ["Stale", "stale"])
    admit(both, evidence(*rows))
    assert run(both, *rows).guardrails["fresh"].case_count == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"weights": {"Rare": 1}},
        {"reweight": {"Rare": 1}},
        {"guardrails": {"floor": {"metric": "score", "segment": "Rare", "at_least": 0}}},
    ],
)
def test_a_misspelt_segment_is_refused(fields):
    with pytest.raises(Refused, match="'Rare' but the segment column has 'rare'"):
        admit(plan(evidence={"segment": "s"}, **fields), evidence(*pairs(**WIN, segment="rare")))


@pytest.mark.parametrize("source", ["split == 'test'", "'test' in split"])
def test_a_filter_does_not_shed_rows_over_spelling(source):
    with pytest.raises(Refused, match=r"evidence\.where"):
        computed(source, {"split": ["test", "Test"]})


def test_literals_that_matched_nothing_are_listed():
    packet = run(stale_plan("label in ['stlae', 'fine', '']"), *pairs(**WIN, label="fine"))
    assert packet.unmatched_literals == ("stlae",)


def test_a_blank_label_passes_no_guardrail_until_the_plan_says_that_blanks_are_ordinary():
    rows = pairs(**WIN, label=["fine"] * 99 + [""])
    packet = run(stale_plan(), *rows)
    assert failures(packet) == {"values": ["c00099"]} and "x != ''" in packet.reason
    assert run(stale_plan("label != '' and label == 'stale'"), *rows).outcome == "CONFIRMED"


def test_text_is_compared_across_arms_whose_labels_differ():
    same = plan(score={"value": "answer == baseline.answer"})
    packet = run(same, table([0] * 4, answer=list("bcde")), table([0] * 4, answer=list("acdz")))
    assert (packet.primary.baseline, packet.primary.challenger) == (1, 0.5)


def test_the_baseline_row_is_that_of_the_same_repeat_or_what_its_repeats_agree_on():
    rescue = plan(score={"where": "baseline.capped"}, primary={"compare": "challenger", "at_least": 0.5})
    baseline = table([0, 0], repeat="1", capped=[1, 1]) + table([0, 0], repeat="2", capped=[0, 1])
    challenger = table([1, 0], repeat="1", capped=0) + table([0, 0], repeat="2", capped=0)
    assert run(rescue, baseline, challenger).primary.challenger == 0.5
    assert failures(run(rescue, baseline, challenger + table([1, 1], repeat="3", capped=0))) == {"values": ["c00000"]}


def test_too_many_segment_readings_are_refused():
    many = plan(evidence={"segment": "s"}, metrics={f"m{i}": {"value": "score"} for i in range(499)})
    rows = table(np.ones(1001), segment=[f"s{i}" for i in range(1001)])
    with pytest.raises(Refused, match="1,001 segments times 500 metrics"):
        admit(many, evidence(rows, rows))


@pytest.mark.parametrize(
    ("literal", "value", "alike"),
    [
        ("long-tail", "long_tail", True),
        ("long-tail", "long tail", True),
        ("500", "500.0", True),
        ("A", "A-", False),
        ("1", "-1", False),
        ("1.1", "1.01", False),
    ],
)
def test_hyphens_between_words_and_a_trailing_zero_are_only_spelling(literal, value, alike):
    packet = run(plan(score={"value": f"label == {literal!r}"}), *pairs(both=2, label=[value, "other"]))
    assert packet.checks["evidence"].passed != alike
