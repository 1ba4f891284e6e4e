"""Statistics over seeds, their intervals, and tests of the difference between two methods."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from graphmarl.confidence_intervals import CONFIDENCE

MIN_RANKED_SEEDS = 3  # with fewer, a method is neither ranked nor bootstrapped
TABLE_RESAMPLES, CURVE_RESAMPLES = 20_000, 2_000
_TRIMMED_FRACTION = 0.25
_POINTS_PER_CHUNK = 1_000


class Statistic(NamedTuple):
    """A summary over seeds. Both functions take [seed, ...] samples, and the interval is [2, ...] or NaN."""

    name: str
    title: str
    interval_title: str
    compute: Callable[[np.ndarray], np.ndarray]
    compute_interval: Callable[[np.ndarray], np.ndarray]


def compute_iqm(samples: np.ndarray, axis: int = 0) -> np.ndarray:
    """The interquartile mean: the mean without the lowest and the highest quarter, rounded down."""
    return stats.trim_mean(samples, _TRIMMED_FRACTION, axis=axis)


def has_variance(samples: np.ndarray) -> bool:
    """Rates are counts of few episodes, so seeds often tie by chance. A tie is no estimate of their variance."""
    return len(samples) > 1 and not math.isclose(samples.min(), samples.max())


def _compute_student_interval(samples: np.ndarray) -> np.ndarray:
    if (count := len(samples)) < 2:
        return _make_undefined_interval(samples)
    half_width = stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * samples.std(axis=0, ddof=1) / math.sqrt(count)
    return samples.mean(axis=0) + np.multiply.outer([-1, 1], half_width)


def _compute_quartiles(samples: np.ndarray) -> np.ndarray:
    return np.quantile(samples, [0.25, 0.75], axis=0) if len(samples) > 1 else _make_undefined_interval(samples)


def _compute_iqm_interval(samples: np.ndarray) -> np.ndarray:
    """The percentile bootstrap. Resampling ranks makes each resample's IQM linear in the sorted samples."""
    if len(samples) < MIN_RANKED_SEEDS:
        return _make_undefined_interval(samples)
    weights = _draw_iqm_weights(len(samples), TABLE_RESAMPLES if samples.ndim == 1 else CURVE_RESAMPLES)
    points = np.sort(samples, axis=0).reshape(len(samples), -1).T
    chunks = np.array_split(points, math.ceil(len(points) / _POINTS_PER_CHUNK))
    tail_count = round((1 - CONFIDENCE) / 2 * len(weights))
    # Sorting is several times faster than np.quantile's partitioning.
    intervals = [np.sort(chunk @ weights.T)[:, [tail_count, -1 - tail_count]].T for chunk in chunks]
    return np.concatenate(intervals, axis=1).reshape(2, *samples.shape[1:])


@functools.lru_cache(maxsize=16)
def _draw_iqm_weights(seed_count: int, resample_count: int) -> np.ndarray:
    """[resample, rank]: the weight of each rank in the IQM of a resample."""
    counts = np.random.default_rng(0).multinomial(seed_count, [1 / seed_count] * seed_count, resample_count)
    trimmed = int(_TRIMMED_FRACTION * seed_count)
    kept_so_far = counts.cumsum(axis=1).clip(trimmed, seed_count - trimmed)
    return np.diff(kept_so_far, prepend=trimmed) / (seed_count - 2 * trimmed)


def _make_undefined_interval(samples: np.ndarray) -> np.ndarray:
    return np.full((2, *samples.shape[1:]), np.nan)


STATISTICS = {
    statistic.name: statistic
    for statistic in (
        Statistic("mean", "mean", "95% t interval", lambda samples: samples.mean(axis=0), _compute_student_interval),
        Statistic("median", "median", "quartiles", functools.partial(np.median, axis=0), _compute_quartiles),
        Statistic("iqm", "interquartile mean", "95% bootstrap interval", compute_iqm, _compute_iqm_interval),
    )
}


class MeanDifference(NamedTuple):
    """The interval and `p_value` need two samples on each side, and the interval needs variance on one."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def run_welch_test(first: np.ndarray, second: np.ndarray) -> MeanDifference:
    """The first mean minus the second, with Welch's two-sided t-test."""
    difference = float(first.mean() - second.mean())
    if min(len(first), len(second)) < 2:
        return MeanDifference(difference)
    if not (has_variance(first) or has_variance(second)):
        return MeanDifference(difference, p_value=_compute_permutation_p_value(first, second))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # scipy warns if one side's seeds tie
        result = stats.ttest_ind(first, second, equal_var=False)
    low, high = result.confidence_interval(CONFIDENCE)
    return MeanDifference(difference, float(low), float(high), float(result.pvalue))


def _compute_permutation_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """The exact two-sided permutation test of two constant samples."""
    if math.isclose(first[0], second[0]):
        return 1.0
    extreme_count = 2 if len(first) == len(second) else 1
    return extreme_count / math.comb(len(first) + len(second), len(first))


def adjust_p_values(p_values: Sequence[float], family_size: int) -> list[float]:
    """Holm's step-down correction. The family's other tests, if it has any, are taken to have p = 1."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * (family_size - np.arange(len(order))))
    return adjusted.clip(max=1).tolist()
