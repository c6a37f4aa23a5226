"""Bad news counts from any run, and no route sheds the results that a trial holds."""

import pytest

import onrecord
from onrecord_workers.judge import fail, judge
from tests.support import DIAGNOSTIC, loss, plan, queue, results, tie, win

SLOW = {
    "metrics": {"score": {"value": "score"}, "slow": {"value": "slow"}},
    "guardrails": {"slow": {"metric": "slow", "compare": "challenger", "at_most": 5, "read": "observed"}},
}


def slightly_worse():
    return results(10, 14, 1000)


def fresh_gains():
    return results(15, 0, 15, prefix="fresh")


def rivals(**fields):
    fields = plan(**fields)
    fields["arms"]["third"] = {"name": "other"}
    return fields


def without_last(tables):
    return tables | {"challenger": tables["challenger"][:-1]}


@pytest.fixture(autouse=True)
def verified(client):
    yield
    assert client.verify().faults == ()


@pytest.mark.parametrize("amended", [True, False])
def test_a_rerun_that_brings_a_missing_column_keeps_its_own_scores(client, amended):
    client.preregister(plan() if amended else plan(**SLOW))
    client.run("trial", **win(slow=None))
    client.amend(plan(**SLOW), "A guardrail.")
    assert client.run("trial", **results(0, 70, slow=1)).exit_status == 10


def test_a_repeat_that_aborts_by_itself_is_not_averaged_away(client):
    metrics = {"score": {"value": "score"}, "cut": {"value": "cut"}}
    client.preregister(
        plan(metrics=metrics, tolerances={"cut": {"metric": "cut", "at_most": 0.1, "consequence": "abort"}})
    )
    client.run("trial", **tie(cut=0))
    client.run("trial", **results(40, 0, cut=0.18))
    assert client.gate("trial").exit_status == 10


@pytest.mark.parametrize("bad_first", [True, False])
def test_a_refuting_repeat_counts_though_it_comes_in_pieces(client, bad_first):
    client.preregister(plan())
    bad, good = results(0, 12), results(70, 0)
    first, second = (bad, good) if bad_first else (good, bad)
    client.run("trial", **without_last(first))
    client.run("trial", **without_last(second))
    assert client.run("trial", challenger=second["challenger"][-1:]).exit_status == 10


def test_a_file_sent_again_to_complete_a_repeat_costs_a_try(client):
    client.preregister(plan())
    client.run("trial", **tie())
    client.run("trial", **tie(prefix="more", cases=60))
    client.run("trial", **results(5, 3, 60, "more"))
    assert client.run("trial", **tie()).try_number == 3


def test_only_the_owner_can_cancel_the_cases_that_an_incomplete_run_owes(client, member):
    author = member("ci", "author")
    for id, who, status in (("a", author, 11), ("b", client, 0)):
        author.preregister(plan(id, owner="founder"))
        who.affect(id, client.run(id, **without_last(win(prefix=id))).run, "The baseline held a case too many.")
        assert client.run(id, **win(prefix=id, cases=79)).exit_status == status


def test_a_fault_in_one_rivals_rows_hides_no_collapse_of_another(client):
    client.preregister(rivals())
    client.run("trial", **win(), arms={"third": win()["challenger"]})
    assert client.run("trial", **loss(), arms={"third": win()["challenger"][1:]}).outcome == "REFUTED"
    assert [client.gate("trial", arm=arm).exit_status for arm in ("challenger", "third")] == [10, 0]


def test_a_further_run_does_not_shed_a_segment_owners_signature(client):
    client.preregister(plan(evidence={"segment": "part"}, segment_owners={"young": "safety"}))
    client.run("trial", **loss(part="young"))
    client.run("trial", **win(part="young"))
    client.override("trial", "adopt-challenger", "The rerun was fine.")
    assert not client.gate("trial").open


def test_only_the_owners_easing_suspends_a_refutation(client, member):
    author = member("ci", "author")
    author.preregister(plan(owner="founder"))
    client.run("trial", **loss())
    client.amend(plan(owner="founder", alpha=0.06), "Another level.")
    author.amend(plan(owner="founder", metrics={"score": {"value": "score + 0"}}), "Tidied.")
    client.amend(plan(owner="founder", metrics={"score": {"value": "score + 0"}}, mechanism="Reworded."), "Reworded.")
    assert client.run("trial", **fresh_gains()).exit_status == 10


def test_a_pass_excuses_no_easing_of_a_rule_that_it_has_yet_to_meet(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(**SLOW), "A guardrail.")
    assert client.run("trial", **without_last(win(slow=9))).outcome == "INVALID"
    client.amend(plan(**SLOW | {"guardrails": {"slow": SLOW["guardrails"]["slow"] | {"at_most": 10}}}), "Looser.")
    assert client.run("trial", **win(slow=9)).exit_status == 11


def test_a_pool_returns_with_its_baseline_and_its_debts_follow_any(client):
    def run(tables, main):
        return client.run("trial", **tables, arm_identity={"baseline": {"commit": main}})

    client.preregister(plan(baseline={"per_run": ["commit"]}))
    run(slightly_worse(), "m1")
    assert run(without_last(tie(prefix="other")), "m2").outcome == "INVALID"
    assert run({arm: rows[:-1] for arm, rows in tie(prefix="other").items()}, "m3").outcome == "INVALID"
    assert run(tie(prefix="other"), "m3").primary.n == 80
    assert run(fresh_gains(), "m1").primary.n == 1015


@pytest.mark.parametrize("run_between", [True, False])
def test_a_pool_returns_with_its_rule(client, run_between):
    client.preregister(plan())
    client.run("trial", **slightly_worse())
    client.amend(plan(bar=-0.001), "Easier.")
    if run_between:
        client.run("trial", **tie(prefix="between"))
    client.amend(plan(), "As it was.")
    assert client.run("trial", **fresh_gains()).primary.n == 1015 + 80 * run_between


def test_a_pass_that_overtook_a_failed_run_is_judged_with_it(client):
    client.preregister(plan())
    fail(client.sender(), failed := queue(client, slightly_worse()), "Out of time.")
    judge(client.sender(), queue(client, fresh_gains()))
    assert client.retry("trial", failed).primary.n == 1015
    assert not client.gate("trial").open


def test_a_watch_is_taken_though_the_required_diagnostic_has_lapsed(client):
    client.preregister(plan("probe", **DIAGNOSTIC))
    client.preregister(plan(requires=["probe"]))
    client.run("probe", **win(prefix="pilot"))
    client.run("trial", **win())
    client.expire("probe", "Out of date.")
    assert client.run("trial", **loss()).exit_status == 10


def test_a_new_name_does_not_revive_a_pass_that_a_watch_refuted(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.run("trial", **loss())
    client.amend(plan(challenger={"name": "newer"}), "Renamed.")
    assert client.run("trial", **win()).not_binding == "seen"


def test_the_same_refuting_file_does_not_undo_an_override(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.override("trial", "adopt-challenger", "The loss is accepted.")
    client.amend(plan(mechanism="Reworded."), "Reworded.")
    client.run("trial", **loss())
    assert client.gate("trial").open


def test_a_count_that_is_set_later_keeps_the_pool_and_sheds_no_debt(client):
    for id, first, count, outcome in (("a", tie(prefix="a"), 160, "CONFIRMED"), ("b", None, 75, "INVALID")):
        client.preregister(plan(id))
        spoilt = win(prefix=id) | {"challenger": win(prefix=id)["challenger"] * 2}
        client.run(id, **(first or spoilt))
        client.amend(plan(id, evidence={"count": count}), "A fixed size.")
        verdict = client.run(id, **(win(prefix="more") if first else win(prefix=id, cases=75)))
        assert (verdict.outcome, verdict.binding) == (outcome, bool(first))


def test_an_online_win_does_not_outweigh_a_later_breach_offline(client):
    client.preregister(plan(**SLOW))
    client.preregister(plan("online", design="randomized"))
    client.run("trial", **loss(slow=1))
    client.run("trial", **tie(slow=100))
    units = results(60, 0, 400, "unit")
    client.run("online", **units | {"challenger": [row | {"id": f"t{row['id']}"} for row in units["challenger"]]})
    client.link("trial", "online", "The same model.")
    assert client.gate("online").open and not client.gate("trial").open


def test_a_veto_is_refused_in_words_that_name_the_waiting_run(client):
    client.preregister(plan())
    client.run("trial", **win())
    run = queue(client, tie())
    with pytest.raises(onrecord.Refused, match=f"run {run} awaits"):
        client.override("trial", "revise", "Not yet.")


@pytest.mark.parametrize(("failed", "retried", "status"), [(1, 1000, 10), (1000, 1, 10), (9, 2, 0)])
def test_both_attempts_at_an_owed_case_face_the_guardrails(client, failed, retried, status):
    client.preregister(plan(**SLOW))
    tables = win(slow=1)
    owed = [row | {"slow": retried} for row in tables["challenger"][:5]]
    tables["challenger"][:5] = [row | {"score": None, "slow": failed} for row in owed]
    client.run("trial", **tables)
    assert client.run("trial", challenger=owed).exit_status == status


def test_a_rerun_that_brings_a_missing_column_in_halves_keeps_its_own_scores(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(**SLOW), "A guardrail.")
    rerun = results(0, 40, slow=1)
    halves = ({arm: rows[start : start + 40] for arm, rows in rerun.items()} for start in (0, 40))
    assert [client.run("trial", **half).exit_status for half in halves] == [12, 10]


def test_a_top_up_of_hard_cases_is_judged_only_in_the_pool(client):
    client.preregister(plan(**SLOW))
    client.run("trial", **tie(cases=400, slow=1))
    assert client.run("trial", **results(50, 0, prefix="hard", slow=9)).exit_status == 0


def test_an_overtaken_run_that_is_spoilt_leaves_its_cases_owed(client):
    client.preregister(plan())
    spoilt = slightly_worse() | {"challenger": slightly_worse()["challenger"] * 2}
    fail(client.sender(), failed := queue(client, spoilt), "Out of time.")
    judge(client.sender(), queue(client, fresh_gains()))
    client.retry("trial", failed)
    assert not client.gate("trial").open
    client.affect("trial", failed, "The wrong file.")
    assert client.run("trial", **fresh_gains()).exit_status == 0


def test_an_overtaken_run_can_be_completed(client):
    client.preregister(plan())
    tables = win()
    tables["challenger"][0]["score"] = None
    fail(client.sender(), failed := queue(client, tables), "Out of time.")
    judge(client.sender(), queue(client, results(26, 2)))
    assert client.retry("trial", failed).outcome == "INVALID"
    assert client.run("trial", challenger=win()["challenger"][:1]).exit_status == 0


@pytest.mark.parametrize("baseline", ["m1", "m2"])
def test_a_collapse_with_one_timeout_counts_once_it_is_run_again(client, baseline):
    client.preregister(plan(baseline={"per_run": ["commit"]}))
    client.run("trial", **without_last(results(0, 12)), arm_identity={"baseline": {"commit": "m1"}})
    rerun = {arm: results(0, 0)[arm] + rows for arm, rows in results(60, 0, 60, "more").items()}
    verdict = client.run("trial", **rerun, arm_identity={"baseline": {"commit": baseline}})
    assert (verdict.exit_status, verdict.primary.n) == (10, 79)


def test_a_rule_that_is_restored_judges_its_earlier_cases_again(client):
    client.preregister(plan())
    client.run("trial", **without_last(win()))
    client.amend(plan(bar=-0.1), "Easier.")
    client.amend(plan(), "As it was.")
    assert client.run("trial", **win()).exit_status == 0


def test_an_owed_row_both_fills_an_old_blank_and_completes_its_repeat(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(**SLOW), "A guardrail.")
    rerun = results(25, 3, slow=1)
    assert client.run("trial", **without_last(rerun)).exit_status == 12
    assert client.run("trial", challenger=rerun["challenger"][-1:]).exit_status == 0


def test_a_rivals_owed_rows_bring_the_others_their_verdict(client):
    client.preregister(rivals())
    third = win()["baseline"]
    client.run("trial", **win(), arms={"third": third[:-1]})
    verdict = client.run("trial", arms={"third": third[-1:]})
    assert (verdict.arm, verdict.exit_status, verdict.try_number) == ("challenger", 0, 1)


def test_an_undecided_rival_that_must_wait_turns_no_watch_away(client):
    client.preregister(plan("probe", **DIAGNOSTIC))
    client.preregister(rivals(requires=["probe"]))
    client.run("probe", **win(prefix="pilot"))
    client.run("trial", **win(), arms={"third": win()["baseline"]})
    client.expire("probe", "Out of date.")
    assert client.run("trial", **loss(), arms={"third": results(0, 0)["challenger"]}).exit_status == 10
    assert client.gate("trial", arm="third").exit_status == 11


def test_the_owner_can_cancel_what_was_owed_against_an_earlier_baseline(client):
    def run(tables, main):
        return client.run("trial", **tables, arm_identity={"baseline": {"commit": main}})

    client.preregister(plan(baseline={"per_run": ["commit"]}))
    first = run(without_last(win()), "m1")
    assert run(win(cases=78), "m2").outcome == "INVALID"
    client.affect("trial", first.run, "Two cases were retired.")
    assert run(win(cases=78), "m2").exit_status == 0
