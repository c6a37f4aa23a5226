"""The rule comes first: each way of choosing it after the results, and the honest uses that resemble it."""

import pytest

import onrecord
from tests.support import DIAGNOSTIC, NO_LEAKS, loss, plan, results, tie, win, write_csv

LOOSE = -0.3
STANDING = {"per_run": ["commit"]}


def without_first(tables, *arms):
    return {arm: rows[1:] if arm in arms else rows for arm, rows in tables.items()}


def leaking(tables):
    tables["challenger"][-1]["leak"] = 1
    return tables


def test_a_first_run_binds_and_opens_the_gate(client):
    client.preregister(plan())
    assert client.gate("trial").basis == "untested"
    verdict = client.run("trial", **win())
    assert (verdict.outcome, verdict.binding, verdict.exit_status) == ("CONFIRMED", True, 0)
    assert client.gate("trial").open


def test_fresh_cases_and_another_suite_both_bind(client):
    client.preregister(plan())
    client.run("trial", **tie())
    assert client.run("trial", **win(prefix="fresh")).binding
    client.preregister(plan("other", evidence={"suite": "v2"}))
    assert client.run("other", **results(30, 0)).binding


@pytest.mark.parametrize(
    "disguise",
    [
        {},
        {"metrics": {"score": {"value": "Score"}}},
        {"baseline": {"name": "new"}, "challenger": {"name": "old"}},
    ],
    ids=["new id", "respelled column", "swapped arms"],
)
def test_a_new_plan_is_not_a_new_try(client, disguise):
    client.preregister(plan())
    client.run("trial", **tie())
    client.preregister(plan("second", **disguise))
    assert client.run("second", **win()).not_binding == "look-spent"


def test_renaming_the_challenger_does_not_revive_a_denied_try(client):
    client.preregister(plan())
    client.run("trial", **tie())
    assert client.run("trial", **results(8, 1)).outcome == "INCONCLUSIVE"
    client.amend(plan(challenger={"name": "newer"}), "Renamed.")
    assert client.run("trial", **results(8, 1)).not_binding == "seen"
    assert not client.gate("trial").open


def test_a_stray_case_outside_the_manifest_can_be_removed(client, tmp_path):
    manifest = tmp_path / "cases.txt"
    manifest.write_text("".join(f"{row['id']}\n" for row in win()["baseline"]))
    client.preregister(plan(evidence={"manifest": str(manifest)}))
    manifest.unlink()
    assert client.run("trial", **win(cases=81)).outcome == "INVALID"
    assert client.run("trial", **win()).binding


def test_a_bar_moved_after_the_result_needs_fresh_cases(client):
    client.preregister(plan())
    client.run("trial", **tie())
    client.amend(plan(bar=LOOSE), "Too strict.")
    assert client.run("trial", **tie()).not_binding == "seen"
    assert client.gate("trial").basis == "unbound"
    assert client.run("trial", **tie(prefix="fresh")).exit_status == 0


def test_a_rule_that_was_replaced_and_restored_is_as_young_as_its_return(client):
    client.preregister(plan(bar=LOOSE))
    client.amend(plan(), "Stricter.")
    client.run("trial", **tie())
    client.amend(plan(bar=LOOSE), "As it was.")
    assert not client.run("trial", **tie()).binding


def test_a_metric_picked_from_the_same_file_afterwards_does_not_bind(client, tmp_path):
    files = {
        arm: write_csv(
            tmp_path / f"{arm}.csv", [a | {"luck": b["score"]} for a, b in zip(rows, win()[arm], strict=True)]
        )
        for arm, rows in tie().items()
    }
    client.preregister(plan())
    client.run("trial", **files)
    client.amend(plan(metrics={"score": {"value": "luck"}}), "A better metric.")
    verdict = client.run("trial", **files)
    assert (verdict.outcome, verdict.not_binding) == ("CONFIRMED", "seen")


def test_results_are_known_under_any_name_and_order(client):
    client.preregister(plan())
    client.run("trial", **tie())
    client.preregister(
        plan("second", LOOSE, challenger={"name": "x"}, metrics={"score": {"value": "points + 0 * pad"}})
    )
    renamed = {
        arm: [
            {"id": row["id"], "points": row["score"], "pad": hash((arm, place))} for place, row in enumerate(rows[::-1])
        ]
        for arm, rows in tie().items()
    }
    assert client.run("second", **renamed).not_binding == "seen"


def test_rewording_a_plan_keeps_its_rule_and_its_gate(client):
    client.preregister(plan())
    client.run("trial", **win())
    amended = client.amend(plan(confounds=["A warm cache."]), "Noted a confound.")
    assert (amended.easier, amended.rule_hash) == (False, client.show("trial").plans[0].rule_hash)
    assert client.gate("trial").open


def test_an_old_win_sent_again_does_not_displace_a_later_loss(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.run("trial", **loss(prefix="fresh"))
    client.amend(plan(mechanism="Reworded."), "Reworded.")
    assert client.run("trial", **win()).exit_status == 10


def test_results_that_confirmed_can_face_a_stricter_rule(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(bar=0.05), "Stricter.")
    assert not client.gate("trial").open
    assert client.run("trial", **win()).exit_status == 0


def test_a_guardrail_cannot_be_loosened_for_one_commit_of_a_standing_plan(client):
    def rule(limit):
        guardrail = {"metric": "cost", "compare": "challenger", "at_most": limit, "read": "observed"}
        metrics = {"score": {"value": "score"}, "cost": {"value": "cost"}}
        return plan(challenger=STANDING, metrics=metrics, guardrails={"cost": guardrail})

    client.preregister(rule(5))
    assert client.run("trial", **win(cost=1), identity={"commit": "a"}).exit_status == 0
    assert client.run("trial", **win(cost=9), identity={"commit": "b"}).exit_status == 10
    client.amend(rule(10), "Looser.")
    assert not client.run("trial", **win(cost=9), identity={"commit": "b"}).binding


def test_two_questions_asked_in_advance_share_one_run(client):
    client.preregister(plan())
    client.preregister(plan("second", LOOSE))
    assert client.run("trial", **tie()).binding
    assert client.run("second", **tie()).exit_status == 0


def test_a_standing_plan_judges_each_commit_and_counts_them(client):
    client.preregister(plan(bar=LOOSE, challenger=STANDING, baseline={"preexisting": True}))
    runs = [("a", results(0, 0)), ("b", results(0, 50)), ("c", results(0, 0))]
    verdicts = [client.run("trial", **tables, identity={"commit": commit}) for commit, tables in runs]
    assert [(v.exit_status, v.candidates_tried) for v in verdicts] == [(0, 1), (10, 2), (0, 3)]
    assert [client.gate("trial", {"commit": commit}).exit_status for commit in "abcd"] == [0, 10, 0, 11]
    assert client.run("trial", **runs[1][1], identity={"commit": "b"}).seq == verdicts[1].seq
    with pytest.raises(onrecord.Refused, match="--identity commit="):
        client.gate("trial")


def test_identity_is_the_plans_unless_it_is_left_to_the_run(client):
    client.preregister(plan(challenger={"identity": {"model": "m1", "heat": 0.2}, **STANDING}, evaluator="judge-1"))
    with pytest.raises(onrecord.Refused, match="--identity commit="):
        client.run("trial", **win())
    with pytest.raises(onrecord.Refused, match="per_run"):
        client.run("trial", **win(), identity={"commit": "a", "seed": "2"})
    assert client.run("trial", **win(), identity={"commit": "a", "model": "m2"}).outcome == "INVALID"
    assert client.run("trial", **win(), identity={"commit": "a"}, evaluator="judge-2").outcome == "INVALID"
    assert client.run("trial", **win(), identity={"commit": "a", "heat": "0.2"}, evaluator="judge-1").exit_status == 0
    assert client.gate("trial", {"commit": "a", "model": "m1"}).open
    assert not client.gate("trial", {"commit": "a", "model": "m2"}).open


def test_a_breach_stays_with_its_candidate_in_every_experiment(client):
    client.preregister(plan(**NO_LEAKS))
    assert client.run("trial", **without_first(leaking(win(leak=0)), "challenger")).outcome == "INVALID"
    assert client.run("trial", **win(leak=0)).exit_status == 10
    client.preregister(plan("second"))
    assert client.run("second", **win(prefix="fresh")).exit_status == 10
    client.amend(plan(challenger={"identity": {"fix": "1"}}, **NO_LEAKS), "The leak is fixed.")
    assert client.run("trial", **win(leak=0)).exit_status == 0


def test_results_older_than_the_plan_are_retrospective(client):
    client.preregister(plan(challenger={"preexisting": True}))
    assert client.run("trial", **win()).not_binding == "retrospective"
    client.amend(plan(), "They are new after all.")
    assert client.run("trial", **win()).not_binding == "seen"


def test_each_of_several_challengers_has_its_own_gate(client):
    fields = plan()
    fields["arms"]["third"] = {"name": "other", "identity": {"size": "large"}}
    client.preregister(fields)
    baseline = win()["baseline"]
    verdict = client.run("trial", baseline=baseline, challenger=baseline, arms={"third": win()["challenger"]})
    assert (verdict.arm, verdict.exit_status, client.gate("trial").candidate.name) == ("third", 0, "other")
    assert not client.gate("trial", arm="challenger").open


@pytest.mark.parametrize("kind", [DIAGNOSTIC, {"kind": "screening"}, {"kind": "exploratory"}], ids=lambda k: k["kind"])
def test_only_a_confirmatory_run_can_release(client, kind):
    client.preregister(plan(**kind))
    client.run("trial", **win())
    assert client.gate("trial").basis == "kind"
    with pytest.raises(onrecord.Refused, match="allows only"):
        client.override("trial", "adopt-challenger", "It looks good.")
    client.amend(plan(), "Promoted.")
    assert not client.run("trial", **win()).binding
    with pytest.raises(onrecord.Refused, match="allows only"):
        client.override("trial", "adopt-challenger", "It still looks good.")


def test_an_expensive_run_waits_for_go_or_the_owners_word(client):
    client.preregister(plan("probe", **DIAGNOSTIC))
    client.preregister(plan(requires=["probe"]))
    assert client.run("probe", **results(0, 79, prefix="pilot")).exit_status == 10
    with pytest.raises(onrecord.Refused, match="probe"):
        client.run("trial", **win())
    client.override("probe", "go", "The probe's cases were mislabelled.", ground="measurement-invalid")
    assert client.run("trial", **win()).binding


def test_compare_is_on_record_and_makes_its_results_seen(client):
    verdict = client.compare(*win().values())
    assert (verdict.outcome, verdict.not_binding, verdict.exit_status) == ("CONFIRMED", "exploratory", 11)
    client.preregister(plan())
    assert client.run("trial", **win()).not_binding == "seen"


@pytest.mark.parametrize("asked_elsewhere_first", [False, True])
def test_relabelling_the_clusters_of_the_same_results_wins_nothing(client, asked_elsewhere_first):
    client.preregister(plan(evidence={"cluster": "family"}))
    if asked_elsewhere_first:
        client.preregister(plan("other"))
        client.run("other", **win())
    assert client.run("trial", **win(family="one")).binding
    apart = {arm: [row | {"family": row["id"]} for row in rows] for arm, rows in win().items()}
    assert client.run("trial", **apart).outcome == "INVALID"
    assert not client.gate("trial").open


def test_a_primary_whose_value_is_a_fixed_label_binds_under_a_later_plan(client):
    precision = {"score": {"value": "relevant", "where": "score"}}
    for id, tables in (("first", tie()), ("second", win())):
        client.preregister(plan(id, challenger={"name": id}, metrics=precision))
        labelled = {arm: [row | {"relevant": n % 2} for n, row in enumerate(rows)] for arm, rows in tables.items()}
        assert client.run(id, **labelled).binding


@pytest.mark.parametrize(("arm", "evidence"), [("challenger", {}), ("baseline", {"count": 80})])
def test_removing_a_stray_row_is_not_shedding_a_case(client, arm, evidence):
    client.preregister(plan(evidence=evidence))
    assert client.run("trial", **win() | {arm: [*win()[arm], {"id": "warm-up", "score": 1}]}).outcome == "INVALID"
    assert client.run("trial", **win()).exit_status == 0


def test_a_guardrail_added_to_a_win_cannot_be_measured_until_it_passes(client):
    guardrail = {"metric": "slow", "compare": "challenger", "at_most": 0.5, "read": "observed"}
    fields = {"metrics": {"score": {"value": "score"}, "slow": {"value": "slow"}}, "guardrails": {"slow": guardrail}}
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(**fields), "A new guardrail.")
    assert client.run("trial", **win(slow=1)).exit_status == 10
    client.amend(plan(n_min=1, **fields), "Barely changed.")
    assert client.run("trial", **win(slow=0)).not_binding == "refuted"


def test_amending_to_another_column_does_not_bind_on_the_same_cases(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.amend(plan(metrics={"score": {"value": "second"}}), "Renamed.")
    renamed = {arm: [{"id": row["id"], "second": row["score"]} for row in rows] for arm, rows in win().items()}
    assert client.run("trial", **renamed).not_binding == "rule-eased"


def test_a_commit_that_changes_nothing_binds_after_an_amendment(client):
    client.preregister(plan(bar=LOOSE, challenger=STANDING))
    client.run("trial", **win(), identity={"commit": "a"})
    client.amend(plan(bar=-0.2, challenger=STANDING), "Stricter.")
    cached = win()["baseline"]
    assert client.run("trial", baseline=cached, challenger=cached, identity={"commit": "b"}).exit_status == 0
