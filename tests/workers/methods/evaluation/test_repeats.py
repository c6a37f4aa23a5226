"""The ways to combine a case's repeats, and the cap on its values."""

import itertools
import statistics
from collections import Counter

import numpy as np
import pytest

from onrecord_ledger.rules.amendments import changes_between
from onrecord_schemas.errors import Refused
from onrecord_workers.methods.evaluation import evaluate
from onrecord_workers.trials.pool import Earlier, pooled
from tests.workers.methods.evaluation.support import evidence, failures, plan, run, table

PICKS = {"max": max, "median": statistics.median, "mode": lambda scores: Counter(scores).most_common(1)[0][0]}


def attempts(cases):
    return [
        {"id": f"c{case}", "repeat": str(repeat + 1), "score": float(score)}
        for case, scores in enumerate(cases)
        for repeat, score in enumerate(scores)
    ]


def repeated(**score):
    return plan(score=score, evidence={"repeat": "repeat"})


def drawn(seed, repeats, highest=3):
    return np.random.default_rng(seed).integers(0, highest + 1, (30, repeats)).tolist()


def pool_of(rule, *runs):
    *earlier, own = (evidence(*arms) for arms in runs)
    pool = pooled(rule, [Earlier(seq, one, "valid") for seq, one in enumerate(earlier, 1)], own)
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
    rule = repeated(repeats="sum", cap=6)
    packet = pool_of(rule, (attempts(old), attempts(first)), (attempts(old), attempts(second)))
    assert packet.primary.challenger == pytest.approx(np.mean([min(sum(scores), 6) for scores in first + second]))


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
