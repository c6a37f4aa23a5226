"""What each try costs, and what restores the budget."""

from itertools import permutations

import pytest

import onrecord
from onrecord_workers.judge import judge
from tests.support import loss, plan, queue, results, win

STANDING = plan(challenger={"per_run": ["commit"]})


@pytest.fixture
def commit(client):
    """Runs a new commit. Unless told otherwise, it ties with the baseline, by results of its own."""
    client.preregister(STANDING)

    def run(name, tables=None, **options):
        return client.run("trial", **(tables or results(4, 4, prefix=name)), identity={"commit": name}, **options)

    return run


def test_each_failed_try_lowers_the_level_and_an_adoption_restores_it(commit):
    verdicts = [commit("a"), commit("b"), commit("c", win()), commit("d")]
    assert [verdict.try_number for verdict in verdicts] == [1, 2, 3, 1]
    assert [verdict.alpha for verdict in verdicts] == pytest.approx([0.05, 0.05 / 4, 0.05 / 9, 0.05])


def test_a_refuted_or_invalid_candidate_leaves_the_level_alone(commit):
    commit("a", loss())
    assert commit("b", win() | {"baseline": win()["baseline"] * 2}).outcome == "INVALID"
    assert commit("c").alpha == 0.05


def test_the_budget_outlasts_an_override_an_amendment_and_a_new_name(client, commit):
    commit("a")
    client.override("trial", "adopt-challenger", "Needed today.", identity={"commit": "a"})
    client.amend(plan(bar=-0.01, challenger={"name": "renamed", "per_run": ["commit"]}), "A new name.")
    assert commit("b").try_number == 2


def test_each_line_pays_for_itself_but_gives_a_candidate_no_fresh_start(commit):
    commit("a", line="pr-1")
    assert commit("b", win(), line="pr-2").try_number == 1
    assert commit("c", line="pr-1").try_number == 2
    assert commit("a", results(4, 4, prefix="more"), line="pr-3").try_number == 2


def test_only_a_standing_plan_has_lines(client):
    client.preregister(plan())
    with pytest.raises(onrecord.Refused, match="standing"):
        client.run("trial", **win(), line="pr-1")


def test_the_owner_alone_resets_it_and_must_say_why(client, commit, member):
    commit("a")
    with pytest.raises(onrecord.NotAuthorized):
        member("other", "owner", "admin").reset_budget("trial", "Mine.")
    with pytest.raises(onrecord.Refused, match="reason"):
        client.reset_budget("trial", " ")
    with pytest.raises(onrecord.NotFound, match="line"):
        client.reset_budget("trial", "A new approach.", line="mistyped")
    client.reset_budget("trial", "A new approach.")
    assert commit("b").try_number == 1 and client.verify().ok


def test_runs_sent_at_once_pay_as_if_each_had_failed(client, commit):
    runs = [queue(client, win(prefix=name), commit=name) for name in "abc"]
    for run in reversed(runs):
        judge(client.sender(), run)
    assert [client.verdict("trial", run).try_number for run in runs] == [1, 2, 3]


def level_after(client, sent, order):
    client.preregister(STANDING)
    runs = [queue(client, tables, commit=f"c{number}") for number, tables in enumerate(sent)]
    for place in order:
        judge(client.sender(), runs[place])
    return client.run("trial", **results(4, 4, prefix="next"), identity={"commit": "next"}).alpha


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_an_adoption_does_not_pay_for_later_runs_that_were_judged_before_it(client, order):
    sent = [win(), results(4, 4, prefix="b"), results(4, 4, prefix="c")]
    assert level_after(client, sent, order) == pytest.approx(0.05 / 9)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 2, 0), (1, 2, 3, 0), (1, 3, 0, 2)])
def test_the_later_of_two_adoptions_ends_the_streak_whichever_is_judged_last(client, order):
    sent = [win(), results(4, 4, prefix="b"), win(prefix="c"), results(4, 4, prefix="d")]
    assert level_after(client, sent, order) == pytest.approx(0.05 / 4)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_an_adoption_at_a_later_look_does_not_pay_for_a_later_run(client, order):
    client.preregister(STANDING | {"looks": [0.5, 1], "horizon": 80})
    tables = results(40, 0)
    first_look = {arm: rows[38:78] for arm, rows in tables.items()}
    assert client.run("trial", **first_look, identity={"commit": "a"}).outcome == "INCONCLUSIVE"
    runs = [queue(client, tables, commit="a"), queue(client, results(4, 4, prefix="b"), commit="b")]
    for place in order:
        judge(client.sender(), runs[place])
    assert client.gate("trial", {"commit": "a"}).open
    assert client.run("trial", **results(4, 4, prefix="c"), identity={"commit": "c"}).try_number == 2


def test_a_commit_with_anothers_results_gets_its_outcome_for_nothing(commit):
    first = commit("a", results(4, 4))
    commit("b")
    twin = commit("c", results(4, 4))
    assert (twin.same_results_as, twin.alpha, twin.outcome) == (first.run, first.alpha, first.outcome)
    assert commit("d").try_number == 3


def test_an_old_win_sent_as_a_new_commit_does_not_restore_the_budget(commit):
    commit("a", win())
    commit("b")
    assert commit("c", win()).exit_status == 0
    assert commit("d").try_number == 2


def test_a_candidate_that_passes_after_each_expiry_always_has_the_whole_level(client):
    client.preregister(plan())
    for gains in (25, 26, 27):
        assert client.run("trial", **results(gains, 1)).alpha == 0.05
        client.expire("trial", "A new snapshot.")
