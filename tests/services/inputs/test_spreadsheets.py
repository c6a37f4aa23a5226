"""What a spreadsheet leaves in a CSV file. All data is synthetic."""

import pytest

from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan, rows, upload


def table(column, values):
    return upload(f"id,{column}\n" + "".join(f"q{number},{value}\n" for number, value in enumerate(values)))


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#VALUE!"])
def test_error_is_no_label(error):
    with pytest.raises(Refused, match=f"line 3, column 'label': it holds a spreadsheet's error, {error}"):
        both(table("label", ["leak", error]), plan("label == 'leak'"))


def test_error_that_the_plan_names_is_counted():
    assert rows(both(table("label", ["#1", "#N/A"]), plan("label == '#N/A'"))) == [("q0", "#1"), ("q1", "#N/A")]


@pytest.mark.parametrize(
    ("values", "line"),
    [([1, 0, 1, 1, 1, 1, 5], 8), ([5, 1, 0, 1, 1, "", 1, 1], 2), ([*[-0.3333] * 6, -2], 8)],
    ids=["last", "first", "rounded"],
)
def test_sum_of_the_rows_is_no_case_under_any_name(values, line):
    with pytest.raises(Refused, match=f"line {line}, column 'score': it is the sum of the other rows"):
        both(table("score", values))


@pytest.mark.parametrize("values", [[0] * 9, [1, 0, 0, 0, 0, 0, 1], [1, -1, 1, -1, 1, 0, 1], [1, 1, 5, 1, 1, 1]])
def test_case_may_equal_that_sum_by_chance(values):
    assert len(rows(both(table("score", values)))) == len(values)


def test_error_is_a_segment_like_any_other_unless_a_bound_reads_segments():
    results = upload("id,score,topic\na,1,law\nb,0,#N/A\n")
    assert len(rows(both(results, plan(segment="topic")))) == 2
    on_law = {"primary": {"metric": "score", "at_least": 0, "segment": "law"}}
    with pytest.raises(Refused, match="spreadsheet's error"):
        both(results, plan(segment="topic", top=on_law))
