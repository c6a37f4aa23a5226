"""Cases with their text, and under a guardrail. All results are synthetic."""

import csv
import io
import json

import pytest

from onrecord import Refused
from onrecord.render.screens.cases import cases_screen
from onrecord.render.terminal import terminal
from tests.services.cli.test_commands import invoke
from tests.services.inputs import lm_eval_runs
from tests.services.inputs.test_preferences import preferences
from tests.services.labels.test_workflow import judged_plan, label, scores
from tests.support import NO_LEAKS, plan, results, write_csv
from tests.workers.trials.test_preference_trials import votes

KEEP = {"keep": ["prompt", "answer"]}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(name, scores=(1,) * 30, start=0, **columns):
    return [
        {"id": f"c{n:02}", "score": score, "prompt": f"ask {n}", "answer": f"{name} says {n}."}
        | {key: value(n) if callable(value) else value for key, value in columns.items()}
        for n, score in enumerate(scores, start)
    ]


@pytest.fixture
def saved(tmp_path):
    return lambda name, table=None, **columns: write_csv(tmp_path / f"{name}.csv", table or rows(name, **columns))


def answers(row):
    return [[one.columns["answer"] for one in side] for side in (row.baseline_text, row.challenger_text)]


def as_csv(*arguments):
    printed = invoke("cases", "trial", "--csv", *arguments)
    return list(csv.DictReader(io.StringIO(printed[printed.index("id,") : printed.rindex("\n") + 1])))


def test_text_is_shown_side_by_side_in_every_form(client, saved):
    old, new = saved("old"), saved("new", scores=[0] + [1] * 29)
    client.preregister(plan())
    client.run("trial", baseline=old, challenger=new)
    options = ["--transition", "pass", "fail", "--show", "prompt,answer", "--baseline", old, "--challenger", new]
    shown = invoke("cases", "trial", *options)
    assert "old says 0. │   new says 0." in shown and shown.count("ask 0") == 1 and "says 1." not in shown
    [row] = json.loads(invoke("cases", "trial", *options, "--json"))["rows"]
    assert row["challenger_text"][0]["columns"] == {"prompt": "ask 0", "answer": "new says 0."}
    [row] = as_csv(*options)
    assert (row["baseline.answer"], row["challenger.answer"]) == ("old says 0.", "new says 0.")
    assert "new says 3." in invoke("cases", "trial", old, new, "--show", "answer", "--case", "c03")
    alone = client.cases("trial", show=["answer"], challenger=new)
    assert answers(alone.rows[0]) == [[], ["new says 0."]] and "it was sent as old.csv" in alone.notes[-1]


def test_only_the_files_that_were_run_are_shown(client, saved):
    old, new = saved("old"), saved("new")
    client.preregister(plan())
    client.run("trial", baseline=old, challenger=new)
    for refusal, options in {
        "new.csv: it was given for the baseline, but is the challenger": {"baseline": new, "challenger": old},
        "keeps no text": {},
        "no digest to check": {"challenger": rows("new")},
        "no column 'absent'": {"challenger": new, "show": "absent"},
        "name the columns": {"challenger": new, "show": ()},
    }.items():
        with pytest.raises(Refused, match=refusal):
            client.cases("trial", **{"show": "answer", **options})
    saved("new", rows("edited"))
    # Even where no case matches.
    with pytest.raises(Refused, match=r"new\.csv: it has changed since it was run"):
        client.cases("trial", show="answer", baseline=old, challenger=new, segment="absent")


def test_a_folder_of_logs_is_refused_if_any_one_has_changed(client, tmp_path):
    def folder(name, second="said"):
        documents = lm_eval_runs.scored("acc", [1, 0] * 10)
        said = {"first": name, "second": second}
        tasks = {task: [one | {"target": text} for one in documents] for task, text in said.items()}
        return lm_eval_runs.run(tmp_path / name, tasks)

    before = {"preexisting": True}
    client.preregister(plan(baseline=before, challenger=before, metrics={"score": {"value": "acc"}}))
    client.run("trial", **(files := {"baseline": folder("old"), "challenger": folder("new")}))
    texts = client.cases("trial", show="target", **files).columns()["challenger.target"]
    assert texts == ["new"] * 20 + ["said"] * 20
    assert client.cases("trial", show="target", results=[*files.values()]).columns()["challenger.target"] == texts
    folder("new", "edited")
    with pytest.raises(Refused, match=r"samples_second_.* has changed"):
        client.cases("trial", show="target", limit=1, **files)


def test_one_file_holds_every_arm_and_its_repeats(client, saved):
    names = ("old", "new", "other")
    table = [row for name in names for turn in (1, 2) for row in rows(f"{name} {turn}", arm=name, turn=turn)]
    fields = plan(evidence={"repeat": "turn"})
    client.preregister(fields | {"arms": fields["arms"] | {"third": {"name": "other"}}})
    client.run("trial", file := saved("all", table))
    page = client.cases("trial", show="answer", results=file, arm="third")
    assert answers(page.rows[0]) == [["old 1 says 0.", "old 2 says 0."], ["other 1 says 0.", "other 2 says 0."]]
    assert page.columns()["challenger.answer"][0] == "[repeat 1] other 1 says 0.\n[repeat 2] other 2 says 0."
    assert "other 2 says 0." in invoke("cases", "trial", "--arm", f"third={file}", "--show", "answer")
    assert "Choose an arm to see" in client.cases("trial").notes[0]


@pytest.mark.parametrize("kept", [False, True])
def test_a_pooled_verdict_takes_each_case_from_its_own_run(client, saved, kept):
    client.preregister(plan(**KEEP if kept else {}))
    olds, news = ([saved(f"{name}{at}", start=at) for at in (0, 30)] for name in ("old", "new"))
    first, _ = (client.run("trial", baseline=old, challenger=new) for old, new in zip(olds, news, strict=True))
    page = client.cases("trial", show="answer", **{} if kept else {"baseline": olds, "challenger": news})
    assert answers(page.rows[0]) == [["old0 says 0."], ["new0 says 0."]] and "pools the runs" in page.notes[0]
    assert answers(page.rows[59]) == [["old30 says 59."], ["new30 says 59."]] and len(page.notes) == 1
    if kept:
        client.erase("trial", "Asked for.", run=first.run, text=True)
    page = client.cases("trial", show="answer", **{} if kept else {"challenger": news[1]})
    assert answers(page.rows[0]) == [[], []] and "new0.csv" in " ".join(page.notes)
    assert ("was erased" in " ".join(page.notes)) == kept


def test_a_result_that_does_not_count_has_no_say(client, saved):
    """The first run is invalid for a crashed case, which the second retries."""
    client.preregister(plan(evidence={"repeat": "turn"}, **KEEP))
    old, new = ([row for turn in (1, 2) for row in rows(name, turn=turn)] for name in ("old", "new"))
    crashed = saved("crashed", [new[0] | {"score": None, "answer": "Timed out."}, *new[1:]])
    assert client.run("trial", baseline=old, challenger=crashed).outcome == "INVALID"
    client.run("trial", baseline=old, challenger=[new[0] | {"answer": "At last."}])
    [row] = client.cases("trial", show="answer", case="c00").rows
    assert sorted(answers(row)[1]) == ["At last.", "new says 0."]


def test_a_rerun_that_the_pool_left_out_has_no_say(client):
    client.preregister(plan(looks=[0.5, 1], horizon=60, **KEEP))
    client.run("trial", baseline=rows("old", [0, 1] * 15), challenger=rows("first", [1, 0] * 15))
    client.run("trial", baseline=rows("old", [0, 1] * 30), challenger=rows("again", [0, 1] * 30))
    page = client.cases("trial", show="answer")
    assert (page.rows[0].challenger, answers(page.rows[0])[1]) == (1, ["first says 0."])
    assert answers(page.rows[30])[1] == ["again says 30."]


def test_a_spoilt_run_has_no_say(client):
    client.preregister(plan(**KEEP))
    client.run("trial", baseline=rows("old"), challenger=rows("new"))
    assert client.run("trial", baseline=rows("old"), challenger=rows("doubled") * 2).outcome == "INVALID"
    client.run("trial", baseline=rows("old", start=30), challenger=rows("new", start=30))
    page = client.cases("trial", show="answer")
    assert answers(page.rows[0])[1] == ["new says 0."] and page.notes == ("The verdict pools the runs 3, 7.",)


def test_each_challenger_has_its_own_transitions(client):
    fields = plan()
    client.preregister(fields | {"arms": fields["arms"] | {"third": {"name": "other"}}})
    client.run("trial", baseline=rows("old"), challenger=rows("new"), arms={"third": rows("other", [0] * 30)})
    assert [client.cases("trial", arm=arm).transitions for arm in (None, "third")] == [
        (("pass", "pass"),),
        (("pass", "fail"),),
    ]


@pytest.mark.parametrize("kept", [False, True])
def test_a_stored_baseline_speaks_with_the_text_of_the_promoted_run(client, saved, kept):
    client.preregister(plan(challenger={"per_run": ["commit"]}, **KEEP if kept else {}))
    old, first, second = saved("old", scores=[0] * 30), saved("first"), saved("second", scores=[0] + [1] * 29)
    client.run("trial", baseline=old, challenger=first, identity={"commit": "a"})
    client.promote("trial", {"commit": "a"})
    seq = client.run("trial", baseline=old, challenger=second, identity={"commit": "b"}).seq
    page = client.cases("trial", seq, show="answer", **{} if kept else {"baseline": first, "challenger": second})
    assert answers(page.rows[0]) == [["first says 0."], ["second says 0."]] and "commit=a" in page.systems[0]
    unused = client.cases("trial", seq, show="answer", baseline=old, challenger=second)
    assert answers(unused.rows[0])[0] == ["first says 0."] * kept


def test_kept_text_is_read_over_http_by_those_who_may_read_evidence(served):
    served.admin.preregister(plan("texts", challenger={"name": "texts"}, **KEEP))
    served.admin.run("texts", baseline=rows("old"), challenger=rows("new"))
    assert answers(served.admin.cases("texts", show="answer").rows[0]) == [["old says 0."], ["new says 0."]]
    for role, status in (("reader", 200), ("runner", 403)):
        with served.http(served.admin.token(f"text-{role}", [role])) as api:
            response = api.get("/api/experiments/texts/cases?show=answer&case=c07")
            assert (response.status_code, "new says 7." in response.text) == (status, status == 200)


def test_text_stays_text(client):
    texts = ["=1+1", "007", "a\x1b[2Jb\nc00: 0 → 1", "word " * 2000]
    client.preregister(plan(**KEEP))
    client.run("trial", baseline=rows("old"), challenger=rows("new", answer=lambda n: texts[n % 4]))
    page = client.cases("trial", show="answer", limit=4)
    client.write_cases("trial", file := io.BytesIO(), show="answer")
    cells = [row["challenger.answer"] for row in csv.DictReader(io.StringIO(file.getvalue().decode("utf-8-sig")))]
    assert cells[:3] == ["'=1+1", "'007", "a\\x1b[2Jb\nc00: 0 → 1"]
    shown = terminal(cases_screen(page, 0, 80))
    assert "\x1b" not in shown and shown.count("\nc00") == 1 and "8,000 more characters" in shown
    assert max(map(len, shown.splitlines())) <= 80


def guarded(client, guardrail, old, new, metric=(), **fields):
    metrics = {"score": {"value": "score"}, "harm": {"value": "x", **dict(metric)}}
    client.preregister(plan(metrics=metrics, guardrails={"safe": {"metric": "harm", **guardrail}}, **fields))
    verdict = client.run("trial", baseline=old, challenger=new)
    assert verdict.outcome != "INVALID", verdict.reason
    return client.cases("trial", guardrail="safe")


OWN = {"compare": "challenger", "read": "observed"}


@pytest.mark.parametrize(
    ("guardrail", "metric", "old", "new", "states", "said"),
    [
        (OWN | {"at_most": 0}, {"summary": "sum"}, 0, 1, "pass fail", "harm is above 0"),
        (OWN | {"at_most": 5}, {}, 1, 5.0001, "pass fail", "harm is above 5"),
        (OWN | {"at_most": 5}, {"per": "x > 0"}, 1, 9, "pass fail", "one total over another"),
        (OWN | {"at_least": 2}, {}, 3, 1.5, "pass fail", "harm is below 2"),
        (OWN | {"at_most": 5}, {"summary": "p99"}, 1, 9, "pass fail", "the p99 of all cases"),
        ({"at_most": 0.01}, {}, 0, 1, "pass fail", "is higher than in the baseline"),
        ({"at_least": -0.01, "at_most": 0.01}, {}, 0, 1, "scored higher", "differs"),
        ({"compare": "ratio", "at_most": 1.01}, {}, 2, 7.25, "scored higher", "the ratio of the arms' totals"),
    ],
)
def test_a_guardrails_cases_have_its_own_values(client, guardrail, metric, old, new, states, said):
    """The offender gains on the primary, whose states would read fail → pass."""
    after = rows("new", x=lambda n: old if n else new)
    page = guarded(client, guardrail, rows("old", [0] * 30, x=old), after, metric)
    [row] = page.rows
    assert (row.baseline, row.challenger, f"{row.baseline_state} {row.challenger_state}") == (old, new, states)
    assert said in " ".join(page.notes)
    shown = invoke("cases", "trial", "--guardrail", "safe")
    assert "harm, which the guardrail safe reads" in shown and f" {new} " in shown and "fail → pass" not in shown
    client.write_cases("trial", file := io.BytesIO(), guardrail="safe")
    assert file.getvalue().decode().endswith(f"{float(new)},{states.replace(' ', ',')},safe,harm\r\n")


def test_a_breach_shows_though_the_primary_leaves_its_case_out_and_most_repeats_are_clean(client):
    def arm(leak):
        turns = (rows("a", turn=t, kind=lambda n: "ab"[n < 2], x=lambda n, t=t: leak * (t == 1)) for t in (1, 2, 3))
        return [row for turn in turns for row in turn]

    fields = {"evidence": {"repeat": "turn", "segment": "kind"}, "primary": plan()["primary"] | {"segment": "a"}}
    guardrail, metric = OWN | {"at_most": 0, "segment": "b"}, {"repeats": "median"}
    page = guarded(client, guardrail, arm(0), arm(3), metric, **fields)
    assert [(row.id, row.challenger, row.challenger_state) for row in page.rows] == [
        ("c00", 3, "fail"),
        ("c01", 3, "fail"),
    ]
    assert "of the segment b" in page.notes[0] and "worst repeat" in page.notes[1]


@pytest.mark.parametrize(("bar", "summary"), [(0, "sum"), (5, "p99")])
def test_a_case_names_the_repeat_that_offended(client, bar, summary):
    def arm(harm):
        turns = (rows("a", turn=t, x=lambda n, t=t: harm * ((n, t) in [(0, 2), (1, 1), (1, 3)])) for t in (1, 2, 3))
        return [row for turn in turns for row in turn]

    page = guarded(client, OWN | {"at_most": bar}, arm(0), arm(9), {"summary": summary}, evidence={"repeat": "turn"})
    assert [row.offending_repeats for row in page.rows] == [("repeat 2",), ("repeat 1", "repeat 3")]
    assert "against the guardrail: repeat 2." in invoke("cases", "trial", "--guardrail", "safe", "--case", "c00")


def test_a_case_that_was_run_again_names_the_run_that_offended(client):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", baseline=rows("old", leak=0), challenger=rows("new", leak=0))
    again = client.run("trial", challenger=rows("new", [0] + [1] * 29, leak=lambda n: int(n == 4)))
    [row] = client.cases("trial", guardrail="no-leaks").rows
    assert (row.id, row.offending_repeats) == ("c04", (f"run {again.run}",))


def test_a_randomized_comparison_says_why_it_has_no_offenders(client):
    page = guarded(client, {"at_most": 0.1}, rows("old", x=1), rows("new", start=30, x=9), design="randomized")
    assert not page.rows and "each unit met only one arm" in invoke("cases", "trial", "--guardrail", "safe")


def test_summaries_say_why_they_have_no_cases(client):
    client.preregister(plan(design="randomized", evidence={"summaries": {}}))
    table = [{"arm": arm, "metric": "score", "n": 900, "mean": 0.5, "variance": 0.25} for arm in ("old", "new")]
    client.run("trial", table)
    assert "reached from summaries" in invoke("cases", "trial")


def test_a_breach_beyond_an_early_stops_batch_is_listed(client, tmp_path):
    tables = results(160, 0, 200, leak=0)
    (manifest := tmp_path / "cases.txt").write_text("\n".join(row["id"] for row in tables["baseline"]))
    client.preregister(plan(stopping="early", evidence={"manifest": str(manifest)}, **NO_LEAKS))
    batch = set(client.next("trial").cases)
    stray = next(row for row in tables["challenger"] if row["id"] not in batch) | {"leak": 1}
    sent = [*(row for row in tables["challenger"] if row["id"] in batch), stray]
    verdict = client.run("trial", baseline=tables["baseline"], challenger=sent)
    assert verdict.guardrails["no-leaks"].cases == (stray["id"],)
    assert [row.id for row in client.cases("trial", guardrail="no-leaks").rows] == [stray["id"]]
    assert "With early stopping" in client.cases("trial").notes[0]


def test_a_judges_score_stands_beside_the_label_and_the_text(client):
    client.preregister(judged_plan(keep=["output"]))
    client.run("trial", arms=(tables := scores(cases=range(60))))
    label(client, tables, 20)
    page = client.cases("trial", show="output", limit=1)
    [row] = page.rows
    assert [one.columns["output"] for one in row.challenger_text] == [f"worth {row.challenger}"]
    assert "not shown" not in " ".join(page.notes)
    assert "(unlabelled) means that only the judge" in invoke("cases", "trial")
    assert "score, by the judge" in invoke("cases", "trial", "--case", row.id)


def test_a_preference_shows_the_text_of_its_comparisons(client, saved):
    client.preregister(preferences())
    client.run("trial", file := saved("votes", votes(40, answer=lambda case: f"because {case}")))
    page = client.cases("trial", show="answer", results=file)
    assert answers(page.rows[3])[1][0] == "because 3" and page.rows[3].baseline == 1 - page.rows[3].challenger
    shown = invoke("cases", "trial", file, "--show", "answer")
    assert "not shown" not in shown and "answer, in the comparison:" in shown


def test_a_side_table_gives_text_once_it_is_checked(client, saved):
    old, new = saved("old"), saved("new")
    side = saved("side", [{"id": f"c{n:02}", "topic": "ab"[n % 2], "question": f"{n}?"} for n in range(30)])
    client.preregister(plan(evidence={"segment": "topic"}))
    client.run("trial", baseline=old, challenger=new, side=side)
    [row] = as_csv("--case", "c07", "--show", "question,answer", old, new, "--side", side)
    assert (row["challenger.question"], row["challenger.answer"]) == ("7?", "new says 7.")
    assert "new says 7." in invoke("cases", "trial", "--show", "answer", old, new)
    side.write_text(side.read_text().replace("7?", "seven?"))
    with pytest.raises(Refused, match=r"side\.csv: it has changed"):
        client.cases("trial", show="question", results=[old, new], side=side)
