import json
from datetime import timedelta

import pytest

import onrecord
from onrecord_ledger.queries import registers
from onrecord_ledger.queries.negatives import negative_results
from onrecord_workers.judge import judge
from tests.support import NO_LEAKS, ROOT, call, loss, plan, queue, results, tie, win


def online(client, control=50, treated=60):
    client.preregister(plan("online", design="randomized", challenger={"name": "treatment"}))
    arms = {
        arm: [{"id": f"{arm}-{number}", "score": int(number % 100 < percent)} for number in range(2_000)]
        for arm, percent in (("baseline", control), ("challenger", treated))
    }
    client.run("online", **arms)
    client.link("trial", "online", "new retrieval")


def test_the_online_result_decides_the_average_and_the_disagreement_is_kept(client):
    client.preregister(plan(evidence={"segment": "part"}, reweight={"rare": 0.1, "usual": 0.9}))
    rare, usual = loss(part="rare"), tie(prefix="usual", part="usual")
    offline = client.run("trial", **{arm: rare[arm] + usual[arm] for arm in rare})
    assert offline.exit_status == 10
    online(client)
    assert (client.gate("trial").basis, client.gate("trial").open) == ("online", True)
    client.explain("trial", "online", "The suite is half rare cases.", ["Sample from traffic."])
    [link] = client.links()
    assert link.disagree
    assert link.explanations[0].reweighted_gap == pytest.approx(0.1 * -24 / 80 + 0.9 * 1 / 80)
    assert client.verify().ok


def test_an_online_loss_shuts_an_offline_win(client):
    client.preregister(plan())
    client.run("trial", **win())
    online(client, treated=40)
    assert client.gate("trial").exit_status == 10


def test_an_offline_breach_blocks_both_gates(client):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **win(leak=1))
    online(client)
    assert [client.gate(id).basis for id in ("trial", "online")] == ["breach", "breach"]


def test_a_link_needs_a_randomized_side(client):
    for id in ("trial", "other"):
        client.preregister(plan(id))
    with pytest.raises(onrecord.Refused, match="randomized"):
        client.link("trial", "other", "a change")


def on_rung(rung, id="trial"):
    return plan(id, ladder={"gap": "citations", "rung": rung})


def test_rung_0_comes_first_and_then_1_to_6_in_any_order(client):
    with pytest.raises(onrecord.Refused, match=r"0 \(instrument\)"):
        client.preregister(on_rung(5))
    with pytest.raises(onrecord.Refused, match="always applies"):
        client.rung("citations", 0, "inapplicable", "We trust it.")
    client.rung("citations", 0, "exit", "The gold answers pass.")
    with pytest.raises(onrecord.Refused, match="entry evidence"):
        client.preregister(on_rung(5))
    client.rung("citations", 5, "entry", "A third of the failures are truncated.")
    client.preregister(on_rung(5))
    client.run("trial", **tie())
    with pytest.raises(onrecord.Refused, match="INCONCLUSIVE"):
        client.rung("citations", 5, "exit", "We tried.", cites=["trial"])


def test_fine_tuning_has_its_own_bar_and_only_a_verdict_exhausts_it(client):
    bar = {"data": "The examples show the skill.", "economics": "It pays back in a month."}
    client.rung("citations", 0, "exit", "The gold answers pass.")
    for rung in range(1, 7):
        with pytest.raises(onrecord.Refused, match=f"rung {rung} "):
            client.rung("citations", 7, "entry", "A gap remains.", **bar)
        client.rung("citations", rung, "inapplicable", "No failure points here.")
    with pytest.raises(onrecord.Refused, match="--data"):
        client.rung("citations", 7, "entry", "A gap remains.")
    client.rung("citations", 7, "entry", "A gap remains.", **bar)
    with pytest.raises(onrecord.Refused, match="cite"):
        client.rung("citations", 7, "exit", "It did not help.")
    client.preregister(on_rung(7))
    verdict = client.run("trial", **loss())
    client.rung("citations", 7, "exit", "It did not help.", cites=["trial"])
    client.rung("citations", 8, "entry", "Nothing cheaper is left.")
    assert client.ladder("citations")[-2].verdicts == (verdict.hash,)


def test_predictions_are_scored(client):
    for id, prediction in (("modest", [0.2, 0.4]), ("hopeful", [0.5, 0.6])):
        client.preregister(plan(id, prediction=prediction))
        client.run(id, **win(prefix=id))
    hopeful, modest = client.predictions()
    assert (modest.hit, modest.score) == (True, pytest.approx(0.2))
    assert (hopeful.hit, hopeful.score) == (False, pytest.approx(0.1 + 10 * 0.2))


def test_negative_results_are_found_by_system_and_segment(client):
    for id, tables in (("good", win), ("bad", loss)):
        client.preregister(plan(id, challenger={"identity": {"model": f"{id}-model"}}, evidence={"segment": "part"}))
        client.run(id, **tables(part="Long-tail"))
    assert [found.experiment for found in client.negatives(system="BAD-model", segment="long")] == ["bad"]
    assert client.negatives(system="good-model") == client.negatives(segment="short") == []


def test_a_link_is_no_way_round_a_second_signer(client):
    client.preregister(plan(second_signer="safety"))
    client.run("trial", **loss())
    client.amend(plan(), "No second signer.")
    with pytest.raises(onrecord.Refused, match="restricts"):
        online(client)


SETTING_ASIDE = {
    "expired": lambda client, run: client.expire("trial", "A new model."),
    "affected": lambda client, run: client.affect("trial", run, "A broken grader."),
    "erased": lambda client, run: client.erase("trial", run=run, reason="Personal data."),
    "amended": lambda client, run: client.amend(plan(bar=0.01), "A higher bar."),
    "withdrawn": lambda client, run: client.withdraw("trial", "No longer needed."),
}


@pytest.mark.parametrize("how", SETTING_ASIDE)
def test_a_void_verdict_agrees_with_nothing(client, how):
    client.preregister(plan())
    verdict = client.run("trial", **win())
    online(client)
    assert client.links()[0].disagree is False
    SETTING_ASIDE[how](client, verdict.run)
    [link] = client.links()
    assert (link.disagree, link.offline.finding.outcome) == (None, "CONFIRMED")
    assert how in link.offline.void and how in link.reason


@pytest.mark.parametrize(
    ("offline", "treated", "disagree", "words"),
    [
        (tie, 40, None, "The offline test settled nothing; the online test refuted the change."),
        (tie, 50, None, "The offline test settled nothing; the online test settled nothing."),
        (win, 50, True, "The offline test confirmed the change; the online test settled nothing."),
        (loss, 40, False, "The offline test refuted the change; the online test refuted the change."),
    ],
)
def test_a_link_says_what_each_side_found(client, offline, treated, disagree, words):
    client.preregister(plan())
    client.run("trial", **offline())
    online(client, treated=treated)
    assert [(link.disagree, link.reason) for link in client.links()] == [(disagree, words)]


def test_a_page_of_links_keeps_an_explanation_that_came_later(client):
    client.preregister(plan())
    client.run("trial", **loss())
    online(client)
    client.link("trial", "online", "the same again")
    client.explain("trial", "online", "Rare cases.", ["Sample."])
    first = registers.links(client.reader(), 1)
    second = registers.links(client.reader(), 1, first.before)
    assert [len(link.explanations) for link in (*first.items, *second.items)] == [1, 0]
    assert second.before is None


def test_the_ladder_names_the_rungs_that_the_rules_would_accept(client):
    def after(rung, finding, **more):
        client.rung("citations", rung, finding, "Some evidence.", **more)
        return client.ladder("citations")[0]

    assert after(0, "entry").next_rungs == (0,)
    assert after(0, "exit").next_rungs == (1, 2, 3, 4, 5, 6)
    assert after(5, "entry").next_step.startswith("Next is rung 5 (generation budget)")
    last = [after(rung, "inapplicable") for rung in range(1, 7)][-1]
    assert last.next_rungs == (7,) and "--data" in last.next_step
    assert after(3, "entry").next_rungs == (3,)
    assert [after(rung, "inapplicable") for rung in (3, 7, 8, 9)][-1].next_rungs == ()


def test_a_page_of_ladders_holds_all_of_each_gap(client):
    for gap, rung, finding in (("old", 0, "exit"), ("new", 0, "exit"), ("old", 1, "entry")):
        client.rung(gap, rung, finding, "Some evidence.")
    first = registers.ladder(client.reader(), limit=1)
    second = registers.ladder(client.reader(), limit=1, before=first.before)
    assert [[one.gap for one in page.items] for page in (first, second)] == [["new"], ["old", "old"]]


def test_a_rung_shows_that_the_verdict_it_cites_is_void(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.rung("citations", 0, "exit", "It did not help.", cites=["trial"])
    client.expire("trial", "A new model.")
    [cited] = client.ladder()[0].cited
    assert (cited.question.primary.metric, cited.void) == ("score", "its evidence has expired")


HOPEFUL, RIGHT = [0.5, 0.6], [0.2, 0.4]


def scored(client):
    return [(list(one.predicted), one.hit) for one in client.predictions()]


def test_neither_a_top_up_nor_a_later_amendment_scores_again(client):
    client.preregister(plan(prediction=HOPEFUL))
    client.run("trial", **tie())
    client.amend(plan(prediction=[0, 0.4]), "Now we know.")
    client.run("trial", **win(prefix="more"))
    assert scored(client) == [(HOPEFUL, False)]
    assert client.verify().ok


def test_a_prediction_that_is_added_after_a_run_is_not_scored(client):
    client.preregister(plan())
    client.run("trial", **tie())
    client.amend(plan(prediction=[0, 0.4]), "Now we know.")
    client.run("trial", **win(prefix="more"))
    assert scored(client) == []


def test_a_prediction_can_be_changed_until_the_first_run_is_sent(client):
    client.preregister(plan(prediction=RIGHT))
    client.amend(plan(prediction=HOPEFUL), "We grew bolder.")
    run = queue(client, win())
    client.amend(plan(), "We would sooner not say.")
    judge(client.sender(), run)
    assert scored(client) == [(HOPEFUL, False)]


@pytest.mark.parametrize("tables", [win, loss])
def test_a_prediction_of_what_compare_showed_is_not_scored(client, tables):
    client.compare(*tables().values())
    client.preregister(plan(prediction=[-0.4, 0.4]))
    client.run("trial", **tables())
    assert scored(client) == []


def test_a_prediction_from_before_compare_outlasts_one_from_after(client):
    client.preregister(plan(prediction=HOPEFUL))
    client.compare(*win().values())
    client.amend(plan(prediction=RIGHT), "Now we know.")
    client.run("trial", **win())
    assert scored(client) == [(HOPEFUL, False)]


def test_a_standing_plan_scores_its_prediction_once(client):
    client.preregister(plan(prediction=RIGHT, challenger={"per_run": ["commit"]}))
    for gains in (25, 26):
        client.run("trial", **results(gains, 1), identity={"commit": f"c{gains}"})
    assert [one.candidate.identity for one in client.predictions()] == [{"commit": "c25"}]


def test_a_prediction_waits_for_the_last_look(client):
    client.preregister(plan(prediction=HOPEFUL, horizon=160, looks=[0.5, 1.0]))
    assert client.run("trial", **tie()).outcome == "INCONCLUSIVE"
    assert scored(client) == []
    last = client.run("trial", **win(prefix="more"))
    assert [(one.seq, one.estimate) for one in client.predictions()] == [(last.seq, last.primary.estimate)]


def test_a_prediction_waits_for_the_last_batch(client, tmp_path):
    tables = results(80, 0, cases=400)
    (cases := tmp_path / "cases.txt").write_text("\n".join(row["id"] for row in tables["baseline"]))
    client.preregister(plan(prediction=RIGHT, n_min=100, stopping="early", evidence={"manifest": str(cases)}))
    verdicts = []
    while wanted := client.next("trial").cases:
        batch = {arm: [row for row in rows if row["id"] in wanted] for arm, rows in tables.items()}
        verdicts.append(client.run("trial", **batch))
    assert len(verdicts) > 1
    assert [one.seq for one in client.predictions()] == [verdicts[-1].seq]


def with_rival(**fields):
    made = plan(**fields)
    return made | {"arms": made["arms"] | {"third": {"name": "rival"}}}


def test_the_best_of_several_challengers_does_not_answer_for_the_prediction(client):
    client.preregister(with_rival(prediction=RIGHT))
    tables = win()
    worse = [row | {"score": int(number % 2 and row["score"])} for number, row in enumerate(tables["baseline"])]
    assert (
        client.run("trial", baseline=tables["baseline"], challenger=worse, arms={"third": tables["challenger"]}).arm
        == "third"
    )
    assert [(one.candidate.name, one.hit) for one in client.predictions()] == [("new", False)]


def test_the_tally_covers_the_ledger_and_the_command_says_that_there_is_more(client):
    for number, prediction in enumerate((RIGHT, RIGHT, HOPEFUL)):
        client.preregister(plan(f"p{number}", prediction=prediction))
        client.run(f"p{number}", **win(prefix=f"p{number}"))
    done = call("predictions", "--limit", 1)
    assert "2 of 3 held" in done.stdout
    assert f"--before {client.predictions()[0].seq}" in done.stderr
    assert not call("predictions", "--limit", 3).stderr


def test_each_challenger_answers_for_its_own_segments(client):
    def table(broken):
        parts = ["german"] * 100 + ["french"] * 100
        return [{"id": str(at), "part": part, "score": at % 2 * (part != broken)} for at, part in enumerate(parts)]

    client.preregister(with_rival(evidence={"segment": "part"}))
    client.run("trial", baseline=table(None), challenger=table("german"), arms={"third": table("french")})
    for segment, name in (("german", "new"), ("FRENCH", "rival")):
        [found] = client.negatives(segment=segment)
        assert (found.candidate.name, found.reason) == (name, f"It missed the bar; it harmed {segment.lower()}.")
    assert client.negatives(system="rival", segment="german") == []


def test_of_a_rival_under_rules_1_only_the_segments_that_the_record_shows_are_listed(client):
    client.restore(ROOT / "tests/golden/format-1-trials")
    [found] = client.negatives(segment="kids")
    assert (found.experiment, found.arm, found.segments_known) == ("rivals", "challenger", False)
    assert (
        "it harmed kids; whether it harmed any other segment is not known"
        in call("negatives", "--segment", "kids").stdout
    )
    assert "aborted" in next(one.reason for one in client.negatives() if one.experiment == "aborted")


def test_a_row_names_its_metric_and_bar_and_gives_rates_in_points(client):
    client.preregister(plan(bar=0.02, prediction=RIGHT))
    client.run("trial", **loss())
    online(client)
    for register in ("negatives", "predictions", "links"):
        shown = call(register).stdout
        assert "score, difference >= 2 points" in shown and "-30 points" in shown


@pytest.mark.parametrize("how", SETTING_ASIDE)
def test_a_negative_result_says_whether_it_stands(client, how):
    client.preregister(plan())
    verdict = client.run("trial", **tie())
    assert [(one.stands, one.standing) for one in client.negatives()] == [(True, "It stands.")]
    SETTING_ASIDE[how](client, verdict.run)
    [found] = client.negatives()
    assert how in found.standing
    assert found.stands == (how == "erased")


def test_a_later_verdict_or_an_override_takes_the_place_of_a_negative_result(client):
    client.preregister(plan())
    client.run("trial", **tie())
    last = client.run("trial", **loss(prefix="more"))
    refuted, undecided = client.negatives()
    assert refuted.stands and f"entry {last.seq} took its place" in undecided.standing
    client.override("trial", "revise", "Work on it.")
    assert client.negatives()[0].stands
    client.override("trial", "adopt-challenger", "It is cheaper.")
    assert "override" in client.negatives()[0].standing


def test_a_refutation_that_the_gate_upholds_still_stands(client):
    client.preregister(plan())
    client.run("trial", **loss())
    client.amend(plan(bar=0.01), "A higher bar.")
    assert (client.gate("trial").exit_status, client.negatives()[0].stands) == (10, True)


def test_a_breach_is_the_reason(client):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **win(leak=1))
    client.expire("trial", "A new model.")
    assert [(one.reason, one.stands) for one in client.negatives()] == [("It breached the guardrail no-leaks.", True)]


def test_a_search_reaches_past_any_number_of_newer_results(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    seqs = [client.run("trial", **results(0, 9, 10, f"c{n}"), identity={"commit": f'É"{n}>'}).seq for n in range(105)]
    assert [one.seq for one in client.negatives(system='é"0>')] == seqs[:1]
    assert client.negatives(system="\udcff") == []
    first = negative_results(client.reader(), limit=70)
    rest = negative_results(client.reader(), limit=35, before=first.before)
    assert ([one.seq for one in (*first.items, *rest.items)], rest.before) == (seqs[::-1], None)


def test_a_member_stays_listed_with_how_their_key_ended(client, member, monkeypatch):
    member("leaver", "owner")
    revoked = client.revoke("leaver", "Left the team.")
    with member("joiner") as joiner:
        joiner.join(client.invite("joiner", ["author"]))
        joiner.rotate()
    client.token("ci", ["runner"])
    assert "by founder (entry 3): Left the team." in (printed := call("members").stdout)
    assert "by joiner  " not in printed and {one.roles_from for one in client.members(ended=True)} == {"founder"}
    assert [one["name"] for one in json.loads(call("members", "--json").stdout)] == ["founder", "joiner", "ci"]
    monkeypatch.setattr("onrecord_ledger.queries.clock.now", lambda reader: revoked.time + timedelta(days=9_999))
    endings = [(one.name, one.ended and one.ended.how) for one in client.members(ended=True)]
    assert endings == [
        *(("founder", None), ("leaver", "revoked")),
        *(("joiner", "used"), ("joiner", "replaced"), ("joiner", None), ("ci", "expired")),
    ]


def test_a_breach_stands_though_its_plan_was_withdrawn(client):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **win(leak=1))
    client.withdraw("trial", "Not needed.")
    client.preregister(plan("afresh"))
    assert client.gate("afresh").basis == "breach" and client.negatives()[0].stands
