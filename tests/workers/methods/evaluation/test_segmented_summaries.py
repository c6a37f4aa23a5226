"""Warehouse summaries with a row for each segment."""

import numpy as np
import pytest

from onrecord_workers.methods import stats
from tests.workers.methods.evaluation.support import failures, plan, run, table

SIZES = {"android": 3000, "ios": 1500, "web": 400}
WEIGHTS = {"android": 0.2, "ios": 0.3, "web": 0.5}


def units(seed, rates=(0.2, 0.3, 0.5)):
    rng = np.random.default_rng(seed)
    return {name: (rng.random(n) < rate) * 1.0 for (name, n), rate in zip(SIZES.items(), rates, strict=True)}


def row(values, segment=None):
    figures = {"@n": len(values), "@mean": np.mean(values), "@variance": np.var(values, ddof=1)}
    return {"id": "score", **figures} | ({} if segment is None else {"segment": segment})


def summary(arm):
    return [row(values, segment) for segment, values in arm.items()]


def everyone(arm):
    return np.concatenate(list(arm.values()))


def segmented(**fields):
    return plan(design="randomized", evidence={"summaries": {}, "segment": "platform"}, **fields)


def by_rows(old, new, **fields):
    segments = [name for name, n in SIZES.items() for _ in range(n)]
    arms = (table(everyone(arm).tolist(), prefix, segment=segments) for arm, prefix in ((old, "a"), (new, "b")))
    return run(plan(design="randomized", evidence={"segment": "platform"}, **fields), *arms)


def figures(reading):
    return [reading.n, reading.baseline, reading.challenger, reading.low, reading.high]


def test_the_pooled_reading_includes_the_spread_between_segments():
    rng = np.random.default_rng(0)
    old, new = ({name: rng.gamma(2, n, n) for name, n in SIZES.items()} for _ in range(2))
    whole = run(plan(design="randomized", evidence={"summaries": {}}), [row(everyone(old))], [row(everyone(new))])
    assert figures(run(segmented(), summary(old), summary(new)).primary) == pytest.approx(figures(whole.primary))


def test_rates_read_as_their_rows_do():
    old, new = units(1), units(2, (0.26, 0.36, 0.3))
    fields = {
        "guardrails": {
            "web": {"metric": "score", "segment": "web", "at_least": -0.02},
            "most": {"metric": "score", "compare": "ratio", "across": "segment-median", "at_least": 0.1},
        },
        "reweight": WEIGHTS,
    }
    ours, rows = run(segmented(**fields), summary(old), summary(new)), by_rows(old, new, **fields)
    assert (ours.disposition, ours.guardrails["web"].status) == ("reject-challenger", "breached")
    for packet_part in (
        lambda p: [p.primary, *p.guardrails.values()],
        lambda p: [p.segments[s]["score"] for s in SIZES],
    ):
        for one, other in zip(packet_part(ours), packet_part(rows), strict=True):
            assert figures(one) == pytest.approx(figures(other))
    assert ours.negative_evidence == rows.negative_evidence
    assert (ours.reweighted.estimate, ours.reweighted.drift) == pytest.approx(
        (rows.reweighted.estimate, rows.reweighted.drift)
    )


def test_weights_give_nearly_the_interval_of_the_rows():
    old, new = units(1), units(2)
    ours = run(segmented(weights=WEIGHTS), summary(old), summary(new)).primary
    assert ours.challenger == pytest.approx(sum(WEIGHTS[name] * values.mean() for name, values in new.items()))
    assert figures(ours) == pytest.approx(figures(by_rows(old, new, weights=WEIGHTS).primary), abs=1e-3)


@pytest.mark.parametrize("compare", ["difference", "challenger"])
@pytest.mark.parametrize(
    ("sizes", "rates", "shares"),
    [((2000, 300, 30), (0.05, 0.1, 0.3), (0.2, 0.3, 0.5)), ((100,) * 20, (0.01,) * 20, (0.05,) * 20)],
)
def test_a_weighted_interval_seldom_misses(sizes, rates, shares, compare):
    rng, question = np.random.default_rng(0), stats.Question(compare, paired=False, shares=shares)
    truth = np.dot(rates, shares) if compare == "challenger" else 0

    def arm():
        means = rng.binomial(sizes, rates) / sizes
        return [stats.Moments(n, p, p * (1 - p) * n / (n - 1)) for n, p in zip(sizes, means, strict=True)]

    assert 0.01 < np.mean([stats.from_strata(arm(), arm(), question).low > truth for _ in range(1000)]) < 0.05


@pytest.mark.parametrize(
    ("change", "check", "words"),
    [
        (lambda rows, arm: [*rows, row(everyone(arm), "all")], "segments", "total of the others"),
        (lambda rows, arm: [*rows, row(everyone(arm), "")], "values", "row of totals"),
        (lambda rows, arm: [*rows, rows[0]], "values", "2 rows for score (segment android)"),
        (lambda rows, arm: [*rows, row(arm["web"], "tv")], "weights", "'tv' has no weight"),
    ],
)
def test_rows_that_would_count_wrongly(change, check, words):
    packet = run(segmented(weights=WEIGHTS), *(change(summary(arm), arm) for arm in (units(1), units(2))))
    assert next(iter(failures(packet))) == check
    assert words in packet.reason


@pytest.mark.parametrize(
    ("name", "kept", "counted"),
    [
        ("whole", SIZES, lambda values: np.append(values, [0] * 60)),
        ("whole", ["ios"], lambda values: values),
        ("All platforms", SIZES, lambda values: values[:4000]),
        ("(Total)", ["ios"], lambda values: np.append(values, [0] * 7)),
    ],
)
def test_a_total_need_not_be_the_exact_sum_of_several_segments(name, kept, counted):
    arms = ({segment: units(seed)[segment] for segment in kept} for seed in (1, 2))
    packet = run(segmented(), *([*summary(arm), row(counted(everyone(arm)), name)] for arm in arms))
    assert list(failures(packet)) == ["segments"]


@pytest.mark.parametrize(
    "sizes", [{"a": 900, "b": 900}, {"a": 900, "b": 450, "c": 450}, {"all others": 900, "b": 90}, {"all": 90, "b": 900}]
)
def test_real_segments_are_no_totals(sizes):
    rng = np.random.default_rng(0)
    arms = (summary({name: rng.gamma(2, size=n) for name, n in sizes.items()}) for _ in range(2))
    assert failures(run(segmented(), *arms)) == {}


def test_a_segment_may_be_empty_but_not_left_out():
    old, new = summary(units(1)), summary(units(2))
    lone = {"id": "score", "segment": "tv", "@n": 1, "@mean": 1, "@variance": None}
    assert "n = 0" in run(segmented(), [*old, lone], new).reason
    assert run(segmented(), [*old, lone], [*new, lone | {"@n": 0, "@mean": None}]).primary.n == 9801


def test_the_split_is_checked_overall_and_in_the_primarys_segment():
    old, new = units(1), units(2)
    arms = summary(old), summary(new | {"web": new["web"][:250]})
    assert not failures(run(segmented(), *arms))
    assert list(failures(run(segmented(primary={"segment": "web", "at_least": 0}), *arms))) == ["population"]
    packet = run(segmented(), summary(old), summary(new | {"android": new["android"][:2000]}))
    assert list(failures(packet)) == ["srm"]
    assert "if the split changed during the test" in packet.reason


def test_zero_tolerance_in_a_segment_looks_only_there():
    guardrail = {"metric": "total", "compare": "challenger", "at_most": 0}
    rule = segmented(
        metrics={"total": {"value": "score", "summary": "sum"}},
        guardrails={name: guardrail | {"segment": name} for name in ("ios", "web", "tv")},
    )
    readings = run(rule, summary(units(1)), summary(units(2, (0.2, 0.3, 0)))).guardrails
    assert {name: one.status for name, one in readings.items()} == {
        "ios": "breached",
        "web": "held",
        "tv": "unresolved",
    }
