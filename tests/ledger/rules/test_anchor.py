"""Nothing passes without the present baseline and a sound anchor, on synthetic results."""

import pytest

from onrecord import Refused
from onrecord.render.context import VerdictContext
from onrecord_workers.judge import judge
from tests.ledger.rules.test_promotions import SIZE, Team, listing, rows, standing
from tests.services.inputs import lm_eval_runs
from tests.support import call, queue, write_plan


@pytest.fixture
def team(client):
    yield Team(client)
    assert client.verify().faults == ()


def declined(team, **fields):
    """From 1 to 0.985 and 0.97. Returns the first run."""
    team.client.preregister(standing(**fields))
    first = team.adopt("a", rows(15), rows())
    team.adopt("b", rows(30))
    return first.run


def notes(team):
    return " ".join(team.client.show("trial").baseline_notes)


def test_what_the_owner_gives_up_gives_way_to_the_oldest_results_left(team):
    how = "affect", "trial"
    first, size = declined(team), SIZE + 10
    second = team.client.show("trial").promotions[1].runs[0]
    team.adopt("c", rows(40, size=size)[10:] + rows(0, size=10), rows(0, SIZE, 10))
    assert f"take their place: run {second}" in call(*how, str(first), "--reason", "One wrong row.").stderr
    for commit, failures in (("d", 45), ("e", 55)):
        assert team.adopt(commit, rows(failures, size=size)).anchor["primary"].baseline == pytest.approx(980 / size)
    assert team.run("f", rows(75, size=size)).exit_status == 11
    call(*how, str(second), "--reason", "Another.")
    assert team.run("g", rows(56, size=size)).anchor["primary"].baseline == pytest.approx(980 / size)


@pytest.mark.parametrize("way_on", ["move", "expire"])
@pytest.mark.parametrize("how", ["erase", "own-erase", "amend"])
def test_nothing_passes_while_the_anchor_is_lost(team, member, how, way_on):
    first = declined(team, evaluator="v1")
    other = member("other", "admin", "author", "owner")
    if how != "amend":
        waiting = queue(team.client, {"challenger": rows(31)}, commit="early")
        (other if how == "erase" else team.client).erase("trial", "Personal data.", run=first)
        judge(team.client.sender(), waiting)
        assert team.gate("early") == 11
    else:
        other.amend(standing(evaluator="v2"), "A new judge.")
    held = team.run("c", rows(32), rows(30))
    assert (held.exit_status, team.gate("c")) == (11, 11) and "erased or amended away" in held.reason
    assert all("--anchor" in text and "onrecord expire" in text for text in (held.next_step, notes(team)))
    team.override("c", "adopt-challenger")
    team.promote("c")
    assert team.run("d", rows(33)).exit_status == 11
    if way_on == "move":
        team.promote("c", anchor=True, reason="This is where we stand.")
        assert team.run("d", rows(33)).exit_status == 0
    else:
        team.client.expire("trial", "Start afresh.")
        assert team.run("d", rows(34), rows(35)).exit_status == 0


def test_an_erasure_says_what_it_ended_and_the_owner_may_erase_everything(team):
    first = declined(team)
    assert "--identity commit=b --anchor" in call("erase", "trial", "--run", str(first), "--reason", "Why.").stderr
    team.client.erase("trial", "Why.", run=team.client.show("trial").promotions[1].runs[0])
    assert "given up the anchor" in notes(team) and team.run("c", rows(90), rows(91)).exit_status == 0


def test_naming_the_evaluator_keeps_the_anchor_and_changing_it_says_that_it_ends(team, tmp_path):
    def amend(evaluator):
        return call("amend", write_plan(tmp_path / "plan.json", standing(evaluator=evaluator)), "--reason", "Why.")

    declined(team)
    assert "needs --baseline" in amend("v1").stderr
    assert team.run("c", rows(75), rows(70)).exit_status == 10
    assert "given up the anchor" in amend("v2").stderr
    assert team.run("d", rows(76), rows(71)).exit_status == 0


@pytest.mark.parametrize("commit", "ab")
def test_a_promoted_candidate_whose_verdict_lapsed_meets_the_anchor(team, member, commit):
    declined(team, expires_on=["model"])
    member("ci", "runner").expire("trial", "A new model.", trigger="model")
    assert team.run(commit, rows(150), rows(151)).exit_status == 10


@pytest.mark.parametrize("disposition", ["rerun", "acquire-evidence"])
def test_an_override_that_asks_for_more_keeps_no_old_baseline(team, disposition):
    team.begin(rows(250), rows(251))
    assert team.run("old", rows(300)).exit_status == 11
    team.override("old", disposition)
    team.adopt("b", rows(1))
    assert team.run("old", rows(240)).exit_status == 10


def test_the_results_that_passed_against_the_present_baseline_are_promoted(team):
    team.begin(rows(250), rows(200), bar=0.0)
    assert [team.run(commit, rows(n)).exit_status for commit, n in (("b", 50), ("c", 170), ("d", 171))] == [0] * 3
    team.promote("b")
    assert [team.run("d", rows(n)).outcome for n in (49, 20)] == ["INCONCLUSIVE", "CONFIRMED"]
    with pytest.raises(Refused, match="only its first run"):
        team.promote("d")
    team.run("c", rows(25))
    team.promote("c")
    assert team.run("e", rows(150)).primary.baseline == 0.975


def test_a_rollback_is_not_undone_by_a_rerun(team):
    declined(team)
    team.promote("a", anchor=True, reason="Roll back.")
    with pytest.raises(Refused, match="no newer"):
        team.promote("b")


def test_early_stopping_anchors_every_case_at_one_baseline(team, tmp_path):
    def batches(commit, failures, before):
        def evaluate(arm, cases):
            return [
                {"id": case, "score": int(int(case[1:]) >= (before, failures)[arm != "baseline"])} for case in cases
            ]

        verdicts = []
        ruling = team.client.run_batches("trial", evaluate, identity={"commit": commit}, on_verdict=verdicts.append)
        assert ruling.open and verdicts[-1].primary.n < 2 * SIZE
        return verdicts[-1]

    whole = rows(size=2 * SIZE)
    team.client.preregister(standing(evidence=listing(tmp_path, whole), stopping="early", bar=-0.2))
    batches("a", 100, 0)
    with pytest.raises(Refused, match="whole suite"):
        team.promote("a")
    team.run("a", rows(100, size=2 * SIZE), whole)
    team.promote("a")
    assert batches("b", 101, 100).anchor["primary"].baseline == 1
    team.promote("b", anchor=True, reason="From here.")
    batches("c", 150, 101)
    team.promote("c")
    verdict = team.run("d", rows(151, size=2 * SIZE), rows(150, size=2 * SIZE))
    assert verdict.anchor["primary"].baseline == pytest.approx(1 - 101 / (2 * SIZE))


def test_promoting_an_overridden_loss_names_the_anchor(team):
    team.begin()
    team.run("b", rows(200))
    team.override("b", "adopt-challenger")
    told = call("promote", "trial", "--identity", "commit=b").stderr
    assert "onrecord promote trial --identity commit=b --anchor" in told


def test_a_known_candidate_is_refused_too_once_the_baseline_has_ended(team):
    team.begin()
    run = team.adopt("b", rows(20)).run
    assert (team.run("c", rows(48)).exit_status, team.run("bad", rows(200)).exit_status) == (11, 10)
    team.client.affect("trial", run, "Wrong labels.")
    with pytest.raises(Refused, match="add --baseline"):
        team.run("c", rows(21))
    assert (team.gate("bad"), team.run("bad", rows(200), rows(201)).exit_status) == (11, 10)


def test_naming_another_baseline_sheds_no_pool(team):
    fields = standing()
    fields["arms"]["baseline"]["per_run"] = ["commit"]
    team.client.preregister(fields)
    team.run("a", rows(1), rows(), arm_identity={"baseline": {"commit": "first"}})
    team.promote("a")
    first = team.run("u", rows(48))
    with pytest.raises(Refused, match="leave out --arm-identity"):
        team.run("u", rows(20), arm_identity={"baseline": {"commit": "q"}})
    team.adopt("b", rows(2))
    assert team.run("u", rows(20)).runs[0] == first.run


def test_the_promoted_model_is_the_baseline_by_its_log_and_by_name(team, tmp_path):
    def log(folder, model, failures, size=300):
        documents = [lm_eval_runs.document(n, int(n >= failures)) for n in range(size)]
        return lm_eval_runs.run(tmp_path / folder, {"quiz": documents}, model_name=model, date=4e9)

    fields = standing(metrics={"score": {"value": "acc"}})
    for key, model in (("baseline", "small"), ("challenger", "large")):
        fields["arms"][key] |= {"name": model, "identity": {"model": model}}
    team.client.preregister(fields)
    team.adopt("a", log("a", "large", 2), log("first", "small", 1))
    verdict = team.run("b", log("b", "large", 3, 320), log("grown", "large", 2, 320))
    assert verdict.exit_status == 0
    assert "commit=a" in VerdictContext(team.client.show("trial").plans[-1].plan, verdict).name("baseline")


def test_new_cases_are_sent_once_for_every_candidate_that_has_them(team):
    team.begin(challenger=rows(1))
    new = rows(0, SIZE, 10)
    assert team.run("waiting", rows(2) + new).exit_status == 12
    assert "baseline lacks" in (owed := team.run("b", rows(3) + new)).next_step and "still owed" not in owed.next_step
    sent = team.run("b", baseline=new)
    assert [team.run("waiting", rows(2) + new).exit_status, team.run("without", rows(4)).exit_status] == [0, 0]
    assert team.run("b", rows(3) + new).outcome == "CONFIRMED"
    assert team.run("again", rows(5) + new, new).stored_baseline.differing == 0
    assert team.client.cases("trial").total == SIZE + 10
    team.client.affect("trial", sent.run, "Another system's rows.")
    assert (team.gate("waiting"), team.gate("without")) == (11, 0)
    assert team.run("c", rows(6) + new, new).exit_status == 0
    team.adopt("d", rows(7) + rows(5, SIZE, 10))
    assert team.run("e", rows(8) + new).anchor["primary"].baseline == 1


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_pass_at_an_interim_look_leaves_no_case_to_a_later_anchor(team, is_moved):
    team.client.preregister(standing(horizon=SIZE, looks=[0.5, 1.0]))
    half = rows(size=SIZE // 2)
    assert team.run("a", half, half).exit_status == 0
    if is_moved:
        team.client.promote("trial", {"commit": "a"}, anchor=True, reason="We start from here.")
        half = rows(1, size=SIZE // 2)
        assert team.run("b", half).exit_status == 0
    commit = "b" if is_moved else "a"
    with pytest.raises(Refused, match="needs results on every case"):
        team.client.promote("trial", {"commit": commit})
    team.adopt(commit, half, rows())
    worse = team.run("c", rows(65), rows(30, SIZE // 2, SIZE // 2))
    assert worse.anchor["primary"].baseline == 1
    assert worse.exit_status == 10


def test_new_cases_that_came_at_an_earlier_look_join_the_anchor(team):
    size = 2 * SIZE
    team.client.preregister(standing(horizon=SIZE))
    team.adopt("a", rows(), rows())
    team.client.amend(standing(horizon=size, looks=[0.5, 1.0]), reason="The suite has grown.")
    assert team.run("b", rows(45), rows(0, SIZE, SIZE)).exit_status == 11
    team.adopt("b", rows(5, SIZE, SIZE))
    assert team.run("c", rows(51, size=size)).anchor["primary"].baseline == 1


def test_weak_shared_rows_earn_no_pass_that_a_runs_own_deny(team):
    team.client.preregister(standing())
    team.adopt("a", rows(), rows())
    team.run("weak", rows(size=SIZE + 50), rows(50, SIZE, 50))
    held_back = team.run("b", rows(57, size=SIZE + 50), rows(0, SIZE, 50))
    assert held_back.exit_status == 11
    assert "in place of the shared rows" in held_back.reason
    assert team.run("c", rows(1, size=SIZE + 50), rows(0, SIZE, 50)).exit_status == 0


@pytest.mark.parametrize("lost_before", [0, 30], ids=["baseline", "anchor"])
def test_a_gain_over_shared_rows_pays_for_no_loss_until_the_run_sends_its_own(team, lost_before):
    team.client.preregister(standing())
    team.adopt("a", rows(lost_before), rows())
    bad_night = rows(50, SIZE, 50)
    team.run("grown", rows(lost_before, size=SIZE + 50), bad_night)
    held_back = team.run("b", rows(57, size=SIZE + 50))
    assert (held_back.outcome, team.gate("b")) == ("INCONCLUSIVE", 11)
    assert "--baseline" in team.client.report("trial")
    assert team.run("c", rows(lost_before + 1, size=SIZE + 50)).exit_status == 0
    assert team.run("b", baseline=bad_night).exit_status == 0
