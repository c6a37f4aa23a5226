"""The ways to combine a case's repeats, and the cap on its values."""

import itertools
import statistics
from collections import Counter

import numpy as np
import pytest

from onrecord_ledger.rules.amendments import changes_between
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.tasks import PooledRun
from onrecord_workers.methods.evaluation import evaluate
from onrecord_workers.trials.pool import Earlier, pooled
from tests.workers.methods.evaluation.support import evidence, failures, plan, run, table

PICKS = {"max": max, "median": statistics.median, "mode": lambda scores: Counter(scores).most_common(1)[0][0]}


def attempts(cases, first=1):
    return [
        {"id": f"c{case}", "repeat": str(repeat + first), "score": float(score)}
        for case, scores in enumerate(cases)
        for repeat, score in enumerate(scores)
    ]


def repeated(**score):
    return plan(score=score, evidence={"repeat": "repeat"})


def drawn(seed, repeats, highest=3):
    return np.random.default_rng(seed).integers(0, highest + 1, (30, repeats)).tolist()


def pool_of(rule, *runs):
    *earlier, own = (evidence(*arms) for arms in runs)
    pool = pooled(rule, [Earlier(PooledRun(seq, "0" * 64, {}), one) for seq, one in enumerate(earlier, 1)], own)
    return evaluate(rule, pool.evidence, "0" * 64)


@pytest.mark.parametrize("repeats", [1, 4, 5, 12])
@pytest.mark.parametrize("word", PICKS)
def test_a_pick_is_that_of_each_case(word, repeats):
    old, new = drawn(1, repeats), drawn(2, repeats)
    primary = run(repeated(repeats=word), attempts(old), attempts(new)).primary
    expected = [np.mean([PICKS[word](scores) for scores in arm]) for arm in (old, new)]
    assert [primary.baseline, primary.challenger] == pytest.approx(expected)


@pytest.mark.parametrize("word", PICKS)
def test_a_rerun_is_picked_from_by_itself(word):
    old, first, second = (drawn(seed, 4) for seed in range(3))
    packet = pool_of(repeated(repeats=word), (attempts(old), attempts(first)), (attempts(old), attempts(second)))
    assert packet.primary.challenger == pytest.approx(np.mean([PICKS[word](scores) for scores in first + second]))


def test_a_row_that_was_sent_late_joins_its_own_run():
    old, first, second = (attempts(drawn(seed, 4)) for seed in range(3))
    rule = repeated(repeats="max")
    late = pool_of(rule, (old, first[1:]), (old, first[:1]), (old, second))
    assert late.primary == pool_of(rule, (old, first), (old, second)).primary is not None


def test_the_best_of_more_attempts_is_invalid():
    packet = run(repeated(repeats="max"), attempts(drawn(1, 2)), attempts(drawn(2, 8)))
    assert (list(failures(packet)), packet.checks["values"].case_count) == (["values"], 30)


@pytest.mark.parametrize("word", PICKS)
def test_a_repeat_that_where_leaves_out_of_one_arm_is_one_fewer(word):
    rows = [row | {"error": 0} for row in attempts(drawn(1, 2))]
    rule, errored = repeated(repeats=word, where="not error"), [rows[0] | {"error": 1}, *rows[1:]]
    assert failures(run(rule, errored, rows)) == {"values": ["c0"]}
    assert failures(run(rule, errored, errored)) == {}


@pytest.mark.parametrize("word", PICKS)
def test_a_dropped_repeat_takes_its_case_with_it(word):
    rule, rows = repeated(repeats=word, missing="drop"), attempts([[1, 0]] * 30)
    primary = run(rule, [rows[0] | {"score": None}, *rows[1:]], rows).primary
    assert (primary.n, primary.estimate) == (29, 0)
    two_blanks = [row | {"score": None} if at in (0, 2) else row for at, row in enumerate(rows)]
    assert failures(run(rule, two_blanks, rows)) == {"values": ["c0", "c1"]}


@pytest.mark.parametrize("labels_from", [2, 3])
def test_a_rerun_under_other_labels_is_picked_from_by_itself(labels_from):
    old, first, second, third = (drawn(seed, 2) for seed in range(4))
    runs = [attempts(first), attempts(second), attempts(third, labels_from)]
    packet = pool_of(repeated(repeats="max"), *((attempts(old), new) for new in runs))
    assert packet.primary.challenger == pytest.approx(np.mean([max(scores) for scores in first + second + third]))


@pytest.mark.parametrize("baseline_too", [False, True])
def test_a_rerun_with_fresh_seeds_is_not_the_best_of_both_runs(baseline_too):
    old, again, first, second = (drawn(seed, 2) for seed in range(4))
    rerun = (attempts(again, 3) if baseline_too else attempts(old), attempts(second, 3))
    packet = pool_of(repeated(repeats="max"), (attempts(old), attempts(first)), rerun)
    assert packet.primary.challenger == pytest.approx(np.mean([max(scores) for scores in first + second]))


def test_a_repeat_that_only_the_baseline_had_can_be_sent_late():
    old, first, second = (attempts(drawn(seed, 2)) for seed in range(3))
    rule = repeated(repeats="max")
    late = pool_of(rule, (old, first[::2]), (old, first[1::2]), (old, second))
    assert late.primary == pool_of(rule, (old, first), (old, second)).primary is not None


@pytest.mark.parametrize("k", range(1, 5))
def test_at_least_k_is_the_share_of_all_draws_over_every_run(k):
    old, first, second = (drawn(seed, 4, highest=1) for seed in range(3))
    rule = repeated(repeats=f"at-least-{k}-of-4")
    primary = pool_of(rule, (attempts(old), attempts(first)), (attempts(old), attempts(second))).primary
    draws = [draw for a, b in zip(first, second, strict=True) for draw in itertools.combinations(a + b, 4)]
    expected = [np.mean([sum(draw) >= k for draw in arm]) for arm in (old, draws)]
    assert [primary.baseline, primary.challenger] == pytest.approx(expected)


def test_too_few_repeats_are_a_missing_value():
    rows = attempts(drawn(1, 4, highest=1))
    assert failures(run(repeated(repeats="at-least-2-of-4"), rows, rows[1:])) == {"values": ["c0"]}


def test_a_cap_gives_the_verdict_of_capped_rows_and_says_how_many():
    old, new = [*range(40), 900], [*range(2, 41), 50, 700]
    packet = run(plan(score={"cap": 40}), table(old), table(new))
    assert packet.primary == run(plan(), *(table([min(x, 40) for x in arm]) for arm in (old, new))).primary
    assert {
        "Score is capped at 40, which lowered 1 value in baseline.",
        "Score is capped at 40, which lowered 2 values in challenger.",
    } <= set(packet.caveats)


def test_a_cap_on_summed_repeats_is_on_each_runs_total():
    old, first, second = (drawn(seed, 4) for seed in range(3))
    rule = repeated(repeats="sum", cap=9)
    packet = pool_of(rule, (attempts(old), attempts(first)), (attempts(old), attempts(second)))
    assert packet.primary.challenger == pytest.approx(np.mean([min(sum(scores), 9) for scores in first + second]))


@pytest.mark.parametrize(
    ("bar", "old", "new", "is_valid"),
    [
        ({"at_most": 0.5}, [10] * 100, [900] * 100, False),
        ({"at_most": 0.5}, [0] * 90 + [10] * 10, [0] * 90 + [900] * 10, False),
        ({"compare": "ratio", "at_most": 1.5}, [4] * 100, [4] * 80 + [900] * 20, False),
        ({"at_least": -0.5}, [4] * 80 + [900] * 20, [4] * 100, False),
        ({"at_most": 0.5}, [4] * 100, [4] * 97 + [900] * 3, True),
        ({"at_least": 0}, [4] * 100, [900] * 100, True),
    ],
)
def test_a_cap_must_not_hide_harm_to_ordinary_values(bar, old, new, is_valid):
    packet = run(plan(score={"cap": 5}, primary=bar), table(old), table(new))
    assert list(failures(packet)) == ([] if is_valid else ["values"])


def test_a_cap_must_not_hide_harm_in_a_guarded_segment():
    guardrails = {"web": {"metric": "score", "segment": "web", "at_most": 2}}
    rule = plan(score={"cap": 5}, evidence={"segment": "platform"}, guardrails=guardrails)
    segments = ["app"] * 480 + ["web"] * 20
    packet = run(rule, table([4] * 500, segment=segments), table([4] * 480 + [900] * 20, segment=segments))
    assert packet.checks["values"].case_count == 20


def test_a_cap_hides_no_impossible_value():
    packet = run(plan(score={"cap": 5, "range": [0, 10]}), table([1, 2]), table([11, 2]))
    assert failures(packet) == {"values": ["c00000"]}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"score": {"repeats": "at-least-5-of-4"}}, "5 passes among only 4"),
        ({"score": {"repeats": "max", "summary": "sum"}}, 'need summary = "mean"'),
        ({"score": {"cap": 0}}, "cap"),
        ({"score": {"cap": 9, "summary": "p95"}}, "is for a mean"),
        ({"score": {"cap": 9, "per": "n"}}, "is for a mean"),
        ({"score": {"cap": 9, "missing": 10}}, "stands in"),
        ({"score": {"cap": 9, "range": [9, 20]}}, "lowest value"),
        ({"score": {"cap": 9}, "primary": {"compare": "challenger", "at_most": 9}}, "could never be exceeded"),
        ({"score": {"cap": 9}, "primary": {"at_most": 9}}, "difference within 9"),
        ({"score": {"cap": 9, "range": [-2, 20]}, "primary": {"at_least": -11}}, "difference within 11"),
    ],
)
def test_plans_that_make_no_sense_are_refused(fields, problem):
    with pytest.raises(Refused, match=problem):
        plan(**fields)


@pytest.mark.parametrize(
    ("before", "after", "easier"),
    [
        ({}, {"overrules": ["direction"]}, True),
        ({"overrules": ["direction", "cluster"]}, {"overrules": ["cluster"]}, False),
        ({}, {"cap": 5}, None),
        ({"cap": 5}, {"cap": 6}, None),
        ({"repeats": "max"}, {"repeats": "mode"}, None),
    ],
)
def test_how_an_amendment_is_rated(before, after, easier):
    assert [change.easier for change in changes_between(plan(score=before), plan(score=after))] == [easier]
