import json

from onrecord.inputs.sheet import WantedColumns
from onrecord.inputs.tables import read_sheets


def test_a_judges_error_is_missing_and_each_metric_has_its_direction(shell):
    shell("python evals/troubled.py")
    [sheet] = read_sheets(shell.folder / "out", WantedColumns(guessing=True))
    assert [sheet.columns[name].null_count for name in ("success", "Closeness", "Distance")] == [1, 1, 0]
    assert [sheet.facts[name].higher_is_better for name in ("Closeness", "Distance")] == [True, False]
    assert sheet.created and not sheet.unvouched


def test_the_latest_file_of_a_cached_run_gives_deepevals_mean_score(shell):
    shell("""
        for MODEL in $OLD $NEW $NEW; do
            MODEL=$MODEL deepeval test run evals --use-cache || [ $? = 1 ]
            cp .deepeval/.latest_test_run.json "${MODEL#*/}.json"
        done
    """)
    primary = json.loads(shell("onrecord compare old.json new.json --metric closeness --json || [ $? = 11 ]"))[
        "primary"
    ]
    for arm, name in (("baseline", "old"), ("challenger", "new")):
        [listed] = json.loads((shell.folder / f"{name}.json").read_text())["testRunData"]["metricsScores"]
        assert primary[arm] == sum(listed["scores"]) / 40
