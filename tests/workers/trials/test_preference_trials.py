"""Preferences from the first run to the audit. The judges are synthetic."""

from random import Random

import pytest
from pytest import approx

import onrecord
from onrecord_schemas.errors import Refused
from tests.services.inputs.test_preferences import WIN_RATE, preferences
from tests.services.server.support import as_csv
from tests.support import plan


def votes(cases=200, *, first=("old", "new"), lead=0.0, bias=0.0, prefix="q", seed=0, new="new", **columns):
    """`first` lists who is shown first in each of a case's rows, or gives that list for a case's number."""
    draw, rows = Random(seed), []
    for case in range(cases):
        quality = draw.gauss(lead, 1)
        for shown in first(case) if callable(first) else first:
            a, b = ("old", new) if shown == "old" else (new, "old")
            margin = (-quality if shown == "old" else quality) + bias
            more = {name: value(case) if callable(value) else value for name, value in columns.items()}
            rows.append({"id": f"{prefix}{case:04}", "model_a": a, "model_b": b, "winner": "AB"[margin < 0], **more})
    return rows


def new_first_in(percent):
    return lambda case: ["new" if case % 100 < percent else "old"]


@pytest.mark.parametrize("first", [["new"], ["old"], ["old", "new"], *map(new_first_in, (50, 53, 55, 70, 99))])
def test_a_judge_who_always_prefers_the_first_answer_gives_no_win_and_no_loss(first):
    packet = onrecord.preview(preferences(), votes(1000, first=first, bias=99))
    if packet.outcome == "INVALID":
        assert [name for name, check in packet.checks.items() if not check.passed] == ["position"]
    else:
        assert (packet.outcome, packet.primary.estimate) == ("INCONCLUSIVE", approx(0.5))


@pytest.mark.parametrize("column", [{"order": ["AB", "BA"]}, {"swapped": [False, True]}, {"pass": ["AB", "BA"]}])
def test_orders_are_weighed_equally_even_where_nothing_says_who_was_first(column):
    [(name, orders)] = column.items()
    rows = [{"id": f"q{n}", name: orders[n >= 545], "winner": int(n < 545)} for n in range(1000)]
    rule = preferences(evidence={"repeat": name})
    assert onrecord.preview(rule, rows).primary.estimate == approx(0.5)
    assert onrecord.preview(rule, rows[:545]).outcome == "INVALID"


def test_a_stand_in_is_no_judgement_of_the_other_order():
    rows = [row | {"winner": None} if row["model_a"] == "old" else row for row in votes(bias=99)]
    rule = preferences(metrics={"score": {"value": "winner", "missing": 0.5}})
    assert not onrecord.preview(rule, rows).checks["position"].passed


def test_a_weighted_segment_needs_both_orders_by_itself():
    rows = votes(400, first=lambda case: ["new" if case % 2 else "old"], bias=99, kind=lambda case: "xy"[case % 2])
    assert onrecord.preview(preferences(evidence={"segment": "kind"}), rows).primary.estimate == approx(0.5)
    weighted = preferences(evidence={"segment": "kind"}, weights={"x": 0.1, "y": 0.9})
    assert onrecord.preview(weighted, rows).outcome == "INVALID"


def test_a_few_pairs_in_one_order_are_not_taken_for_retries():
    rows = votes(1000, first=lambda case: ["new"] if case % 10 == 0 else ["old", "new"], bias=1)
    assert onrecord.preview(preferences(), rows).outcome == "INCONCLUSIVE"


def test_a_biased_judge_with_random_orders_rarely_confirms_an_equal_system():
    draw = Random(1)
    trials = (votes(60, first=lambda _: [draw.choice(["old", "new"])], bias=0.8, seed=seed) for seed in range(300))
    assert sum(onrecord.preview(preferences(), rows).outcome == "CONFIRMED" for rows in trials) <= 10


def test_guardrails_tolerances_segments_and_clusters_read_the_same_rows():
    rule = preferences(
        evidence={"segment": "kind", "cluster": "doc"},
        metrics={"score": {"value": "winner"}, "leaks": {"value": "leak", "summary": "sum"}, "cut": {"value": "cut"}},
        guardrails={
            "no-leak": {"metric": "leaks", "compare": "challenger", "at_most": 0},
            "rare": WIN_RATE | {"segment": "rare", "at_least": 0.4},
        },
        tolerances={"truncated": {"metric": "cut", "at_most": 0.1, "consequence": "abort"}},
    )

    def packet(rare_lead, leak=0):
        columns = {"leak": lambda case: leak * (case == 7), "cut": 0}
        rows = votes(300, lead=1, kind="usual", doc=lambda case: f"u{case // 5}", **columns)
        rows += votes(100, lead=rare_lead, kind="rare", prefix="r", doc=lambda case: f"r{case // 5}", **columns)
        return onrecord.preview(rule, rows)

    assert (packet(1).outcome, packet(1).primary.clusters) == ("CONFIRMED", 80)
    assert packet(1, leak=1).guardrails["no-leak"].status == "breached"
    harmed = packet(-1)
    assert harmed.outcome == "REFUTED" and "segment-fell" in [item.kind for item in harmed.negative_evidence]


def test_the_other_order_completes_the_first_try(client):
    client.preregister(preferences())
    first = client.run("trial", votes(first=["new"], lead=0.5, bias=0.5))
    assert first.outcome == "INVALID" and "order that it lacks" in first.next_step
    verdict = client.run("trial", votes(first=["old"], lead=0.5, bias=0.5))
    assert (verdict.outcome, verdict.try_number, verdict.primary.n) == ("CONFIRMED", 1, 200)
    assert client.gate("trial").open and client.verify().ok


def test_judging_only_the_losses_again_leaves_the_rest_owed(client):
    client.preregister(preferences())
    rows = votes()
    client.run("trial", rows)
    again = [row | {"winner": "new"} for row in rows if row[f"model_{row['winner'].lower()}"] == "old"]
    assert client.run("trial", again).outcome == "INVALID" and not client.gate("trial").open


def test_a_case_list_is_owed_and_a_top_up_costs_a_try(client, tmp_path):
    rows, cases = votes(600, lead=0.25, seed=3), tmp_path / "cases.txt"
    rule = preferences(evidence={"manifest": str(cases)})
    cases.write_text("\n".join(row["id"] for row in rows[:80]))
    client.preregister(rule)
    assert client.run("trial", rows[:76]).outcome == "INVALID"
    assert (client.run("trial", rows[76:80]).try_number, client.gate("trial").open) == (1, False)
    cases.write_text("\n".join(row["id"] for row in rows))
    client.amend(rule, "More cases.")
    verdict = client.run("trial", rows[80:])
    assert (verdict.outcome, verdict.try_number, verdict.primary.n) == ("CONFIRMED", 2, 600)
    assert client.verify().ok


def test_one_of_several_challengers_is_topped_up_alone(client):
    client.preregister(preferences(arms=plan()["arms"] | {"big": {"name": "big"}}))
    first = client.run("trial", votes(40, lead=-2) + votes(40, new="big"))
    assert (first.arm, first.rivals["challenger"].outcome) == ("big", "REFUTED")
    assert client.run("trial", votes(new="big", lead=1, prefix="more")).outcome == "CONFIRMED"
    assert client.gate("trial", arm="big").open and not client.gate("trial", arm="challenger").open
    assert client.verify().ok


def test_a_standing_plan_judges_each_commit(client):
    client.preregister(preferences(challenger={"per_run": ["commit"]}))
    outcomes = [client.run("trial", votes(lead=lead), identity={"commit": f"c{lead}"}).outcome for lead in (0, 1, -1)]
    assert outcomes == ["INCONCLUSIVE", "CONFIRMED", "REFUTED"] and client.verify().ok


def test_another_experiment_gives_the_same_pair_no_second_try(client):
    client.preregister(preferences())
    client.run("trial", votes())
    client.preregister(preferences(id="again"))
    assert client.run("again", votes(lead=1, seed=5)).not_binding == "look-spent"


def test_one_upload_over_http_gives_a_memo_in_plain_words(served, api, name):
    served.admin.preregister(preferences(id=name))
    answer = api.post(f"/api/experiments/{name}/runs", files={"results": as_csv(votes(lead=1, prefix=name))}).json()
    assert answer["verdict"]["outcome"] == "CONFIRMED"
    memo = api.get(f"/api/experiments/{name}/memo").text
    assert f"won {answer['verdict']['primary']['gains']}, tied 0 and lost" in memo and "undefined<" not in memo


def test_the_advice_names_a_challenger_that_measured_better_but_is_undecided(client):
    client.preregister(preferences(arms=plan()["arms"] | {"big": {"name": "big"}}))
    first = client.run("trial", votes(20, seed=2) + votes(20, new="big", lead=0.6, seed=2))
    assert first.outcome == "INCONCLUSIVE"
    verdict = client.run("trial", votes(2000, lead=0.15, prefix="more"))
    assert (
        verdict.outcome == "CONFIRMED"
        and "big measured" in verdict.next_step
        and "still undecided" in verdict.next_step
    )


def test_a_few_labels_overrule_a_judge_that_favours_the_challenger():
    rule = preferences(metrics={"score": {"value": "people", "proxy": "winner"}})
    labelled = set(Random(1).sample(range(1000), 150))
    rows = [
        judge | {"people": person[f"model_{person['winner'].lower()}"] if at // 2 in labelled else None}
        for at, (judge, person) in enumerate(zip(votes(1000, lead=0.2, bias=0.3), votes(1000, lead=-0.4), strict=False))
    ]
    assert onrecord.preview(preferences(), rows).outcome == "CONFIRMED"
    packet = onrecord.preview(rule, rows)
    assert packet.outcome == "REFUTED" and packet.primary.low < 0.345 < packet.primary.high
    assert "of 150 labelled cases" in packet.reason
    first_only = [row | {"people": "A" if row["people"] and row["model_a"] == "new" else None} for row in rows]
    with pytest.raises(Refused, match="label both orders"):
        onrecord.preview(rule, first_only)


@pytest.mark.parametrize(("lead", "bias", "is_open"), [(0.8, 0.5, True), (0, 99, False)])
def test_batches_of_comparisons_stop_early(client, tmp_path, lead, bias, is_open):
    rows, cases, used = votes(600, lead=lead, bias=bias), tmp_path / "cases.txt", 0
    cases.write_text("\n".join(row["id"] for row in rows))
    client.preregister(preferences(stopping="early", evidence={"manifest": str(cases)}))
    while batch := client.next("trial").cases:
        used += len(batch)
        assert client.run("trial", [row for row in rows if row["id"] in batch]).outcome != "INVALID"
    assert client.gate("trial").open == is_open and used < 600 and client.verify().ok


def test_a_batch_in_one_order_asks_for_the_other(client, tmp_path):
    rows, cases = votes(600, lead=3), tmp_path / "cases.txt"
    cases.write_text("\n".join(row["id"] for row in rows))
    client.preregister(preferences(stopping="early", evidence={"manifest": str(cases)}))
    batch = client.next("trial").cases
    first, other = ([row for row in rows if row["id"] in batch and row["model_a"] == arm] for arm in ("new", "old"))
    assert "order that it lacks" in client.run("trial", first).next_step
    assert client.run("trial", other).outcome == "CONFIRMED"


def test_the_memo_calls_a_loss_a_loss(client):
    client.preregister(preferences())
    client.run("trial", votes())
    assert "Cases lost every time by new" in client.report("trial")
