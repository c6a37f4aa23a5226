import random

import pytest

from tests.workers.methods.evaluation.support import failures, plan, run


def attempts(again, *, seed=0, cases=120, draw=None):
    """An arm whose cases differ in difficulty. `again(scores, chance)` says whether a case gets another repeat."""
    rng, rows = random.Random(seed), []
    for case in range(cases):
        chance, scores = 0.1 + 0.8 * case / cases, []
        while not scores or again(scores, chance):
            scores.append(draw(rng, chance, len(scores)) if draw else int(rng.random() < chance))
            segment = "hard" if chance < 0.5 else "easy"
            rows.append(
                {"id": f"c{case:03}", "repeat": f"try-{len(scores) + 7}", "score": scores[-1], "segment": segment}
            )
    return rows


def times(count):
    return lambda scores, chance: len(scores) < count


def until_it_passes(scores, chance):
    return not scores[-1] and len(scores) < 6


@pytest.mark.parametrize(
    ("again", "metric", "draw"),
    [
        (until_it_passes, {}, None),
        (lambda scores, _: scores == [0], {}, None),
        (lambda scores, _: len(scores) < (2 if any(scores[:2]) else 5), {"repeats": "pass@2"}, None),
        (lambda scores, _: scores[-1] < 0.5 and len(scores) < 3, {}, lambda rng, *_: rng.random()),
    ],
)
def test_retrying_failures_voids_the_run(again, metric, draw):
    baseline, challenger = attempts(times(2), seed=1, draw=draw), attempts(again, draw=draw)
    packet = run(plan(score=metric), baseline, challenger)
    assert (packet.outcome, list(failures(packet))) == ("INVALID", ["repeats"])
    repeated = {row["id"] for row in challenger if row["repeat"] != "try-8"}
    assert set() < set(failures(packet)["repeats"]) <= repeated
    assert run(plan(score=metric), baseline, challenger[::-1]).result_hash == packet.result_hash


def test_retrying_the_baseline_until_it_fails_voids_the_run():
    baseline = attempts(lambda scores, _: scores[-1] and len(scores) < 4)
    assert "in baseline repeated" in run(plan(), baseline, attempts(times(1), seed=1)).reason


@pytest.mark.parametrize("seed", range(8))
def test_repeats_that_scores_did_not_decide_are_valid(seed):
    coin = random.Random(-seed - 1000)
    baseline = attempts(times(1), seed=100)
    innocent = [
        attempts(times(5), seed=seed),
        attempts(lambda *_: coin.random() < 0.5, seed=seed),
        attempts(lambda scores, chance: len(scores) < (5 if chance < 0.5 else 2), seed=seed),
        attempts(lambda *_: coin.random() < 0.5, seed=seed, draw=lambda rng, _, turn: rng.random() + turn),
        # Failures are tried again, but never change, so the mean is what it would have been.
        attempts(until_it_passes, draw=lambda _, chance, __: int(chance > 0.5)),
    ]
    for challenger in innocent:
        assert not failures(run(plan(evidence={"segment": "s"}), baseline, challenger))


def test_a_total_over_attempts_is_meant_to_include_retries():
    assert not failures(run(plan(score={"repeats": "sum"}), attempts(times(1)), attempts(until_it_passes)))
