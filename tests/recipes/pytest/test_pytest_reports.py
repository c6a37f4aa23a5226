from onrecord.inputs.sheet import WantedColumns
from onrecord.inputs.tables import read_sheets


def test_every_way_in_which_a_test_can_end(shell):
    shell("MODEL=old pytest evals/outcomes.py --junitxml out.xml || [ $? = 2 ]")
    [sheet] = read_sheets(shell.folder / "out.xml", WantedColumns(guessing=True))
    rows = zip(*(sheet.columns[name].to_pylist() for name in ("id", "passed", "attempts")), strict=True)
    assert {id.partition("::test_")[2]: tuple(rest) for id, *rest in rows} == {
        "third_time": (False, 3),
        "never": (False, 3),
        "known_fault": (None, 1),
        "not_run": (None, 1),
        "fails_twice": (False, 1),
        "teardown": (None, 1),
        "outage": (None, 1),
    }
    assert [note.split()[-1] for note in sheet.notes] == ["interrupted", "failure"]


def test_two_sessions_that_stop_early_open_no_gate(shell):
    said = shell("""
        MODEL=old pytest evals -x --junitxml old.xml || true
        onrecord init old.xml && onrecord preregister plan.toml
        MODEL=new pytest evals -x --junitxml new.xml || true
        onrecord run my-experiment --baseline old.xml --challenger new.xml 2>&1 || [ $? = 2 ]
    """)
    assert "stopped early" in said
