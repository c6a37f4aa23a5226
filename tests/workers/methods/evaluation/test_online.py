import numpy as np
import pytest
from pytest import approx

from onrecord_schemas.errors import Refused
from onrecord_workers.methods.evaluation import admit, case_table
from tests.workers.methods.evaluation.support import LEAKS, evidence, failures, plan, run, table


def online(**fields):
    return plan(design="randomized", **fields)


def users(prefix, count, percent, **columns):
    return table([int(i % 100 < percent) for i in range(count)], prefix, **columns)


def test_lift_is_given_both_ways():
    packet = run(online(), users("a", 2000, 50), users("b", 2100, 60))
    assert (packet.outcome, packet.primary.n, packet.primary.gains, packet.transitions) == ("CONFIRMED", 4100, None, ())
    assert (packet.lift["absolute"].estimate, packet.lift["relative"].estimate) == approx((0.1, 0.2))
    assert packet.checks["srm"].p == approx(0.1183, abs=1e-4)


def test_the_split_is_checked_against_the_planned_shares():
    rows = users("a", 1800, 50), users("b", 200, 80)
    assert failures(run(online(), *rows)) == {"srm": []}
    assert run(online(arms={"baseline": {"name": "old", "share": 9}}), *rows).outcome == "CONFIRMED"


def test_a_unit_in_both_arms_is_named():
    assert failures(run(online(), users("a", 100, 50), users("b", 99, 50) + users("a", 1, 50))) == {
        "assignment": ["a00000"]
    }


def test_a_cluster_is_the_unit_of_randomization():
    clustered = online(evidence={"cluster": "user"})
    light = users("a", 500, 50, cluster=[f"u{i // 5}" for i in range(500)])
    heavy = users("b", 1000, 50, cluster=[f"v{i // 10}" for i in range(1000)])
    packet = run(clustered, light, heavy)
    assert (packet.checks["srm"].p, packet.primary.clusters) == (1, 200) and packet.primary.deff > 4
    heavy[0]["cluster"] = "u0"
    assert len(failures(run(clustered, light, heavy))["assignment"]) == 6


def test_outcomes_missing_from_one_arm_void_the_run_even_under_the_cap():
    def lacking(rows, count):
        return [row | {"score": None} for row in rows[:count]] + rows[count:]

    baseline, challenger, dropping = users("a", 2000, 50), users("b", 2000, 60), online(score={"missing": "drop"})
    assert run(dropping, lacking(baseline, 50), lacking(challenger, 60)).primary.n == 3890
    assert len(failures(run(dropping, baseline, lacking(challenger, 60)))["values"]) == 60


def test_a_covariate_narrows_the_interval():
    noise = np.random.default_rng(0)
    before = noise.normal(10, 2, (2, 2000))
    after = before + noise.normal(0, 0.5, (2, 2000)) + [[0], [0.08]]
    rows = [table(after[arm], "ab"[arm], before=list(before[arm])) for arm in (0, 1)]
    plain, adjusted = (run(online(score=score), *rows).primary for score in ({}, {"covariate": "before"}))
    assert adjusted.high - adjusted.low < (plain.high - plain.low) / 3
    assert 0 < adjusted.low < 0.08 < adjusted.high


def test_lift_by_exposure_shows_novelty():
    def weeks(prefix, *percents):
        return [row for w, own in enumerate(percents) for row in users(prefix, 1000, own, repeat=str(w), day=7 * w + 1)]

    packet = run(online(exposure="day // 7"), weeks("a", 50, 50), weeks("b", 70, 51))
    assert {week: own.estimate for week, own in packet.exposure.items()} == approx({"0": 0.2, "1": 0.01})
    assert (packet.primary.n, packet.primary.estimate) == (2000, approx(0.105))
    assert [item.kind for item in packet.negative_evidence] == ["novelty"]


def test_the_case_table_shows_each_unit_in_its_own_arm():
    page = case_table(online(), evidence(users("a", 1, 100), users("b", 1, 0)))
    assert [(row.baseline, row.challenger, row.challenger_state) for row in page.rows] == [
        (1, None, None),
        (None, 0, "fail"),
    ]


def summary(metric, n, mean):
    return {"id": metric, "@n": n, "@mean": mean, "@variance": mean * (1 - mean) * n / (n - 1)}


WAREHOUSE = {"evidence": {"summaries": {}}}


def test_summaries_give_the_verdict_that_rows_do():
    rows = run(online(), users("a", 2000, 50), users("b", 2100, 60))
    packet = run(online(**WAREHOUSE), [summary("score", 2000, 0.5)], [summary("score", 2100, 0.6)])
    assert (packet.outcome, packet.primary.n, packet.checks["srm"]) == ("CONFIRMED", 4100, rows.checks["srm"])
    assert (packet.primary.low, packet.primary.high) == approx((rows.primary.low, rows.primary.high), abs=1e-3)


GOOD = summary("score", 2000, 0.6)


@pytest.mark.parametrize(
    "challenger",
    [
        [GOOD, GOOD],
        [GOOD | {"id": "other"}],
        [GOOD | {"@n": 2000.5}],
        [GOOD | {"@variance": -1}],
        [GOOD | {"@mean": None}],
    ],
)
def test_a_broken_summary_voids_the_run(challenger):
    assert failures(run(online(**WAREHOUSE), [summary("score", 2000, 0.5)], challenger)) == {"values": []}


@pytest.mark.parametrize(
    ("leak", "outcome"), [({}, "CONFIRMED"), ({"@mean": 5e-4}, "REFUTED"), ({"@variance": 5e-4}, "REFUTED")]
)
def test_zero_tolerance_from_summaries(leak, outcome):
    clean = summary("leak", 2000, 0)
    assert (
        run(online(**WAREHOUSE, **LEAKS), [summary("score", 2000, 0.5), clean], [GOOD, clean | leak]).outcome == outcome
    )


def test_a_misspelt_summary_row_is_refused():
    with pytest.raises(Refused, match="'Score'"):
        admit(online(**WAREHOUSE), evidence([GOOD], [GOOD | {"id": "Score"}]))


def test_a_population_that_the_treatment_selects_is_no_longer_randomized():
    baseline = users("a", 2000, 50, opened=1)
    challenger = [row | {"opened": row["score"]} for row in users("b", 2000, 50)]
    assert failures(run(online(score={"where": "opened"}), baseline, challenger)) == {"population": []}
    assert run(online(score={"per": "opened"}), baseline, challenger).primary.challenger == 1


@pytest.mark.parametrize(
    ("bar", "blanks", "valid"),
    [
        ("at_least", (360, 0), False),
        ("at_most", (0, 360), False),
        ("at_least", (0, 360), True),
        ("at_least", (20, 18), True),
        ("at_least", (1800, 1600), True),
    ],
)
def test_a_stand_in_cannot_win_for_the_challenger_when_one_arm_lost_its_outcomes(bar, blanks, valid):
    arms = (table([None] * blank + [5.0] * (2000 - blank), prefix) for prefix, blank in zip("ab", blanks, strict=True))
    packet = run(online(score={"missing": 0}, primary={bar: 0}), *arms)
    assert list(failures(packet)) == ([] if valid else ["values"])


def test_a_horizon_in_words_is_said_to_be_unchecked():
    packet = run(online(horizon="two weeks"), users("a", 2000, 50), users("b", 2000, 60))
    assert packet.outcome == "CONFIRMED" and "horizon" not in packet.checks
    assert any("early stop could not be detected" in caveat for caveat in packet.caveats)
