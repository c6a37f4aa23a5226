"""What is said before a run about its chances, against what the real method and ledger then do."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

import onrecord
from onrecord import cli
from onrecord.inputs.fit import fit_of
from onrecord.plans import load_plan
from onrecord_schemas.power import cases_to_settle
from onrecord_workers.design import design_statement
from onrecord_workers.methods import stats
from onrecord_workers.progress import silent
from tests.support import arm_options, plan, results, win, write_plan

GUARDED = {
    "metrics": {"score": {"value": "score"}, "safe": {"value": "safe"}},
    "guardrails": {"safe": {"metric": "safe", "at_least": -0.02}},
}


def figure(pattern, text):
    return float(re.search(pattern.replace("#", r"([\d,.]*\d)"), text)[1].replace(",", ""))


def stated(cases, **fields):
    return design_statement(load_plan(plan(**fields)), cases).warnings


def checked(tables, **fields):
    return fit_of(load_plan(plan(**fields)), None, tables, None, silent).warnings


def chances(cases, flaky):
    return np.where(np.arange(cases) < flaky * cases, 0.5, 1.0)


def real_failures(draw, margin, **question):
    rng, asked = np.random.default_rng(0), stats.Question("difference", "mean", **{"paired": True} | question)
    lows = [stats.estimate(stats.Sample(draw(rng)), stats.Sample(draw(rng)), asked).low for _ in range(1000)]
    return 100 * np.mean(np.array(lows) <= -margin)


def flaky_failures(cases, flaky, margin):
    return real_failures(lambda rng: 1.0 * (rng.random(cases) < chances(cases, flaky)), margin)


@pytest.mark.parametrize(("cases", "flaky", "margin"), [(200, 0.08, 0.02), (400, 0.3, 0.05), (2000, 0.3, 0.02)])
def test_the_stated_rate_and_both_remedies_are_those_of_the_real_method(cases, flaky, margin):
    warning, budget = stated(cases, bar=-margin, assumptions={"discordance": flaky / 2})
    assert "error budget" in budget
    assert flaky_failures(cases, flaky, margin) == approx(figure("about #%", warning), abs=5)
    assert flaky_failures(int(figure("about # cases", warning)), flaky, margin) == approx(19, abs=5)
    assert flaky_failures(cases, flaky, figure("margin of #", warning)) == approx(19, abs=5)


def test_with_no_stated_noise_it_says_how_many_flaky_cases_are_too_many():
    warning = stated(600, bar=-0.02)[0]
    assert flaky_failures(600, figure("if #% of", warning) / 100, 0.02) == approx(20, abs=5)
    assert flaky_failures(600, 0.1, 0.02) == approx(figure("and about #%", warning), abs=5)
    assert "every time, even if" in stated(180, bar=-0.02)[0] and flaky_failures(180, 0, 0.02) == 100


def test_scores_and_randomized_tests():
    scores = stated(200, bar=-0.02, assumptions={"sd": 0.1 * 2**0.5})[0]
    assert real_failures(lambda rng: rng.normal(0.6, 0.1, 200), 0.02) == approx(figure("about #%", scores), abs=5)
    split = stated(5000, bar=-0.02, design="randomized", assumptions={"rate": 0.5})[0]
    real = real_failures(lambda rng: 1.0 * rng.integers(2, size=2500), 0.02, paired=False)
    assert real == approx(figure("about #%", split), abs=5)


def test_a_guardrail_must_be_shown_to_hold():
    assert "fail guardrail safe" in stated(200, **GUARDED)[0]
    no_margin = {"kept": {"metric": "score", "at_least": 0}}
    assert "takes a margin of" in stated(10**6, guardrails=no_margin)[0]
    observed = {"kept": {"metric": "score", "at_least": -0.02, "read": "observed"}}
    assert stated(200, guardrails=observed) == ()


@pytest.mark.parametrize(
    ("cases", "fields"),
    [
        (200, {}),
        (400, {"bar": -0.05}),
        (2000, GUARDED),
        (200, {"bar": -0.02, "assumptions": {"discordance": 0}}),
        (1000, {"bar": -0.02, "assumptions": {"discordance": 0.04}}),
        (200, {"guardrails": {"cost": {"metric": "score", "compare": "ratio", "at_most": 1.05}}}),
    ],
)
def test_a_sound_plan_gets_no_warning(cases, fields):
    assert stated(cases, **fields) == ()


def test_check_measures_noise_without_showing_who_leads_or_by_how_much():
    found = checked(results(3, 3, 200), bar=-0.02)
    assert figure("about #%", found[0]) == approx(flaky_failures(200, 0.08, 0.02), abs=5)
    assert found == checked(results(60, 3, 200), bar=-0.02) == checked(results(3, 60, 200), bar=-0.02)
    assert checked(results(3, 3, 200), bar=-0.06) == checked(results(3, 3, 200)) == ()


def test_check_measures_a_baseline_by_its_repeats():
    passes = np.random.default_rng(0).random((3, 400)) < chances(400, 0.3)
    baseline = {"id": list(range(400)) * 3, "r": np.repeat([1, 2, 3], 400), "score": 1 * passes.ravel()}
    warning = checked({"baseline": baseline, "challenger": baseline}, bar=-0.02, evidence={"repeat": "r"})[0]
    real = real_failures(lambda rng: rng.binomial(3, chances(400, 0.3)) / 3, 0.02, range=(0, 1))
    assert real == approx(figure("about #%", warning), abs=7)


def test_the_commands_print_the_warning(tmp_path):
    path = write_plan(tmp_path / "plan.json", plan(bar=-0.02, evidence={"count": 200}))
    for words in (["preregister", path], ["check", path, *arm_options(tmp_path, results(4, 4, 200))]):
        answer = CliRunner().invoke(cli.onrecord, list(map(str, words)))
        assert answer.exit_code == 0 and re.search("Warning: .* an unchanged system would fail", answer.stdout)


def test_the_warning_is_returned_over_http(api, name):
    text = json.dumps(plan(name, bar=-0.02, evidence={"count": 200}))
    assert api.post("/api/experiments", files={"plan": text}).json()["design"]["warnings"] == [*stated(200, bar=-0.02)]


def test_compare_says_first_that_it_cannot_release(tmp_path):
    refused = CliRunner().invoke(cli.onrecord, ["compare", str(tmp_path / "absent.csv")])
    assert "cannot release anything" in refused.stderr
    files = map(str, arm_options(tmp_path, win())[1::2])
    assert json.loads(CliRunner().invoke(cli.onrecord, ["compare", *files, "--json"]).stdout)["binding"] is False
    assert "cannot release anything" in CliRunner().invoke(cli.onrecord, ["compare", "--help"]).stdout


def test_a_signer_without_the_role_is_named_until_given_it(client, member):
    member("ana", "author")
    fields = plan(owner="ana", second_signer="ben", segment_owners={"de": "cem"}, evidence={"segment": "lang"})
    assert {text.split()[0] for text in client.preregister(fields).warnings} == {"ana", "ben", "cem"}
    member("ben", "owner")
    amended = client.amend(fields | {"hypothesis": "It is better."}, "Shorter.")
    assert {text.split()[0] for text in amended.warnings} == {"ana", "cem"}


def tables(prefix, **moves):
    """Each column's gains, losses and ties."""
    ids = [f"{prefix}-{number}" for number in range(sum(moves["score"]))]
    cells = {"baseline": [0, 1, 1], "challenger": [1, 0, 1]}
    return {
        arm: {"id": ids} | {name: np.repeat(own, counts) for name, counts in moves.items()}
        for arm, own in cells.items()
    }


@pytest.mark.parametrize(
    ("fields", "moves"),
    [
        ({}, {"score": (16, 9, 175)}),
        ({"bar": -0.02}, {"score": (4, 4, 192)}),
        (GUARDED, {"score": (50, 5, 145), "safe": (12, 10, 178)}),
        ({"n_min": 210}, {"score": (17, 6, 177)}),
    ],
)
def test_the_cases_that_a_verdict_asks_for_usually_settle_it(client, fields, moves):
    rng, settled = np.random.default_rng(0), 0
    for id in (f"trial-{number}" for number in range(30)):
        client.preregister(plan(id, challenger={"name": id}, **fields))
        more = figure("about # more cases", client.run(id, **tables(id, **moves)).next_step)
        drawn = {name: rng.multinomial(more, np.array(counts) / 200) for name, counts in moves.items()}
        settled += client.run(id, **tables(f"{id}-more", **drawn)).outcome == "CONFIRMED"
    assert 21 <= settled <= 29


def test_repeats_are_offered_only_where_the_cases_are_enough():
    def repeats(bar, moves):
        fields = load_plan(plan(bar=bar))
        return cases_to_settle(fields, onrecord.preview(fields, **tables("c", score=moves)), 0.0125).repeats

    assert (repeats(-0.02, (4, 4, 192)), repeats(-0.05, (20, 20, 160))) == (None, 5)
