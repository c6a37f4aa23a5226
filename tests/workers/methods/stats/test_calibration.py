"""A short, seeded part of benchmarks/calibration.py, through the evaluator."""

import math

import pytest

from benchmarks.calibration_draws import SCENARIOS
from benchmarks.calibration_runs import clustered_cell, confirmations, independent_grid, scenario_rates

DRAWS = 400


def within_noise(limit):
    return limit + 2 * math.sqrt(limit * (1 - limit) / DRAWS)


@pytest.mark.parametrize("cases", [16, 48])
def test_independent_pass_rates_are_calibrated_where_the_textbook_is_not(cases):
    ours, textbook = independent_grid(cases, None).miss
    assert ours < 0.03 and textbook > 0.15


def test_uneven_clusters_are_calibrated_where_the_textbook_is_not():
    sizes = [231, 75, 44, 34, 32, 22, 22, 19, 10, 8, 2, 1]
    ours, textbook = clustered_cell(sizes, (0.005, 0.035, 9), DRAWS, None).miss
    assert ours < within_noise(0.03) and textbook > 0.15


def test_twenty_clusters_keep_their_power():
    assert clustered_cell([20] * 20, (0.13, 0.03, 9), 1500, None).power[0] >= 0.8


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_thirty_units_rarely_mislead(scenario):
    assert scenario_rates(scenario, 30, DRAWS, None).miss[0] < within_noise(0.065)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_three_hundred_units_rarely_mislead_and_keep_most_power(scenario):
    rates = scenario_rates(scenario, 300, DRAWS, None)
    assert rates.miss[0] < within_noise(0.04)
    assert rates.power[0] > 0.72 * rates.power[1]


@pytest.mark.parametrize("family", [(5, 1), (1, 5)], ids=["challengers", "looks"])
def test_more_chances_do_not_mean_more_false_confirmations(family):
    ours, unadjusted = confirmations(*family, 0.0, DRAWS)
    assert ours < within_noise(0.025) < unadjusted
