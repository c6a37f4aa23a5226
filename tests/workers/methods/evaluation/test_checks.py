import math

import pytest

from onrecord_ledger.log.hashing import digest
from onrecord_schemas.packet import MAX_LISTED_CASES
from onrecord_workers.evidence import Labels
from tests.workers.methods.evaluation.support import LEAKS, WIN, failures, joined, pairs, plan, run, table, verdict

DROP = {"missing": "drop"}


def blanked(rows, *places, column="score"):
    return [row | {column: None} if place in places else row for place, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("check", "replacement"),
    [
        ("cases", []),
        ("duplicates", [0, 1]),
        ("values", [None]),
        ("values", [math.inf]),
        ("values", [1e300]),
    ],
)
@pytest.mark.parametrize("arm", [0, 1])
def test_a_broken_row_voids_the_run_and_withholds_every_comparison(arm, check, replacement):
    rows = pairs(**WIN, segment="all")
    rows[arm][51:52] = [rows[arm][51] | {"score": score} for score in replacement]
    packet = run(plan(evidence={"segment": "s"}), *rows)
    assert verdict(packet) == ("INVALID", "rerun")
    assert failures(packet) == {check: ["c00051"]}
    assert (packet.primary, packet.metrics, packet.segments, packet.transitions) == (None, {}, {}, ())


@pytest.mark.parametrize(
    ("challenger", "detail"),
    [
        ([], "challenger has no rows"),
        ([{"id": "c00000", "other": 1}], "challenger has no column 'score'"),
        (table(["yes"]), "column 'score' of challenger is not numbers"),
    ],
)
def test_evidence_that_does_not_fit_the_plan_is_invalid(challenger, detail):
    assert run(plan(), table([1]), challenger).checks["evidence"].detail == detail


@pytest.mark.parametrize("role", ["segment", "cluster"])
@pytest.mark.parametrize("other", ["b", ""])
def test_arms_must_agree_on_each_case(role, other):
    baseline, challenger = pairs(**WIN, **{role: "a"})
    challenger[7][role] = other
    assert failures(run(plan(evidence={role: "x"}), baseline, challenger)) == {f"{role}s": ["c00007"]}


def test_a_failed_sample_takes_its_segment_from_the_other_arm_and_stays_in_the_denominator():
    baseline, challenger = pairs(both=4, segment="a", relevant=1)
    challenger[0] = {"id": "c00000"}
    lenient = plan(score={"missing": 0, "where": "relevant"}, evidence={"segment": "s"})
    packet = run(lenient, baseline, challenger)
    assert (packet.segments["a"]["score"].n, packet.primary.challenger) == (4, 0.75)
    assert "Score took 0 for 1 missing value in challenger." in packet.caveats


def test_a_stand_in_covers_neither_an_absent_case_nor_an_unknown_population():
    baseline, challenger = pairs(**WIN, relevant=1)
    lenient = plan(score={"missing": 0, "where": "relevant"})
    assert failures(run(lenient, baseline, challenger[1:])) == {"cases": ["c00000"]}
    assert failures(run(lenient, baseline, blanked(challenger, 3, column="relevant"))) == {"values": ["c00003"]}


def test_dropping_takes_the_case_from_both_arms_up_to_the_cap():
    baseline, challenger = pairs(**WIN)
    primary = run(plan(score=DROP), blanked(baseline, 10, 11), challenger[3:]).primary
    assert (primary.n, primary.baseline, primary.challenger) == pytest.approx((95, 47 / 95, 75 / 95))
    assert len(failures(run(plan(score=DROP), blanked(baseline, 10, 11, 12), challenger[3:]))["values"]) == 6


def test_the_cap_is_a_share_of_the_population_and_of_each_guarded_segment():
    rows = joined(pairs(**WIN, segment="common", relevant=0), pairs(both=10, prefix="r", segment="rare", relevant=1))
    rows = rows[0], blanked(rows[1], 100)
    floor = {"floor": {"metric": "score", "segment": "rare", "at_least": -0.1}}
    assert run(plan(score=DROP), *rows).outcome == "CONFIRMED"
    assert run(plan(score=DROP | {"where": "relevant"}), *rows).outcome == "INVALID"
    assert run(plan(score=DROP, evidence={"segment": "s"}, guardrails=floor), *rows).outcome == "INVALID"


def test_an_exploratory_metric_cannot_void_a_run():
    baseline, challenger = pairs(**WIN, cost=2, label="Odd")
    extra = {"cost": {"value": "cost", "range": [0, 1]}, "gone": {"value": "gone"}, "odd": {"value": "label == 'odd'"}}
    packet = run(plan(metrics=extra), baseline, blanked(challenger, *range(60), column="cost"))
    assert packet.outcome == "CONFIRMED"
    assert (packet.metrics["cost"].n, packet.metrics["gone"].estimate) == (40, None)
    assert any("60 cases in challenger" in caveat for caveat in packet.caveats)


@pytest.mark.parametrize("metric", [{"range": [0, 1]}, {"repeats": "pass@1"}, {"per": "1 - score"}])
def test_a_value_that_the_metric_cannot_take_voids_the_run(metric):
    assert failures(run(plan(score=metric), table([0, 1]), table([1, 70]))) == {"values": ["c00001"]}


def test_repeats_need_distinct_labels():
    baseline, challenger = pairs(**WIN, repeat="1")
    for label, failed in (("2", {}), ("1", {"duplicates": ["c00000"]}), ("", {"duplicates": ["c00000"]})):
        assert failures(run(plan(), baseline, [*challenger, challenger[0] | {"repeat": label}])) == failed


@pytest.mark.parametrize("count", [99, 101])
def test_the_case_count_is_exact(count):
    assert failures(run(plan(evidence={"count": count}), *pairs(**WIN))) == {"count": []}


def frozen(ids):
    return {"manifest": "blake3:" + digest(Labels.of(ids).data)}


def test_a_manifest_fixes_the_cases():
    rows = pairs(**WIN)
    ids = [row["id"] for row in rows[0]]
    assert run(plan(evidence=frozen(ids)), *rows, listed=ids).outcome == "CONFIRMED"
    assert failures(run(plan(evidence=frozen(ids)), rows[0][1:], rows[1][1:], listed=ids)) == {"cases": ["c00000"]}
    assert failures(run(plan(evidence=frozen(ids[1:])), *rows, listed=ids[1:])) == {"cases": ["c00000"]}
    assert failures(run(plan(evidence=frozen(ids)), rows[0][1:], rows[1][1:], listed=ids[1:])) == {"evidence": []}
    assert failures(run(plan(evidence=frozen(ids)), *rows)) == {"evidence": []}


def test_listed_cases_that_have_not_run_keep_zero_tolerance_open_at_an_interim_look():
    rows = pairs(**WIN, leak=0)
    ids = [row["id"] for row in rows[0] + table([0] * 100, "later")]
    packet = run(plan(evidence=frozen(ids), horizon=200, looks=[0.5, 1], **LEAKS), *rows, listed=ids)
    assert (packet.outcome, packet.guardrails["no-leak"].status) == ("INCONCLUSIVE", "unresolved")


def test_drift_voids_the_run():
    packet = run(plan(), *pairs(**WIN), drift={"challenger": {"evaluator": "judge-2"}})
    assert failures(packet) == {"identity": []} and "judge-2" in packet.reason


def test_long_case_lists_are_capped_beside_their_count():
    check = run(plan(), table([1] * 1500), table([1])).checks["cases"]
    assert (len(check.cases), check.case_count) == (MAX_LISTED_CASES, 1499)


def test_a_segment_without_a_weight_does_not_vanish():
    rows = joined(pairs(**WIN, segment="rich"), pairs(losses=1, prefix="s", segment="sparse"))
    assert failures(run(plan(evidence={"segment": "s"}, weights={"rich": 1}), *rows)) == {"weights": ["s00000"]}
    assert run(plan(evidence={"segment": "s"}, weights={"rich": 1, "sparse": 0}), *rows).outcome == "CONFIRMED"


@pytest.mark.parametrize(("shared", "cure"), [(20, "did not stick"), (90, '"paired"')])
def test_users_in_both_arms_are_counted_and_a_cure_is_named(shared, cure):
    old = table([0, 1] * 50)
    rule = plan(design="randomized", evidence={"id": "user_id"})
    reason = run(rule, old, old[:shared] + table([1] * (100 - shared), "other")).reason
    assert f"{shared} users in both arms" in reason
    assert cure in reason


def test_duplicates_point_to_the_repeat_column():
    assert "evidence.repeat (--repeat" in run(plan(), table([0, 1]) * 2, table([0, 1])).reason
