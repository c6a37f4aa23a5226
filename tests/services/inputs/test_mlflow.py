"""The reader of MLflow's evaluation tables."""

from datetime import UTC, datetime

import pytest

from onrecord.inputs import gather
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan, rows, upload
from tests.services.inputs.test_benchmarks import read, values


def table(columns, *data):
    return upload({"columns": columns.split(), "data": data})


def test_a_case_is_known_by_its_question_which_is_not_stored():
    gathered = both(table("inputs grade/score", ["a private question", 1]), plan("col('grade/score')"))
    [(id, score)] = rows(gathered)
    assert "private" not in id and score == 1


def test_numbered_cases_must_ask_the_same_questions():
    old, new = (table("id inputs grade/score", [1, question, 1]) for question in "ab")
    with pytest.raises(Refused, match="same questions"):
        gather(plan("col('grade/score')"), arms={"baseline": old, "challenger": new})


@pytest.mark.parametrize("column, id", [("id", "id"), ("task_id", "id"), ("task_id", "task_id"), ("key", "key")])
def test_prompts_may_differ_where_a_table_has_its_own_ids(column, id):
    old, new = (table(f"{column} prompt grade/score", ["a", prompt, 1]) for prompt in ("Say it.", "Please say it."))
    assert rows(gather(plan("col('grade/score')", id=id), arms={"baseline": old, "challenger": new})) == [("a", 1)]


@pytest.mark.parametrize("name", ["perplexity/v1/score", "toxicity/v2/score", "toxicity/value"])
def test_lower_is_better_in_every_version(name):
    assert read(table(f"inputs {name}", ["q", 0.1])).facts[name].higher_is_better is False


def test_mlflows_own_metrics_have_a_direction():
    sheet = read(table("inputs toxicity/v1/score exact_match/v1/score own/score", ["q", 0.1, 1, 2]))
    assert [sheet.facts[name].higher_is_better for name in sheet.score_columns] == [False, True, None]


def test_a_failed_scorer_or_model_leaves_no_score():
    sheet = read(
        table(
            "trace_id request state request_time right/value right/error_message expected_response/value",
            ["t1", {"q": 1}, "OK", 2000, "yes", None, "two"],
            ["t2", {"q": 2}, "OK", 1000, "no", "the judge is down", "four"],
            ["t3", {"q": 3}, "ERROR", 3000, "no", None, "six"],
        )
    )
    assert values(sheet, *sheet.score_columns) == [("yes",), ("",), ("",)]
    assert sheet.created == datetime.fromtimestamp(1, UTC)


def test_a_table_with_no_metric_of_mlflows_is_plain():
    assert read(table("id score", ["a", 1], ["b", 0])).format == "json"


def test_a_short_row_is_refused():
    with pytest.raises(Refused, match="record 2 is not a list of 2 values"):
        read(table("inputs grade/score", ["a", 1], ["b"]))
