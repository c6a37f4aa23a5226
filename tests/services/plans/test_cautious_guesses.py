"""A guess picks no constant column, no id that the arms do not share, and no design. Its refusals name an option."""

import pytest
from click.testing import CliRunner

from onrecord.cli import onrecord
from onrecord.cli.cures import as_options
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import upload


def guess(old, new, **hints):
    return infer_plan(arms={"baseline": upload(old, "old"), "challenger": upload(new, "new")}, hints=Hints(**hints))


def test_settings_of_a_run_are_neither_its_metric_nor_its_clusters():
    old = "run_id,case_id,cluster,temperature,f1\nr,a,k,0,0.5\nr,b,k,0,0.7\n"
    guessed = guess(old, old.replace("k,0,", "k,1,"))
    assert (guessed.evidence.id, guessed.evidence.cluster, guessed.primary.metric) == ("case_id", None, "f1")


@pytest.mark.parametrize(
    "table",
    ["id,arm,top_k\na,x,1\nb,x,1\na,y,5\nb,y,5\n", "id,passed,seconds\na,1,3\nb,1,4\n"],
    ids=["setting", "usual"],
)
def test_constant_metric_must_be_asked_for(table):
    with pytest.raises(Refused, match=r"every case has the same .*--metric"):
        infer_plan(upload(table))


def test_score_may_be_constant_within_each_arm():
    assert guess("id,score\na,0\nb,0\n", "id,score\na,1\nb,1\n").primary.metric == "score"


def test_trial_id_gives_way_to_the_shared_one():
    old = "id,task_id,score\nu1,a,0\nu2,b,1\n"
    guessed = guess(old, old.replace("u", "v"))
    assert (guessed.evidence.id, guessed.design) == ("task_id", "paired")


def test_attempts_with_their_own_ids_are_not_taken_for_units():
    old = "id,task_id,score\nu1,a,0\nu2,a,1\nu3,b,1\nu4,b,1\n"
    with pytest.raises(Refused, match=r"--id task_id --repeat id.*--design randomized"):
        guess(old, old.replace("u", "v"))
    assert guess(old, old.replace("u", "v"), id="task_id", repeat="id").evidence.repeat == "id"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("user id,test group,converted\n1,a,0\n2,b,1\n3,a,1\n", "--arm-column 'test group'"),
        ("id,score\na,0\nb,1\n", "--arm-column"),
        ("id,arm,score\n1,a,0\n2,a,1\n3,a,1\n3,b,0\n4,b,1\n5,b,1\n", "only 1 value of 'id' in both arms"),
        (
            "id,arm,turn,score\n" + "".join(f"{i},{a},{t},{i}\n" for i in "12" for a in "xy" for t in "12"),
            "--repeat turn",
        ),
    ],
)
def test_compare_names_the_option(tmp_path, table, message):
    done = CliRunner().invoke(onrecord, ["compare", "-"], input=table, env={"ONRECORD_LEDGER": str(tmp_path / "l")})
    assert isinstance(done.exception, Refused) and message in str(done.exception)


def test_stray_duplicate_names_the_option_or_the_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONRECORD_LEDGER", str(tmp_path / "ledger"))
    (tmp_path / "a.csv").write_text("id,score\na,0\nb,1\nc,1\nc,1\n")
    assert "--repeat" in CliRunner().invoke(onrecord, ["compare", "a.csv", "a.csv", "--json"]).stderr
    CliRunner().invoke(onrecord, ["init"])
    CliRunner().invoke(onrecord, ["preregister", "plan.toml"])
    for command in (["check", "plan.toml"], ["run", "my-experiment"]):
        shown = CliRunner().invoke(onrecord, [*command, "--baseline", "a.csv", "--challenger", "a.csv"]).output
        assert "evidence.repeat" in shown


def test_keys_become_options_but_names_do_not():
    said = "evidence.id.csv: no 'evidence.arm'; choose with evidence.where (or --where), or arms.baseline.name."
    assert as_options(said) == "evidence.id.csv: no 'evidence.arm'; choose with --where, or --baseline-name."
