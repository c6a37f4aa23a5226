"""A judge's scores, a draw, a filled sheet and a verdict, on synthetic ratings."""

import csv
import io
import json
import random
import re

import pytest

import onrecord
from onrecord_schemas.errors import Refused
from tests.services.cli.test_commands import invoke
from tests.support import arm_options, plan, write_csv, write_plan

SHOW = ["prompt", "output"]
# A draw's seed is the ledger's, so every test must hold for any. This keeps a trial undecided.
NEVER_ENOUGH = {"n_min": 10_000}


def judged_plan(id="trial", metric=None, **fields):
    return plan(id, **{"metrics": {"score": {"value": "people", "proxy": "judge", **(metric or {})}}, **fields})


def scores(gain=0.0, bias=0.6, cases=range(400), arms=("baseline", "challenger"), repeats=1, seed=0):
    """The judge adds `bias` to each challenger. An output spells its true rating, for `filled` to read."""
    tables = {arm: [] for arm in arms}
    for case in cases:
        draw = random.Random(f"{seed}-{case}")
        quality = draw.gauss(3, 0.8)
        for arm, rows in tables.items():
            for repeat in range(repeats):
                rating = round(quality + draw.gauss(0, 0.6) + gain * (arm != "baseline"), 3)
                judge = round(rating + bias * (arm != "baseline") + draw.gauss(0, 0.3), 3)
                about = {"prompt": f"=question\n{case}", "output": f"worth {rating}", "repo": f"r{case // 5}"}
                rows.append({"id": f"{case:04}", "try": repeat, "judge": judge, **about})
    return tables


def filled(sheet):
    return [{**row, "people": row["output"].split()[1]} for row in sheet]


def with_own_labels(tables, cases):
    return {
        arm: [{**row, "people": row["output"].split()[1] if int(row["id"]) in cases else None} for row in rows]
        for arm, rows in tables.items()
    }


def scored(client, tables, fields=None, **options):
    client.preregister(fields or judged_plan())
    return client.run("trial", arms=tables, **options)


def drawn(client, tables, count=80, **options):
    return client.draw("trial", arms=tables, show=SHOW, count=count, **options)


def label(client, tables, count=80, **options):
    return client.run("trial", labels=filled(drawn(client, tables, count, **options)), **options)


def prompts(sheet):
    return {row["prompt"] for row in sheet}


@pytest.fixture(autouse=True)
def verified(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    if (tmp_path / "ledger").exists():
        invoke("verify")


def test_a_judge_that_favours_a_worse_challenger_is_seen_through(client):
    tables = scores(gain=-0.6)
    waiting = scored(client, tables)
    assert (waiting.outcome, waiting.not_binding, waiting.exit_status) == ("INCONCLUSIVE", "needs-labels", 11)
    assert "onrecord draw trial" in waiting.next_step and waiting.try_number is None
    verdict = label(client, tables)
    judge = verdict.judges["score"]
    assert (verdict.outcome, verdict.try_number, verdict.alpha, verdict.primary.n) == ("REFUTED", 1, 0.05, 80)
    assert judge.drawn and abs(judge.bias.estimate - 0.6) < 0.25 and judge.worth > 80
    assert "The judge raises new by" in client.report("trial")
    rows = client.cases("trial", limit=400).rows
    assert [row.challenger_state == "(unlabelled)" for row in rows] == [False] * 80 + [True] * 320
    assert rows[-1].proxies == tuple(table[int(rows[-1].id)]["judge"] for table in tables.values())
    assert "baseline_proxy,challenger_proxy" in invoke("cases", "trial", "--csv")


def test_drawing_again_continues_the_order_and_costs_a_try(client):
    tables = scores()
    scored(client, tables, judged_plan(**NEVER_ENOUGH))
    first = drawn(client, tables, 40)
    assert drawn(client, tables, 300) == first, "an open draw is the only one"
    client.run("trial", labels=filled(first))
    second = drawn(client, tables, 60)
    assert len(prompts(second)) == 60 and not prompts(first) & prompts(second)
    verdict = client.run("trial", labels=filled(second + first))
    assert (verdict.primary.n, verdict.try_number) == (100, 2)
    assert client.run("trial", labels=filled(first[:9])).not_binding == "nothing-new"


def test_labelling_only_some_of_a_draw_decides_nothing(client):
    tables = scores(gain=0.7)
    scored(client, tables)
    sheet = filled(drawn(client, tables))
    partial = client.run("trial", labels=sheet[:141])
    assert partial.outcome == "INVALID" and partial.checks["labels"].case_count == 10
    assert "--count 0" in partial.next_step and not client.gate("trial").open
    rest = drawn(client, tables, 0)
    assert len(rest) == 19
    verdict = client.run("trial", labels=filled(rest))
    assert (verdict.outcome, verdict.try_number) == ("CONFIRMED", 1)
    assert client.run("trial", labels=filled(rest)).seq == verdict.seq
    with pytest.raises(Refused, match="it is settled"):
        client.run("trial", labels=sheet)


def test_labels_and_scores_stand_once_sent(client):
    tables = scores()
    scored(client, tables, judged_plan(**NEVER_ENOUGH))
    sheet = filled(drawn(client, tables))
    before = client.run("trial", labels=sheet)
    changed = client.run("trial", labels=[{**sheet[0], "people": "9"}, *sheet[1:]])
    rescored = client.run("trial", arms=scores(bias=2))
    assert [one.checks["unchanged"].passed for one in (changed, rescored)] == [False, False]
    again = client.run("trial", arms=with_own_labels(tables, ()) | {"baseline": tables["baseline"][:-1]})
    assert again.primary.estimate == before.primary.estimate and again.not_binding == "nothing-new"


def test_labels_outside_the_draw_count_for_nothing(client):
    tables = scores()
    scored(client, tables, judged_plan(**NEVER_ENOUGH))
    label(client, tables, 40)
    verdict = client.run("trial", arms=with_own_labels(tables, range(300)))
    assert verdict.primary.n == 40 and any("cases were left out" in text for text in verdict.caveats)
    assert client.run("trial", arms=with_own_labels(tables, range(400))).primary.n == 400, "a census chooses none"


def test_each_candidate_has_its_own_draw_and_one_that_is_left_costs_a_try(client):
    tables, commits = scores(gain=0.7), [{"identity": {"commit": name}} for name in "abc"]
    scored(client, tables, judged_plan(challenger={"per_run": ["commit"]}), **commits[0])
    first = drawn(client, tables, **commits[0])
    assert client.run("trial", arms=with_own_labels(tables, range(99)), **commits[1]).not_binding == "needs-labels"
    with pytest.raises(Refused, match="no item that `onrecord draw` gave for this experiment and candidate"):
        client.run("trial", labels=filled(first), **commits[1])
    second = drawn(client, tables, **commits[1])
    assert prompts(second) != prompts(first)
    assert not {row["item"] for row in first} & {row["item"] for row in second}
    verdict = client.run("trial", labels=filled(second), **commits[1])
    assert (verdict.outcome, verdict.try_number) == ("CONFIRMED", 2)
    client.run("trial", arms=tables, **commits[2])
    assert label(client, tables, **commits[2]).try_number == 1


def test_a_sample_of_ones_own_counts_and_can_be_topped_up(client):
    tables, own = scores(), random.Random(1).sample(range(400), 70)
    first = scored(client, with_own_labels(tables, own[:40]), judged_plan(**NEVER_ENOUGH))
    assert first.binding and not first.judges["score"].drawn
    assert client.run("trial", arms=with_own_labels(tables, own[10:])).primary.n == 70
    assert label(client, tables, 30).primary.n == 100


def test_new_cases_owe_their_share_of_labels(client):
    scored(client, scores(), judged_plan(**NEVER_ENOUGH))
    label(client, scores())
    assert client.run("trial", arms=scores(cases=range(400, 800))).checks["labels"].case_count > 30
    verdict = label(client, scores(cases=range(800)), 0)
    assert verdict.binding and (verdict.judges["score"].cases, verdict.try_number) == (800, 2)


def test_clusters_are_drawn_whole_with_every_repeat_and_challenger(client):
    tables = scores(gain=0.8, arms=("baseline", "challenger", "large"), repeats=2)
    fields = judged_plan(evidence={"cluster": "repo", "repeat": "try"})
    scored(client, tables, fields | {"arms": fields["arms"] | {"large": {"name": "large"}}})
    sheet = drawn(client, tables, 98)
    assert len(sheet) == 600 and len({int(text.split()[1]) // 5 for text in prompts(sheet)}) == 20
    verdict = client.run("trial", labels=filled(sheet))
    assert verdict.primary.clusters == 20 and verdict.outcome == "CONFIRMED" and len(verdict.rivals) == 1


def test_one_arms_own_value_needs_only_its_labels(client):
    tables = scores()
    scored(client, tables, judged_plan(primary={"metric": "score", "compare": "challenger", "at_least": 2.2}))
    sheet = filled(drawn(client, tables))
    verdict = client.run("trial", labels=sheet)
    assert len(sheet) == 80 and verdict.outcome == "CONFIRMED" and verdict.primary.estimate < 3.4
    assert client.run("trial", labels=sheet).seq == verdict.seq


def test_a_randomized_test_cannot_replace_its_judges_scores(client):
    def split(tables):
        return {arm: rows[at::2] for at, (arm, rows) in enumerate(tables.items())}

    tables = split(scores())
    scored(client, tables, judged_plan(design="randomized", **NEVER_ENOUGH))
    assert label(client, tables, 120).primary.n == 120
    assert not client.run("trial", arms=split(scores(bias=2))).checks["unchanged"].passed


def test_a_stricter_rule_takes_the_same_sheet_at_no_cost(client):
    tables = scores(gain=0.8)
    scored(client, tables)
    sheet = filled(drawn(client, tables))
    client.run("trial", labels=sheet)
    assert client.amend(judged_plan(bar=0.1), "A higher bar.").effect == "stricter"
    verdict = client.run("trial", labels=sheet)
    assert (verdict.outcome, verdict.try_number, verdict.binding) == ("CONFIRMED", 1, True)


@pytest.mark.parametrize(("proxy", "effect"), [("(judge)", "kept"), ("judge * 2", "easier"), (None, "easier")])
def test_another_proxy_may_make_the_rule_easier(client, proxy, effect):
    scored(client, scores())
    assert client.amend(judged_plan(metric={"proxy": proxy}, mechanism="Reworded."), "Why not.").effect == effect


def test_the_owner_can_set_aside_scores_and_a_draw_that_were_a_mistake(client):
    tables = scores(gain=0.8)
    run = scored(client, tables).run
    drawn(client, tables, 400)
    client.affect("trial", run, "Too many were drawn.")
    assert client.run("trial", arms=tables).not_binding == "needs-labels"
    assert label(client, tables).primary.n == 80 and client.gate("trial").open


def test_preferences_are_labelled_by_place(client):
    draw, rows = random.Random(3), []
    for case in range(300):
        wins = draw.random() < 0.15
        answers = {"old_answer": "bad" if wins else "good", "new_answer": "good" if wins else "bad"}
        for order in ("old", "new"):
            rows.append({"id": case, "first": order, "judge": int(wins or draw.random() < 0.5), **answers})
    primary = {"metric": "score", "compare": "challenger", "at_least": 0.5}
    client.preregister(judged_plan(design="preference", primary=primary))
    assert client.run("trial", rows).not_binding == "needs-labels"
    sheet = client.draw("trial", rows, show=["baseline=old_answer", "challenger=new_answer"])
    assert len(sheet) == 100 and 25 < sum(row["first"] == "good" for row in sheet) < 75
    verdict = client.run(
        "trial", labels=[{**row, "people": "First" if row["first"] == "good" else "2"} for row in sheet]
    )
    assert verdict.outcome == "REFUTED" and verdict.primary.estimate < 0.35


def test_answers_in_the_judges_order_are_put_back_to_their_arms(client):
    rows = []
    for case in range(200):
        (a, answer_a), (b, answer_b) = [("old", "good"), ("new", "bad")][:: 1 if case % 2 else -1]
        rows.append({"id": case, "model_a": a, "model_b": b, "x": answer_a, "y": answer_b, "judge": "new"})
    client.preregister(
        judged_plan(design="preference", primary={"metric": "score", "compare": "challenger", "at_least": 0.5})
    )
    client.run("trial", rows)
    sheet = client.draw("trial", rows, show=["first=x", "second=y"], count=40)
    verdict = client.run("trial", labels=[row | {"people": "A" if row["first"] == "good" else "B"} for row in sheet])
    assert (verdict.outcome, verdict.primary.estimate) == ("REFUTED", 0)


def test_a_wide_file_gives_each_arm_its_own_output(client):
    rows = [
        {"id": old["id"], "a": old["judge"], "b": new["judge"], "said_a": old["output"], "said_b": new["output"]}
        for old, new in zip(*scores(gain=0.8).values(), strict=True)
    ]
    client.preregister(judged_plan(baseline={"columns": {"judge": "a"}}, challenger={"columns": {"judge": "b"}}))
    client.run("trial", rows)
    with pytest.raises(Refused, match="gives away"):
        client.draw("trial", rows, show=["b"])
    sheet = client.draw("trial", rows, show=["baseline=said_a", "challenger=said_b"])
    assert list(sheet[0]) == ["item", "case", "output", "people"]
    assert client.run("trial", labels=filled(sheet)).outcome == "CONFIRMED"


def test_a_refuted_rival_takes_no_more_labels(client):
    tables = scores() | {"worse": scores(gain=-2)["challenger"]}
    guardrails = {"floor": {"metric": "score", "at_least": -1}}
    fields = judged_plan(guardrails=guardrails, **NEVER_ENOUGH)
    scored(client, tables, fields | {"arms": fields["arms"] | {"worse": {"name": "worse"}}})
    assert label(client, tables).rivals["worse"].outcome == "REFUTED"
    sheet = drawn(client, tables, 50)
    verdict = client.run("trial", labels=filled(sheet))
    assert (len(sheet), verdict.primary.n, verdict.binding) == (100, 130, True)


def test_an_inconclusive_verdict_says_how_many_more_labels(client):
    tables = with_own_labels(scores(gain=0.1, cases=range(3000)), range(100))
    first = scored(client, tables, judged_plan(bar=0.1))
    count = int(re.search(r"--count (\d+)`.*that many would likely settle it", first.next_step)[1])
    assert 100 < count < 2900


def test_a_draw_is_refused_with_its_reason(client, tmp_path):
    tables = scores()
    client.preregister(judged_plan())
    with pytest.raises(Refused, match="submit the judge's scores"):
        drawn(client, tables)
    files = {arm: write_csv(tmp_path / f"{arm}.csv", rows) for arm, rows in tables.items()}
    client.run("trial", arms=files)
    for given, show, reason in [
        (dict(zip(files, reversed(files.values()), strict=True)), SHOW, "given for baseline, but scored as"),
        (files, ["judge"], "gives away"),
        (files, ["answer"], "no column 'answer'"),
    ]:
        with pytest.raises(Refused, match=reason):
            client.draw("trial", arms=given, show=show)
    assert not any("drew" in entry.summary for entry in client.log())


def as_semicolons(rows):
    text = io.StringIO()
    lines = [[*row.values(), "a note"] for row in reversed(rows)]
    csv.writer(text, delimiter=";").writerows([[name.upper() for name in [*rows[0], "note"]], *lines, [""] * 6])
    return text.getvalue().replace(".", ",").encode("cp1252")


def as_tabs(rows):
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [["Labels, week 3"], rows[0], *(row.values() for row in rows + rows[:3])]
    )
    return text.getvalue().encode("utf-16")


@pytest.mark.parametrize("saved", [as_semicolons, as_tabs])
def test_the_sheet_goes_through_the_command_line_and_a_spreadsheet(tmp_path, saved):
    invoke("preregister", write_plan(tmp_path / "plan.json", judged_plan()))
    files = arm_options(tmp_path, scores(gain=0.7))
    assert invoke("check", "plan.json", *files)
    invoke("run", "trial", *files, status=11)
    drawing = ("draw", "trial", *files, "--show", "prompt", "--show", "output")
    assert "`onrecord run trial --labels labels.csv`" in invoke(*drawing)
    invoke(*drawing, status=2)
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["item", "case", *SHOW, "people"] and rows[0]["prompt"].startswith("'=question\n")
    (tmp_path / "labels.csv").write_bytes(saved(filled(rows)))
    assert "100 labelled cases did the work of" in invoke("run", "trial", "--labels", "labels.csv")
    size = json.loads(invoke("design", "labels", "--pilot", "trial", "--cases", 2000, "--effect", 0.1, "--json"))
    assert size["labels"] < size["labels_alone"]


def test_compare_takes_a_proxy(tmp_path):
    files = arm_options(tmp_path, with_own_labels(scores(gain=-0.6), range(100)))[1::2]
    packet = json.loads(invoke("compare", *files, "--metric", "people", "--proxy", "judge", "--json", status=11))
    assert packet["outcome"] == "REFUTED" and packet["judges"]["people"]["labelled"] == 100


def test_a_case_list_holds_for_a_sheet_and_an_unlabelled_segment_costs_no_try(client, tmp_path):
    tables = {arm: [row | {"kind": "ab"[row["id"] < "0200"]} for row in rows] for arm, rows in scores(gain=0.8).items()}
    (tmp_path / "cases.txt").write_text("\n".join(row["id"] for row in tables["baseline"]))
    evidence = {"manifest": str(tmp_path / "cases.txt"), "segment": "kind"}
    scored(client, tables, judged_plan(evidence=evidence, weights={"a": 0.5, "b": 0.5}))
    assert label(client, tables, 1).not_binding == "needs-labels"
    verdict = label(client, tables, 120)
    assert (verdict.outcome, verdict.try_number) == ("CONFIRMED", 1)


def test_design_counts_the_labels():
    options = ("--sd", 1, "--correlation", 0.8, "--cases", 1000, "--effect", 0.2, "--json")
    size = json.loads(invoke("design", "labels", *options))
    assert (size["labels_alone"], size["labels"]) == (197, 102)


def test_a_runners_token_can_draw_and_label_through_a_service(served, name, monkeypatch):
    tables = scores(gain=0.7, seed=name)
    served.admin.preregister(judged_plan(name, challenger={"name": name, "per_run": ["commit"]}))
    who = {"identity": {"commit": "a b&c"}}
    monkeypatch.setenv("ONRECORD_KEY", served.admin.token("labeller", ["runner"]))
    with onrecord.open(served.url) as runner:
        runner.run(name, arms=tables, **who)
        with pytest.raises(Refused, match="another score"):
            runner.draw(name, arms=scores(seed="stale"), show=SHOW, **who)
        sheet = runner.draw(name, arms=tables, show=SHOW, **who)
        assert runner.run(name, labels=filled(sheet)[:-3], **who).outcome == "INVALID"
        sheet = runner.draw(name, arms=tables, show=SHOW, count=0, **who)
        assert runner.run(name, labels=filled(sheet), **who).outcome == "CONFIRMED"
