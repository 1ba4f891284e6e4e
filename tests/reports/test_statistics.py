import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from graphmarl.reports.aggregates import estimate_aggregates, estimate_improvement, estimate_profile
from graphmarl.reports.curves import SeedCurves, Series, smooth_values
from graphmarl.reports.statistics import STATISTICS, adjust_p_values, run_welch_test
from tests.reports.helpers import create_battle, read_csv, run_report, select_fields

# rliable's own outputs. It is not a dependency, since it needs an older pandas.
RLIABLE = json.loads(Path(__file__).with_name("rliable.json").read_text())
SCORES = {name: np.array(scores) for name, scores in RLIABLE["scores"].items()}
MEAN = STATISTICS["mean"]


def assert_matches_rliable(actual, expected, interval_tolerance):
    """Point estimates are exact. Intervals differ by the bootstrap's sampling error."""
    assert np.array(actual[0]) == pytest.approx(np.array(expected[0]), abs=1e-7)
    assert np.array(actual[1:]) == pytest.approx(np.array(expected[1:]), abs=interval_tolerance)


def test_student_interval_has_its_worked_value():
    # The standard deviation is 0.2, and t(0.975, 2) is 4.302653 in the tables.
    half_width = 4.302653 * 0.2 / math.sqrt(3)
    assert MEAN.compute_interval(np.array([0.5, 0.7, 0.9])) == pytest.approx([0.7 - half_width, 0.7 + half_width])
    assert np.isnan(MEAN.compute_interval(np.ones((1, 4)))).all()


def test_welch_test_has_its_worked_value():
    # Both variances are 1, so t = 3 / sqrt(2 / 3) on 4 degrees of freedom, and t(0.975, 4) is 2.776445.
    half_width = 2.776445 * math.sqrt(2 / 3)
    difference = run_welch_test(np.array([4.0, 5, 6]), np.array([1.0, 2, 3]))
    assert difference == pytest.approx((3, 3 - half_width, 3 + half_width, 0.0213116), rel=1e-5)


def test_holm_correction_has_its_worked_values():
    assert adjust_p_values([0.01, 0.04, 0.03, 0.005], 4) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert adjust_p_values([0.5, 0.01], 3) == pytest.approx([1, 0.03])


@pytest.mark.parametrize(
    ("first", "second", "p_value"),
    [([1], [0, 0.1], math.nan), ([0.1] * 3, [0.1] * 7, 1), ([0.1 + 0.2, 0.3], [0.25] * 2, 1 / 3)],
)
def test_samples_without_variance_have_an_exact_p_value(first, second, p_value):
    assert run_welch_test(np.array(first), np.array(second)).p_value == pytest.approx(p_value, nan_ok=True)


@pytest.mark.parametrize(("n_first", "n_second"), [(2, 2), (3, 3), (2, 5), (4, 3)])
def test_tied_samples_get_scipys_permutation_test_and_no_interval(n_first, n_second):
    samples = np.full(n_first, 0.875), np.full(n_second, 0.75)
    expected = stats.permutation_test(samples, lambda x, y: abs(x.mean() - y.mean()), alternative="greater")
    assert run_welch_test(*samples) == pytest.approx((0.125, math.nan, math.nan, expected.pvalue), nan_ok=True)


def test_graphcomm_metric_is_the_best_mean_of_the_last_250k_steps():
    steps, values = np.arange(0, 2_050_001, 10_000), np.zeros((2, 206))
    values[:, 179], values[:, 180], values[:, 190], values[:, 205] = 1, (0.5, 0.7), (1, 0), (0, 0.9)
    curves = SeedCurves([Series(None, steps, steps, row) for row in values], 2_050_000)
    assert curves.select_best_in_final_window(MEAN).tolist() == [0.5, 0.7]
    assert curves.select_final_window_means(MEAN) == pytest.approx([1.5 / 26, 1.6 / 26])


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=20), st.integers(1, 50))
def test_smoothing_equals_the_mean_of_each_window(values, window):
    expected = [
        np.mean(values[max(index - window // 2, 0) : index + (window + 1) // 2]) for index in range(len(values))
    ]
    assert smooth_values(np.array(values), window) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", SCORES)
def test_aggregates_profiles_and_iqm_equal_rliables(name):
    assert_matches_rliable(estimate_aggregates(SCORES[name]), RLIABLE["median_iqm_mean_gap"][name], 0.005)
    profile = estimate_profile(SCORES[name], np.array(RLIABLE["profile_thresholds"]))
    assert_matches_rliable(profile, RLIABLE["profiles"][name], 1.01 / SCORES[name].size)
    iqm, samples = STATISTICS["iqm"], SCORES[name][:, 0]
    assert_matches_rliable(
        [iqm.compute(samples), *iqm.compute_interval(samples)], RLIABLE["first_task_iqm"][name], 0.007
    )


def test_probability_of_improvement_equals_rliables():
    assert_matches_rliable(estimate_improvement(*SCORES.values()), RLIABLE["improvement"], 0.015)


@pytest.mark.usefixtures("without_figures")
def test_reported_aggregates_equal_rliables(results):
    for name, scores in SCORES.items():
        for (seed, task), score in np.ndenumerate(scores):
            map_name, curves = ("3m", "8m", "25m", "2s3z")[task], {"test_battle_won_mean": [0, score]}
            create_battle(results, seed, 0, "qmix", map_name, label=name, curves=curves, t_max=9, test_interval=9)
    run_report()
    for name in SCORES:
        rows = [select_fields(row, "value", "low", "high") for row in read_csv("aggregates.csv", method=name)]
        assert_matches_rliable(np.transpose(rows), RLIABLE["median_iqm_mean_gap"][name], 0.005)
    (row,) = read_csv("improvement.csv", first="first")
    assert_matches_rliable(select_fields(row, "probability", "low", "high"), RLIABLE["improvement"], 0.015)
