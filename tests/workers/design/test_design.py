"""Design figures, and the commands that print them."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx
from scipy.stats import binom

import onrecord
from onrecord.cli.design import design
from onrecord.plans import load_plan
from onrecord_schemas.errors import Refused
from onrecord_schemas.power import cases_to_settle
from onrecord_workers.design import Design, band, design_statement, generation_cap, run_order
from onrecord_workers.methods.stats.rates import wilson


def plan(primary=None, **fields):
    return {
        "id": "trial",
        "decision": "Adopt it?",
        "hypothesis": "It is better.",
        "arms": {"baseline": {"name": "old"}, "challenger": {"name": "new"}},
        "metrics": {"score": {"value": "score"}},
        "primary": {"metric": "score"} | (primary or {"at_least": 0}),
    } | fields


def arms(both, gains, losses, neither):
    counts = [both, gains, losses, neither]
    ids = [f"c{i}" for i in range(sum(counts))]
    cells = {"baseline": [1, 0, 1, 0], "challenger": [1, 1, 0, 0]}
    return {key: {"id": ids, "score": np.repeat(own, counts).tolist()} for key, own in cells.items()}


def call(*words):
    return CliRunner().invoke(design, list(map(str, words)), catch_exceptions=False)


def answer(*words):
    return json.loads(call(*words, "--json").stdout)


def test_sample_size_matches_miller():
    assert Design(1 / 9).for_effect(0.03).cases == 969


def test_cases_needed_give_the_power_promised():
    cases = answer("paired", "--discordance", 0.2, "--effect", 0.06)["cases"]
    tables = np.random.default_rng(0).multinomial(cases, [0.4, 0.13, 0.07, 0.4], 4000)
    assert np.mean((tables[:, 1] - tables[:, 2]) / np.sqrt(tables[:, 1] + tables[:, 2]) > 1.96) == approx(
        0.8, abs=0.025
    )


def test_clusters_shrink_the_effective_size():
    size = answer("paired", "--sd", 0.5, "--cases", 600, "--cluster-size", 11, "--icc", 0.2)
    assert size == approx({"cases": 600, "clusters": 55, "deff": 3, "n_eff": 200, "mde": 0.09905}, rel=1e-4)


def test_randomized_size_follows_the_split_and_the_covariate():
    words = ("randomized", "--rate", 0.5, "--effect", 0.01)
    even = answer(*words)["cases"]
    assert even == 78_489
    assert answer(*words, "--share", 0.2)["cases"] == approx(even * 25 / 16, abs=1)
    assert answer(*words, "--correlation", 0.6)["cases"] == approx(even * 0.64, abs=1)


@pytest.mark.parametrize(("expected", "threshold"), [(0.45, 0.3), (0.02, 0.1), (0.99, 0.9), (1, 0.8), (0.1, 0.02)])
def test_band_agrees_with_the_wilson_interval_itself(expected, threshold):
    side = -1 if expected > threshold else 1

    def clears(passes, n):
        level = wilson(passes, n, 0.05)
        return side * (threshold - level.value) > level.margin(side)

    def power(n):
        return binom.pmf([x for x in range(n + 1) if clears(x, n)], n, expected).sum()

    found = band(expected, threshold)
    assert clears(expected * found.n_min, found.n_min) and not clears(expected * (found.n_min - 1), found.n_min - 1)
    assert found.power_at_n_min == approx(power(found.n_min))
    assert power(found.n_for_power - 1) < 0.8 <= min(map(power, range(found.n_for_power, 2 * found.n_for_power)))


def test_cap_and_its_warnings():
    found = generation_cap([*range(1, 1000), 5000], 0.1, 1.1)
    assert (found.cap, found.truncated, found.warnings) == (110, 0.89, ())
    few, cut = generation_cap([10, 64, 64], 0.99, 1.5).warnings
    assert "299" in few and "earlier cap" in cut


def test_cap_reads_a_file_and_refuses_a_blank(tmp_path):
    path = tmp_path / "lengths.csv"
    path.write_text("id,tokens\na,100\nb,300\n")
    assert answer("cap", path, "--column", "tokens")["cap"] == 450
    path.write_text("id,tokens\na,100\nb,\n")
    with pytest.raises(Refused, match="row 2"):
        call("cap", path, "--column", "tokens")


@pytest.mark.parametrize("names", ["ab", "abc", "abcd"])
def test_order_is_balanced_and_depends_on_the_seed_alone(names):
    cases = [f"c{i}" for i in range(120)]
    order = run_order(cases, names, 7)
    assert order == run_order(cases[::-1], names[::-1], 7) != run_order(cases, names, 8)
    assert sorted(case for case, _ in order) == sorted(cases)
    for view, kinds in ((enumerate, len(names) ** 2), (pairwise, len(names) * (len(names) - 1))):
        counts = Counter(item for _, turns in order for item in view(turns))
        assert len(counts) == kinds and len(set(counts.values())) == 1


def test_order_reads_a_list_or_a_table(tmp_path):
    (tmp_path / "cases.txt").write_text("a\nb\nc\n")
    (tmp_path / "cases.csv").write_text("id,score\nc,1\nb,0\na,1\n")
    listed, tabled = (answer("order", tmp_path / name, "--seed", 1) for name in ("cases.txt", "cases.csv"))
    assert listed == tabled and len(listed["order"]) == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("paired --cases 10", "one of --discordance"),
        ("paired --sd 1 --cases 10 --effect 1", "one of --cases"),
        ("paired --sd 1 --cases 10 --cluster-size 5", "together"),
        ("paired --discordance 0.1 --effect 2", "0.02"),
        ("paired --sd 1 --effect 1e-300", "more than"),
        ("paired --sd 1 --cases 5 stray.csv", "--pilot"),
        ("band --expected 0.3 --threshold 0.3", "too near"),
    ],
)
def test_contradictory_options_are_refused(words, cause):
    with pytest.raises(Refused, match=cause):
        call(*words.split())


@pytest.mark.parametrize("number", ["nan", "inf", "-1"])
def test_unusable_numbers_are_refused(number):
    assert call("paired", "--cases", 10, "--sd", number).exit_code == 2


def test_pilot_from_files_and_from_the_ledger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONRECORD_LEDGER", str(tmp_path / "ledger"))
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "home"))
    (tmp_path / "plan.json").write_text(json.dumps(plan(kind="screening")))
    for key, arm in arms(200, 50, 50, 200).items():
        rows = (f"{case},{score}\n" for case, score in zip(*arm.values(), strict=True))
        (tmp_path / f"{key}.csv").write_text("id,score\n" + "".join(rows))
    files = ("--pilot", "plan.json", "baseline.csv", "challenger.csv", "--effect", 0.03)
    assert answer("paired", *files)["cases"] == approx(Design(0.2).for_effect(0.03).cases, rel=0.03)
    with onrecord.open() as client:
        client.preregister("plan.json")
        client.run("trial", baseline="baseline.csv", challenger="challenger.csv")
    assert answer("paired", "--pilot", "trial", "--effect", 0.03) == answer("paired", *files)
    with pytest.raises(Refused, match="not a randomized"):
        call("randomized", *files)


def statement(cases, primary=None, **fields):
    return design_statement(load_plan(plan(primary, **fields)), cases)


def test_statement_flags_only_a_margin_that_it_cannot_resolve():
    recovery = {"compare": "ratio", "at_least": 0.99}
    assumed = {"discordance": 0.1, "rate": 0.8, "cluster_size": 20, "icc": 0.1}
    small = statement(400, recovery, assumptions=assumed)
    assert (small.deff, small.mde) == approx((2.9, 0.0754 / 0.8), rel=0.001)
    assert "an unchanged system would fail the primary" in small.warnings[0]
    assert statement(40_000, recovery, assumptions=assumed).warnings == ()
    assert statement(400, assumptions=assumed).warnings == ()
    assert "cannot resolve" in statement(400, assumptions=assumed, prediction=[0.01, 0.03]).warnings[0]


def test_statement_warns_that_a_gate_with_power_near_one_half_spends_its_budget():
    power, budget = statement(400, assumptions={"discordance": 0.1}, prediction=[0.01, 0.05]).warnings
    assert "about 48% of the time" in power and "2.2 times the cases" in power and "error budget" in budget


def test_statement_without_assumptions_says_what_no_result_could_show():
    assert statement(None) is None
    assert statement(100).mde is None
    assert "agree on every case" in statement(100, {"at_least": -0.01}).warnings[0]
    assert "n_min" in statement(100, n_min=200).warnings[0]
    bands = {"compare": "challenger", "at_least": 0.3, "drop_at": 0.1}
    assert [text.split()[0] for text in statement(None, bands, kind="diagnostic", n_min=20).warnings] == [
        "DROP",
        "RE-SCOPE",
    ]
    assert statement(100, bands, kind="diagnostic").warnings == ()


def shortfall(table, primary=None, **fields):
    own = load_plan(plan(primary, **fields))
    return cases_to_settle(own, onrecord.preview(own, **arms(*table)))


def test_shortfall_is_the_size_at_which_the_estimate_would_be_detected():
    found = shortfall((200, 55, 45, 200))
    assert (found.cases + 500, found.clusters) == (approx(Design(0.2).for_effect(0.02).cases, rel=0.03), None)


def test_shortfall_counts_n_min_and_open_guardrails():
    assert shortfall((50, 40, 0, 10), n_min=150).cases == 50
    floor = {"floor": {"metric": "score", "compare": "challenger", "at_least": 0.88}}
    assert shortfall((50, 40, 0, 10), guardrails=floor).cases > 1000


def test_no_shortfall_when_settled_or_exactly_on_the_bar():
    assert shortfall((50, 40, 0, 10)) is None
    assert shortfall((50, 5, 5, 10)) is None
