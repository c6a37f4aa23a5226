import pytest
from msgspec.structs import asdict
from pytest import approx

from onrecord_schemas.errors import NotFound
from onrecord_workers.methods import METHODS
from onrecord_workers.methods.evaluation import case_table
from tests.workers.methods.evaluation.support import LEAKS, WIN, evidence, failures, joined, pairs, plan, run, table

SEGMENTED = {"segment": "s"}


def values(reading):
    return reading.n, reading.baseline, reading.challenger, reading.estimate


def moves(packet):
    return {(move.baseline, move.challenger): move.count for move in packet.transitions}


def test_paired_counts():
    packet = run(plan(), *pairs(both=5, losses=1, gains=7, neither=3))
    primary = packet.primary
    assert values(primary) == approx((16, 6 / 16, 12 / 16, 6 / 16))
    assert (primary.gains, primary.losses, primary.case_worth) == (7, 1, 1 / 16)
    assert primary.mcnemar_p == approx(2 * 9 / 256)
    assert moves(packet) == {("fail", "pass"): 7, ("pass", "pass"): 5, ("fail", "fail"): 3, ("pass", "fail"): 1}
    assert packet.transitions[-1].cases == ("c00005",)


def test_precision_has_a_denominator_for_each_arm():
    right = [1, 1, 0, 0, 1]
    packet = run(
        plan(score={"where": "shown"}), table(right, shown=[1, 0, 1, 0, 0]), table(right, shown=[1, 1, 1, 0, 0])
    )
    assert values(packet.primary) == approx((3, 1 / 2, 2 / 3, 1 / 6))
    assert moves(packet)["(excluded)", "pass"] == 1


def test_a_ratio_of_sums_is_not_a_mean_of_ratios():
    primary = run(plan(score={"per": "words"}), table([1, 9], words=[2, 98]), table([2, 3], words=[0, 25])).primary
    assert values(primary) == approx((2, 0.1, 0.2, 0.1))


def repeated(*cases):
    return [{"id": f"c{i}", "repeat": str(r), "score": s} for i, own in enumerate(cases) for r, s in enumerate(own)]


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        ("mean", (1 / 2 + 0) / 2, (2 / 4 + 1) / 2),
        ("sum", (1 + 0) / 2, (2 + 3) / 2),
        ("pass@2", (1 + 0) / 2, (5 / 6 + 1) / 2),
        ("all-of-2", 0, (1 / 6 + 1) / 2),
    ],
)
def test_repeats_are_combined_within_each_case(rule, old, new):
    packet = run(plan(score={"repeats": rule}), repeated([1, 0], [0, 0]), repeated([1, 1, 0, 0], [1, 1, 1]))
    assert values(packet.primary) == approx((2, old, new, new - old))
    assert {arm: own.cases for arm, own in packet.always_failing.items()} == {"baseline": ("c1",), "challenger": ()}


def test_pass_at_k_needs_k_repeats():
    assert failures(run(plan(score={"repeats": "pass@2"}), repeated([1, 0]), repeated([1]))) == {"values": ["c0"]}


def test_declared_states():
    old, new = ["abstained", "abstained", "correct", ""], ["correct", "correct", "unsafe", "correct"]
    packet = run(plan(states="state"), table([0] * 4, state=old), table([0] * 4, state=new))
    assert moves(packet) == {("abstained", "correct"): 2, ("correct", "unsafe"): 1, ("(blank)", "correct"): 1}


def test_scores_move_higher_or_lower():
    packet = run(plan(), table([0.3, 0.5, 0.5]), table([0.1 + 0.2, 0.7, 0.2]))
    assert moves(packet) == {("scored", "same"): 1, ("scored", "higher"): 1, ("scored", "lower"): 1}


MIXED = joined(
    pairs(both=100, gains=40, neither=60, prefix="a", segment="long"),
    pairs(both=80, losses=40, neither=80, prefix="b", segment="short"),
)


def test_fixed_weights_and_another_mix():
    mixes = plan(evidence=SEGMENTED, weights={"long": 0.9, "short": 0.1}, reweight={"long": 0.25, "short": 0.75})
    packet = run(mixes, *MIXED)
    assert values(packet.primary) == approx((400, 0.51, 0.67, 0.16))
    assert (packet.reweighted.estimate, packet.reweighted.drift) == approx((-0.1, 0.25))
    assert packet.reweighted.suite_mix == {"long": 0.5, "short": 0.5} and packet.reweighted.drift_p < 1e-9
    [fell] = packet.negative_evidence
    assert (fell.kind, fell.segment) == ("segment-fell", "short") and "improved overall" in fell.detail


def test_a_weighted_segment_with_no_case_leaves_the_mean_undefined():
    weights = {"long": 0.8, "short": 0.1, "absent": 0.1}
    packet = run(plan(evidence=SEGMENTED, weights=weights), *MIXED)
    assert (packet.outcome, packet.primary.estimate, packet.unmatched_literals) == ("INCONCLUSIVE", None, ("absent",))
    assert run(plan(evidence=SEGMENTED, weights=weights, score={"weighted": False}), *MIXED).primary.estimate == 0


def test_a_segment_outside_the_population_is_undefined_and_not_zero():
    rows = joined(pairs(**WIN, segment="in", relevant=1), pairs(gains=1, prefix="x", segment="out", relevant=0))
    packet = run(plan(evidence=SEGMENTED, score={"where": "relevant"}), *rows)
    assert values(packet.segments["out"]["score"]) == (0, None, None, None)


def test_the_median_of_segment_ratios_is_not_the_pooled_ratio():
    cells = {"a": (9, 1), "b": (8, 2), "c": (10, 90), "undefined": (0, 0)}
    rows = joined(*(pairs(*own, neither=1, prefix=name, segment=name) for name, own in cells.items()))
    median = {"compare": "ratio", "across": "segment-median", "at_least": 0.5}
    packet = run(plan(evidence=SEGMENTED, primary=median), *rows)
    assert (packet.primary.estimate, *packet.primary.quartiles) == approx((0.8, 0.45, 0.85))
    assert (packet.metrics["score"].estimate, packet.outcome) == (approx(27 / 120), "INCONCLUSIVE")


def test_the_case_table_pages_and_filters_as_the_packet_counts():
    segmented, rows = plan(evidence=SEGMENTED), evidence(*MIXED)
    for move in run(segmented, *MIXED).transitions:
        page = case_table(segmented, rows, transition=(move.baseline, move.challenger), offset=5, limit=10)
        assert (page.total, tuple(row.id for row in page.rows)) == (move.count, move.cases[5:15])
    [row] = case_table(segmented, rows, segment="short", offset=80, limit=1).rows
    assert (row.id, row.segment, row.cluster, row.baseline, row.challenger) == ("b00080", "short", None, 1, 0)
    assert case_table(segmented, rows, segment="short", transition=("fail", "pass")).total == 0
    assert case_table(segmented, rows, transition=("no", "such")).total == 0
    assert case_table(plan(), rows, segment="short").total == 0
    assert case_table(segmented, rows, offset=400).rows == ()
    with pytest.raises(NotFound):
        case_table(segmented, rows, guardrail="absent")


def test_the_case_table_shows_breaches_and_gaps():
    rows = evidence(table([1], leak=0), table([1, 0], leak=[0, 1]))
    [row] = case_table(plan(**LEAKS), rows, guardrail="no-leak").rows
    assert (row.id, row.baseline, row.baseline_state, row.challenger) == ("c00001", None, "(missing)", 1)


def test_many_segments_lose_only_the_intervals_of_other_metrics(monkeypatch):
    metrics = {
        "total": {"value": "x", "summary": "sum", "where": "score"},
        "shown": {"value": "x", "where": "score"},
        "rate": {"value": "score", "per": "x"},
    }
    arms = pairs(10, 10, 10, 10, x=[i % 3 for i in range(40)], segment=[f"s{i // 4}" for i in range(40)])
    segmented = plan(metrics=metrics, evidence={"segment": "s"})
    full = run(segmented, *arms)
    monkeypatch.setattr("onrecord_workers.methods.evaluation.exploration.MAX_SEGMENT_INTERVALS", 0)
    for segment, readings in run(segmented, *arms).segments.items():
        assert readings["score"] == full.segments[segment]["score"]
        for name in metrics:
            expected = asdict(full.segments[segment][name]) | {"low": None, "high": None}
            assert asdict(readings[name]) == pytest.approx(expected)


def test_under_method_1_a_result_held_open_only_by_unseen_extremes_points_to_a_range():
    def run(plan, *arms):
        return METHODS[1].evaluate(plan, evidence(*arms), "0" * 64, {})

    scores = [1000 + i % 10 / 10 for i in range(200)]
    arms = table(scores), table([score + 0.1 for score in scores])
    assert any("a range" in caveat for caveat in run(plan(), *arms).caveats)
    assert run(plan(score={"range": [1000, 1002]}), *arms).outcome == "CONFIRMED"
    assert not any("a range" in caveat for caveat in run(plan(), table(scores), table(scores[::-1])).caveats)
