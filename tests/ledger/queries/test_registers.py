import pytest

import onrecord
from tests.support import NO_LEAKS, loss, plan, tie, win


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
