import json
import tomllib

import pytest
from click.testing import CliRunner

from benchmarks.harness_logs import lm_eval_pair
from onrecord.cli.inputs import check, init, manifest
from onrecord.inputs import gather, read_manifest
from onrecord.plans import load_plan
from onrecord.plans.guessing import Hints, infer_plan, render_plan
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import EvidenceSpec
from tests.services.inputs.support import plan, rows, upload

LONG = "Question ID,variant,trial,category,pass@1\n" + "".join(
    f"q{case},{arm},{trial},{topic},{0.8125 / case}\n"
    for arm in ("alpha", "control")
    for case, topic in ((1, "maps"), (2, "sums"))
    for trial in (1, 2)
)


def names(guessed):
    return [arm.name for arm in guessed.arms.values()]


def test_long_table():
    guessed = infer_plan(upload(LONG))
    assert guessed.evidence == EvidenceSpec("Question ID", "variant", "category", repeat="trial")
    assert (names(guessed), guessed.design) == (["control", "alpha"], "paired")
    assert rows(gather(guessed, upload(LONG)))[0] == ("q1", "1", "maps", 0.8125)


def test_randomized_design_is_asked_for():
    table = upload("user_id,group,ms\n1,a,5\n2,b,6\n")
    with pytest.raises(Refused, match="--design randomized"):
        infer_plan(table)
    guessed = infer_plan(table, hints=Hints(lower_is_better=True, design="randomized"))
    assert (guessed.design, guessed.primary.at_most, guessed.primary.at_least) == ("randomized", 0, None)


def test_wide_table():
    table = upload("id,v1,v2\na,0,1\n")
    assert rows(gather(infer_plan(table, hints=Hints(baseline="v1", challenger="v2")), table), "challenger") == [
        ("a", 1)
    ]


def test_logs_give_names_models_and_segments(tmp_path):
    old, new = lm_eval_pair(tmp_path, documents=3)
    guessed = infer_plan(arms={"baseline": old, "challenger": new})
    assert (names(guessed), guessed.primary.metric, guessed.evidence.segment) == (["old", "new"], "exact_match", "task")
    assert guessed.arms["challenger"].identity == {"model": "new"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,f1,recall\na,1,0\n", "'f1', 'recall'; choose with --metric"),
        ("id,model,score\na,x,1\na,y,1\na,z,1\n", "'x', 'y', 'z'; choose with --baseline-name"),
        ("doc_id,query_id,score\na,b,1\n", "'doc_id', 'query_id'; choose with --id"),
    ],
)
def test_ambiguity_is_refused_with_the_candidates(text, message):
    with pytest.raises(Refused, match=message):
        infer_plan(upload(text))


def test_rendered_plan_reads_back():
    more = {
        "guardrails": {"a.b c": {"metric": "score", "at_least": -0.1}},
        "weights": {"x y": 1.0},
        "confounds": ["one", "two"],
        "expires": "2030-01-01",
    }
    odd = plan(names=('a"\n[primary]\x7f', "b"), arms=({"identity": {"a b": "c"}}, {}), top=more, segment="s")
    for original in (odd, infer_plan()):
        assert load_plan(tomllib.loads(render_plan(original))) == original


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.csv").write_text(LONG)
    return tmp_path


def call(command, *args, **options):
    return CliRunner().invoke(command, args, catch_exceptions=False, **options)


def test_init_freezes_the_cases_and_check_shows_no_score(folder):
    call(init, "long.csv")
    assert read_manifest(load_plan("plan.toml").evidence.manifest).tolist() == ["q1", "q2"]
    done = call(check, "plan.toml", "long.csv")
    assert done.exit_code == 0 and "fit the plan" in done.output and "0.81" not in done.output
    short = call(check, "plan.toml", "-", "--json", input=LONG.replace("q2,alpha", "q3,alpha"))
    assert short.exit_code == 12
    assert json.loads(short.stdout)["checks"]["cases"]["cases"] == ["q2", "q3"]


def test_init_from_the_baseline_alone_leaves_the_challenger_fresh(folder):
    call(init, "-", input="id,score\na,1\n")
    assert [arm.preexisting for arm in load_plan("plan.toml").arms.values()] == [True, False]


def test_init_overwrites_nothing_and_leaves_nothing_half_written(folder):
    (folder / "plan.cases.txt").write_text("mine")
    with pytest.raises(Refused, match="exists"):
        call(init, "long.csv")
    assert (folder / "plan.cases.txt").read_text() == "mine" and not (folder / "plan.toml").exists()


def test_manifest(folder):
    assert call(manifest, "long.csv").output == "q1\nq2\n"


def test_blank_column_is_no_candidate_for_the_metric():
    assert infer_plan(upload("id,f1,note\na,1,\n")).primary.metric == "f1"


@pytest.mark.parametrize(("given", "missing"), [("drop", "drop"), ("0", 0)])
def test_missing_option(folder, given, missing):
    call(init, "long.csv", "--missing", given)
    assert [metric.missing for metric in load_plan("plan.toml").metrics.values()] == [missing]


def test_check_warns_of_a_log_that_may_be_older_than_the_plan(folder):
    old, new = map(str, lm_eval_pair(folder, documents=3))
    call(init, old, "--challenger-name", "new")
    shown = call(check, "plan.toml", old, new).output
    assert "arms.challenger.preexisting" in shown and "arms.baseline.preexisting" not in shown


def test_challenger_yet_to_run_is_held_to_its_model(folder):
    old, _ = map(str, lm_eval_pair(folder, documents=3))
    call(init, old, "--challenger-name", "planned")
    assert load_plan("plan.toml").arms["challenger"].identity == {"model": "planned"}
    with pytest.raises(Refused, match=r"any model would pass.*--challenger-name"):
        call(init, old, "--output", "unnamed.toml")
    assert not (folder / "unnamed.toml").exists()


def test_init_lists_the_metrics_and_arms_that_it_chose_between(folder):
    done = call(init, "-", input="id,model,f1,recall\n" + "".join(f"a,{m},1,0\nb,{m},0,1\n" for m in "xyz"))
    assert "'f1', 'recall'" in done.output and "'x', 'y', 'z'" in done.output
    assert (names(load_plan("plan.toml")), load_plan("plan.toml").primary.metric) == (["x", "y"], "f1")


@pytest.mark.parametrize(
    ("column", "values", "cases", "n_min"),
    [
        ("cost", (1, 3), 30, 72),
        ("toxicity", (0.01, 0.02), 71, 72),
        ("cost", (1, 3), 72, 0),
        ("error", (0, 1), 30, 0),
        ("score", (1, 3), 30, 0),
    ],
)
def test_small_sample_that_could_hide_a_spike_confirms_nothing(folder, column, values, cases, n_min):
    call(init, "-", input=f"id,{column}\n" + "".join(f"q{n},{values[n % 2]}\n" for n in range(cases)))
    assert load_plan("plan.toml").n_min == n_min


def test_check_warns_of_a_kept_column_that_the_files_lack(folder):
    call(init, "long.csv")
    (folder / "plan.toml").write_text('keep = ["category", "ouptut"]\n' + (folder / "plan.toml").read_text())
    done = call(check, "plan.toml", "-", "--json", input=LONG)
    [warning] = json.loads(done.stdout)["warnings"]
    assert done.exit_code == 0 and "'ouptut'" in warning


def test_check_says_that_owed_cases_need_not_fit(folder):
    call(init, "long.csv")
    done = call(check, "plan.toml", "-", input="".join(line for line in LONG.splitlines(True) if "q2" not in line))
    assert done.exit_code == 12 and "a trial owes" in done.output
