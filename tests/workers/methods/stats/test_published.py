"""Each method against values published for it, or against an independent implementation."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats as scipy_stats
from scipy.optimize import brentq

from onrecord_workers.methods import stats
from onrecord_workers.methods.stats import Moments, Question, Sample
from onrecord_workers.methods.stats.contrast import contrast_estimate
from onrecord_workers.methods.stats.critical import critical
from onrecord_workers.methods.stats.rates import paired_rates
from onrecord_workers.methods.stats.score import score_margin
from onrecord_workers.methods.stats.spending import boundaries


def rate(passes, cases):
    return Sample(np.repeat([1.0, 0.0], [passes, cases - passes]))


def bounds(found):
    return found.low, found.high


@pytest.mark.parametrize(
    ("passes", "cases", "published"), [(15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))]
)
def test_wilson(passes, cases, published):
    found = stats.estimate(rate(0, 0), rate(passes, cases), Question("challenger"))
    assert bounds(found) == approx(published, abs=5e-5)


@pytest.mark.parametrize(
    ("new", "old", "published"),
    [
        ((5, 56), (0, 29), (-0.0381, 0.1926)),
        ((56, 70), (48, 80), (0.0524, 0.3339)),
        ((9, 10), (3, 10), (0.1705, 0.8090)),
        ((6, 7), (2, 7), (0.0582, 0.8062)),
        ((0, 10), (0, 20), (-0.1611, 0.2775)),
        ((10, 10), (0, 20), (0.6791, 1)),
    ],
)
def test_newcombe_from_rows_and_from_summaries(new, old, published):
    arms, question = (rate(*old), rate(*new)), Question(paired=False)
    moments = [Moments(len(arm.values), arm.values.mean(), arm.values.var(ddof=1)) for arm in arms]
    assert bounds(stats.estimate(*arms, question)) == approx(published, abs=5e-5)
    assert bounds(stats.from_moments(*moments, question)) == approx(published, abs=5e-5)


@pytest.mark.parametrize(
    ("table", "compare", "published", "digits"),
    [
        ((1, 1, 7, 12), "difference", (-0.517, -0.026), 3),
        ((59, 6, 16, 80), "difference", (-0.1240, -0.0054), 4),
        ((0, 3, 0, 0), "difference", (-0.1230, 1), 4),
        ((8, 3, 1, 2), "difference", (-0.1670, 0.4327), 4),
        ((7, 25, 2, 68), "difference", (0.139, 0.321), 3),
        ((1, 1, 7, 12), "ratio", (0.0653, 0.9069), 4),
        ((59, 6, 16, 80), "ratio", (0.7476, 0.9876), 4),
    ],
)
def test_tango_and_tang_which_the_skewness_term_only_widens(table, compare, published, digits):
    question = Question(compare)
    plain = contrast_estimate(paired_rates(*table, 0.05, skew=False), question, (0, 1))
    assert bounds(plain) == approx(published, abs=10**-digits / 2)
    arms = (Sample(np.repeat(cells, table)) for cells in ([1.0, 0, 1, 0], [1.0, 1, 0, 0]))
    shipped = stats.estimate(*arms, question)
    half_a_case = 0.5 / (sum(table) if compare == "difference" else table[0] + table[2])
    assert plain.low - half_a_case <= shipped.low <= plain.low + 1e-9
    assert plain.high - 1e-9 <= shipped.high <= plain.high + half_a_case


@pytest.mark.parametrize(
    "published",
    [
        (2.9626, 1.9686),
        (3.7103, 2.5114, 1.9930),
        (4.33263, 2.96333, 2.35902, 2.01409),
        (4.8769, 3.3569, 2.6803, 2.2898, 2.0310),
    ],
)
def test_lan_demets(published):
    looks = tuple((look + 1) / len(published) for look in range(len(published)))
    assert boundaries(0.05, looks) == approx(published, abs=2.5e-4)
    assert critical(stats.nominal_alpha(0.05, looks[:2])) == approx(published[1], abs=2.5e-4)


@pytest.mark.parametrize("looks", [(0.01, 0.02, 1.0), (0.3, 0.31, 0.9, 1.0), (0.5, 0.500001, 0.999999, 1.0)])
def test_uneven_looks_spend_alpha(looks):
    steps = np.random.default_rng(0).normal(size=(400_000, len(looks))) * np.sqrt(np.diff(looks, prepend=0))
    limits = [critical(stats.nominal_alpha(0.05, looks[: k + 1])) * math.sqrt(t) for k, t in enumerate(looks)]
    assert (np.abs(steps.cumsum(axis=1)) > limits).any(axis=1).mean() == approx(0.05, abs=0.0012)


def test_challengers_share_alpha():
    assert stats.nominal_alpha(0.05, challengers=5) == approx(0.01)
    assert stats.nominal_alpha(0.05, (0.5,), 5) == stats.nominal_alpha(0.01, (0.5,))


@pytest.mark.parametrize("counts", [(1, 7), (6, 16), (0, 1), (9, 9), (0, 900), (84, 28), (499_000, 501_000)])
def test_mcnemar(counts):
    assert stats.mcnemar_p(*counts) == approx(scipy_stats.binomtest(counts[0], sum(counts)).pvalue, rel=1e-7, abs=0)


@pytest.mark.parametrize("arms", [2, 3, 4, 7, 5000])
def test_sample_ratio(arms):
    shares = np.arange(arms) % 3 + 1
    counts = np.random.default_rng(arms).poisson(500 * shares)
    expected = scipy_stats.chisquare(counts, shares / shares.sum() * counts.sum()).pvalue
    assert stats.sample_ratio_p(counts.tolist(), shares.tolist()) == approx(expected, rel=1e-8)


@pytest.mark.parametrize("df", [1, 2.5, 29.9, 30, 100, 1e6])
@pytest.mark.parametrize("alpha", [0.2, 0.05, 0.001])
def test_critical_values(alpha, df):
    assert critical(alpha, df) == approx(scipy_stats.t.isf(alpha / 2, df), rel=2e-6)


@pytest.mark.parametrize("k", [1, 2, 5])
def test_pass_at_k_averages_every_choice_of_repeats(k):
    choices = [list(itertools.combinations([1] * passes + [0] * (5 - passes), k)) for passes in range(6)]
    passes, repeats = np.arange(6.0), np.full(6, 5.0)
    assert stats.pass_at_k(passes, repeats, k) == approx([np.mean(list(map(any, own))) for own in choices])
    assert stats.all_of_k(passes, repeats, k) == approx([np.mean(list(map(all, own))) for own in choices])
    assert np.isnan(stats.pass_at_k(passes, repeats, 6)).all()


@pytest.mark.parametrize(("q", "n"), [(0.5, 20), (0.95, 100), (0.95, 1000), (0.1, 200)])
def test_quantile_bounds_lie_at_the_binomial_ranks(q, n):
    ranks = Sample(np.arange(1.0, n + 1))
    found = stats.estimate(ranks, ranks, Question("challenger", q))
    assert found.estimate == approx(np.quantile(ranks.values, q))
    assert 0 <= found.low - scipy_stats.binom.ppf(0.025, n, q) <= 1
    assert 0 <= found.high - scipy_stats.binom.ppf(0.975, n, q) <= 1


def test_score_bound_is_where_the_likeliest_distribution_gives_the_critical_value():
    values = np.random.default_rng(0).lognormal(size=40)
    bound = values.mean() + score_margin(values - values.mean(), 1 / 40, 0.0, 1.96**2 / 40)
    gaps = values - bound
    multiplier = brentq(lambda m: (gaps / (1 + m * gaps)).sum(), -(1 - 1e-9) / gaps.max(), 0)
    variance = np.mean(gaps**2 / (1 + multiplier * gaps))
    assert (bound - values.mean()) / math.sqrt(variance / 40) == approx(1.96)
