"""What a further run does to a trial in each of its states, and what an amendment does."""

import pytest

import onrecord
from onrecord_workers.judge import judge
from tests.support import loss, plan, queue, results, tie, win

LOOKS = {"horizon": 200, "looks": [0.5, 1.0]}


def first(count, tables):
    return {arm: rows[:count] for arm, rows in tables.items()}


def late_gains():
    """Two gains in the first hundred cases, and 38 in the second."""
    tables = results(0, 0, 200)
    for row in [*tables["baseline"][:2], *tables["baseline"][-38:]]:
        row["score"] = 0
    return tables


def test_a_pass_is_watched_and_only_a_refutation_shuts_its_gate(client):
    client.preregister(plan())
    client.run("trial", **win())
    spoilt = win() | {"challenger": win()["challenger"] * 2}
    for tables, status, gate in ((tie(), 0, 0), (spoilt, 12, 0), (loss(), 10, 10), (results(30, 0), 10, 10)):
        assert (client.run("trial", **tables).exit_status, client.gate("trial").exit_status) == (status, gate)
    assert client.verify().ok


def test_a_watch_is_judged_alone_and_is_no_try(client):
    client.preregister(plan())
    client.run("trial", **win())
    watch = client.run("trial", **tie())
    assert (watch.watch, watch.runs, watch.try_number, watch.alpha) == (True, (watch.run,), None, 0.05)


@pytest.mark.parametrize("lift", ["affect", "expire"])
def test_only_the_owner_lifts_a_refutation(client, member, lift):
    author = member("ci", "author", "runner", "worker")
    author.preregister(plan(owner="founder"))
    run = author.run("trial", **loss()).run
    for number, (who, status) in enumerate([(author, 10), (client, 0)]):
        who.affect("trial", run, "A mistake.") if lift == "affect" else who.expire("trial", "A new index.")
        assert author.run("trial", **win(prefix=f"fresh-{number}")).exit_status == status


@pytest.mark.parametrize(
    "amended",
    [{"n_min": 2}, {"alpha": 0.1}, {"bar": -0.01}, {"baseline": {"name": "older"}}, {"evidence": {"suite": "v2"}}],
    ids=str,
)
def test_a_refutation_outlasts_an_amendment_that_would_not_have_averted_it(client, amended):
    client.preregister(plan())
    client.run("trial", **loss())
    client.amend(plan(**amended), "A change.")
    assert client.run("trial", **win(prefix="fresh")).exit_status == 10


def test_a_bar_that_the_refuted_result_would_meet_can_be_tried_on_fresh_cases(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.amend(plan(bar=-0.6), "A loss is worth the saving.")
    assert client.run("trial", **loss()).exit_status == 11
    assert client.run("trial", **loss(prefix="fresh")).exit_status == 0


def test_an_invalid_run_bars_its_cases_from_an_easier_rule(client):
    client.preregister(plan())
    assert client.run("trial", **tie() | {"challenger": tie()["challenger"] * 2}).outcome == "INVALID"
    client.amend(plan(bar=-0.3), "Too strict.")
    assert client.run("trial", **results(5, 3)).not_binding == "rule-eased"


def test_a_stricter_rule_keeps_the_pool_and_its_try(client):
    client.preregister(plan())
    runs = [client.run("trial", **tie(prefix=prefix)).run for prefix in "ab"]
    client.amend(plan(bar=0.01), "Stricter.")
    again = client.run("trial", **tie(prefix="b"))
    assert (again.binding, again.runs[:2], again.try_number, again.primary.n) == (True, tuple(runs), 2, 160)


def test_a_longer_case_list_keeps_the_rule_and_a_changed_one_does_not(client, tmp_path):
    def listing(ids):
        (tmp_path / "cases.txt").write_text("\n".join(ids))
        return plan(evidence={"manifest": str(tmp_path / "cases.txt")})

    ids = [row["id"] for row in win()["baseline"]]
    client.preregister(listing(ids))
    client.run("trial", **win())
    assert client.amend(listing([*ids, "extra"]), "One more.").effect == "kept"
    assert client.gate("trial").open
    assert client.amend(listing([*ids[1:], "extra", "another"]), "One swapped.").effect == "easier"
    assert not client.gate("trial").open and client.verify().ok


def test_planned_looks_are_one_try_and_a_peek_between_them_decides_nothing(client):
    client.preregister(plan(**LOOKS))
    tables = late_gains()
    one = client.run("trial", baseline=tables["baseline"], challenger=tables["challenger"][:100])
    assert (one.look, one.outcome, one.binding) == (1, "INCONCLUSIVE", True)
    peek = client.run("trial", **first(190, tables))
    assert (peek.outcome, peek.not_binding, peek.exit_status) == ("CONFIRMED", "between-looks", 11)
    two = client.run("trial", **tables)
    assert (two.look, two.try_number, two.exit_status, two.primary.n) == (2, 1, 0, 200)


def test_an_abort_at_one_look_is_not_undone_by_the_next(client):
    metrics = {"score": {"value": "score"}, "cut": {"value": "cut"}}
    tolerance = {"metric": "cut", "at_most": 0.1, "consequence": "abort"}
    client.preregister(plan(metrics=metrics, tolerances={"cut": tolerance}, **LOOKS))
    tables = {arm: [row | {"cut": int(n < 15)} for n, row in enumerate(rows)] for arm, rows in late_gains().items()}
    assert client.run("trial", **first(100, tables)).aborted
    assert (client.run("trial", **tables).exit_status, client.gate("trial").exit_status) == (10, 10)


def test_a_rival_that_falls_can_be_left_out_and_the_others_keep_their_looks(client):
    fields, tables = plan(**LOOKS), late_gains()
    fields["arms"]["third"] = {"name": "other"}
    client.preregister(fields)
    client.run("trial", **first(100, tables), arms={"third": results(0, 100, 100)["challenger"]})
    verdict = client.run("trial", **tables)
    assert (verdict.look, verdict.try_number, verdict.exit_status) == (2, 1, 0)
    assert [client.gate("trial", arm=arm).exit_status for arm in ("challenger", "third")] == [0, 10]
    assert client.verify().ok


@pytest.mark.parametrize("spelling", ["ABCDEF1" + "0" * 33, " abcdef1" + "0" * 33 + "\n", "abcdef1", "ABCDEF10"])
def test_every_spelling_of_a_commit_is_one_candidate(client, spelling):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    client.run("trial", **loss(), identity={"commit": "abcdef1" + "0" * 33})
    assert client.run("trial", **win(), identity={"commit": spelling}).exit_status == 10


def test_an_empty_or_ambiguous_identity_is_refused(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    for digit in "01":
        client.run("trial", **results(25 + int(digit), 1), identity={"commit": "abcdef1" + digit * 33})
    for value, cause in ((" ", "empty"), ("abcdef1", "could be any of")):
        with pytest.raises(onrecord.Refused, match=cause):
            client.gate("trial", {"commit": value})
        with pytest.raises(onrecord.Refused, match=cause):
            client.run("trial", **win(), identity={"commit": value})


def test_a_run_that_waits_through_an_amendment_opens_no_gate_under_the_new_rule(client):
    client.preregister(plan())
    run = queue(client, win())
    client.amend(plan(bar=0.5), "Stricter.")
    judge(client.sender(), run)
    assert not client.gate("trial").open and client.verify().ok


def test_randomized_tests_are_the_same_by_their_units_and_not_by_their_names(client):
    for id, units, names, reason in (("a", "x", "new", None), ("b", "y", "new", None), ("c", "x", "z", "look-spent")):
        client.preregister(plan(id, design="randomized", challenger={"name": names}))
        tables = results(20 + ord(id) - ord("a"), 1, 400, prefix=units)
        tables["challenger"] = [row | {"id": f"treated-{row['id']}"} for row in tables["challenger"]]
        assert client.run(id, **tables).not_binding == reason


def test_a_pass_can_be_judged_again_once_the_owner_sets_aside_the_watch_that_refuted_it(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.affect("trial", client.run("trial", **loss()).run, "The provider was down.")
    assert client.gate("trial").exit_status == 11
    assert client.run("trial", **win()).exit_status == 0


def test_earlier_results_sent_again_exit_as_their_refuted_trial_does(client):
    client.preregister(plan())
    client.run("trial", **tie())
    client.run("trial", **loss())
    assert client.run("trial", **tie()).exit_status == 10


def test_cases_that_crashed_cannot_pass_for_a_planned_look(client):
    client.preregister(plan(**LOOKS))
    tables = late_gains()
    assert client.run("trial", baseline=tables["baseline"], challenger=tables["challenger"][:150]).exit_status == 12
    assert client.run("trial", **first(150, tables)).exit_status == 12


def test_each_refutation_must_be_lifted_by_itself(client):
    client.preregister(plan())
    for run, status in zip([client.run("trial", **loss(prefix=name)).run for name in "ab"], (10, 11), strict=True):
        client.affect("trial", run, "A mistake.")
        assert client.gate("trial").exit_status == status


def test_a_refutation_returns_with_the_rule_that_gave_it(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.amend(plan(bar=-0.9), "Anything will do.")
    client.run("trial", **tie(prefix="between"))
    client.amend(plan(), "As it was.")
    assert client.run("trial", **win(prefix="fresh")).exit_status == 10


def test_an_incomplete_collapse_takes_the_place_of_an_override(client):
    client.preregister(plan())
    client.run("trial", **tie(cases=160))
    client.override("trial", "adopt-challenger", "Close enough.")
    assert client.run("trial", **results(0, 70)).outcome == "INVALID"
    assert not client.gate("trial").open


def test_results_that_expired_while_they_waited_cannot_be_sent_again(client):
    client.preregister(plan())
    run = queue(client, win())
    client.expire("trial", "The model changed.")
    judge(client.sender(), run)
    assert client.run("trial", **win()).not_binding == "sent-again"


@pytest.mark.parametrize("eased", [{"bar": -0.01}, {"evidence": {"suite": "v2"}}], ids=str)
def test_a_pass_from_before_an_easier_rule_expires_too(client, eased):
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(**eased), "A change.")
    client.run("trial", **tie(prefix="other"))
    client.expire("trial", "The model changed.")
    assert client.run("trial", **win()).not_binding == "sent-again"
    assert client.run("trial", **results(30, 0)).exit_status == 0


def test_a_pooled_pass_sheds_no_run_under_a_rule_that_is_easier_in_part(client):
    client.preregister(plan())
    client.run("trial", **tie())
    assert client.run("trial", **win(prefix="lucky")).exit_status == 0
    client.amend(plan(bar=0.15, alpha=0.051), "A higher bar.")
    again = client.run("trial", **win(prefix="lucky"))
    assert (again.outcome, again.binding, again.primary.n) == ("INCONCLUSIVE", True, 160)


def test_asking_for_more_evidence_does_not_revive_the_pass_that_a_watch_refuted(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.run("trial", **loss())
    client.override("trial", "acquire-evidence", "It may be noise.")
    assert client.run("trial", **results(0, 0, 1, prefix="one")).exit_status == 11


def test_a_refuted_trial_that_the_owner_adopted_passes_ci_until_new_bad_news(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.override("trial", "adopt-challenger", "The loss is accepted.")
    assert [client.run("trial", **tables).exit_status for tables in (tie(), results(0, 40))] == [0, 10]


def test_a_watch_that_expired_cannot_be_sent_again_after_an_amendment(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.run("trial", **results(30, 2))
    client.amend(plan(bar=0.01), "Stricter.")
    client.run("trial", **win())
    client.expire("trial", "The model changed.")
    assert client.run("trial", **results(30, 2)).not_binding == "sent-again"


def test_a_refutation_that_the_owner_reopened_shuts_no_gate(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.override("trial", "rerun", "The provider was down.")
    assert client.run("trial", **first(40, win())).outcome == "INVALID"
    assert client.gate("trial").exit_status == 11


def test_a_cached_baseline_is_cut_to_a_challenger_that_overshoots_its_look(client):
    client.preregister(plan(**LOOKS))
    tables = late_gains()
    verdict = client.run("trial", baseline=tables["baseline"], challenger=tables["challenger"][:104])
    assert (verdict.look, verdict.binding, verdict.primary.n) == (1, True, 104)
