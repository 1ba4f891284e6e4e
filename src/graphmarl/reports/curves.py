"""One metric of an experiment's seeds: extracting, aligning, smoothing and reducing the curves."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from graphmarl.reports.statistics import Statistic
from graphmarl.tracking.archive import ArchivedRun
from graphmarl.tracking.identity import get_metadata

FINAL_WINDOW_STEPS, FINAL_WINDOW_FRACTION = 250_000, 250 / 2050  # GraphComm's window, and its share of a shorter run
MIN_INTERVAL_SEEDS = 5  # with fewer, a 95% interval at each test fills the plot, so bands show the seeds' range
RANGE_BAND = "range of the seeds"


class Series(NamedTuple):
    """One run's finite values of one metric. The arrays are [point], and `seconds` is NaN if it was not recorded."""

    run: ArchivedRun
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray

    def select_nearest_values(self, steps: ArrayLike) -> np.ndarray:
        return self.values[np.searchsorted((self.steps[1:] + self.steps[:-1]) / 2, steps)]


class CurveSummary(NamedTuple):
    """[point] arrays of a statistic over seeds, and what `low` and `high` are. They are NaN for one seed."""

    x: np.ndarray
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    band_title: str


def extract_series(run: ArchivedRun, metric: str, final_step: int) -> Series:
    """The points of `metric` that were due by `final_step`.

    graphmarl tests at the first episode boundary after each multiple of `test_interval`, and after `t_max`. Its tests
    are placed at those steps. PyMARL's tests drift, since each is timed from the last, so they keep their own steps.
    """
    curve, t_max = run.metrics.get(metric), run.config["t_max"]
    logged_steps = curve["steps"] if curve else []
    steps, values = np.array(logged_steps, np.int64), np.array(curve["values"] if curve else [], float)
    seconds = np.array([run.seconds.get(step, math.nan) for step in logged_steps])
    interval = get_test_interval(run) if metric.startswith("test_") else 1
    due_steps = np.where(steps >= t_max, t_max, steps // interval * interval)
    is_kept = np.isfinite(values) & (due_steps <= final_step)
    return Series(run, (due_steps if get_metadata(run.record) else steps)[is_kept], seconds[is_kept], values[is_kept])


def get_test_interval(run: ArchivedRun) -> int:
    return max(int(run.config.get("test_interval") or 1), 1)


def smooth_values(values: np.ndarray, window: int) -> np.ndarray:
    """The centered moving average along the last axis. Near the ends it averages the points that exist."""
    if window == 1:
        return values
    average = functools.partial(uniform_filter1d, size=min(window, 2 * values.shape[-1]), mode="constant")
    return (average(values) / average(np.ones(values.shape[-1]))).clip(values.min(), values.max())


@dataclass(frozen=True)
class SeedCurves:
    """A nonempty series for each seed that logged the metric. The `select_` methods return [seed] values."""

    series: list[Series]
    final_step: int

    @functools.cached_property
    def aligned(self) -> tuple[np.ndarray, np.ndarray]:
        """The [point] steps of the seed with the fewest points, and the [seed, point] values nearest to them."""
        steps = min((series.steps for series in self.series), key=len)
        return steps, np.array([series.select_nearest_values(steps) for series in self.series])

    @property
    def has_times(self) -> bool:
        return all(np.isfinite(series.seconds).all() for series in self.series)

    def select_best_in_final_window(self, statistic: Statistic) -> np.ndarray:
        """The values at the test of the final window at which `statistic` is highest."""
        steps, values = self.aligned
        window = values[:, self._get_final_window(steps)]
        return window[:, statistic.compute(window).argmax()]

    def select_final_window_means(self, statistic: Statistic) -> np.ndarray:
        return np.array([series.values[self._get_final_window(series.steps)].mean() for series in self.series])

    def select_final_values(self, statistic: Statistic) -> np.ndarray:
        return np.array([series.values[-1] for series in self.series])

    def find_threshold_crossings(self, threshold: float, lower_is_better: bool, window: int) -> np.ndarray:
        """[seed, 2]: the step and the seconds of the first point that reaches `threshold`, or infinity."""
        crossings = np.full((len(self.series), 2), np.inf)
        for crossing, series in zip(crossings, self.series, strict=True):
            values = smooth_values(series.values, window)
            is_reached = np.isclose(values, threshold) | (values < threshold if lower_is_better else values > threshold)
            if is_reached.any():
                crossing[:] = series.steps[is_reached.argmax()], series.seconds[is_reached.argmax()]
        return crossings

    def summarize(self, statistic: Statistic, bounds: tuple[float, float], window: int, by_time: bool) -> CurveSummary:
        """Smooth each seed over `window` points, and summarize the seeds. Time ends with the fastest seed."""
        x, values = self.aligned
        if by_time:
            x = min((series.seconds for series in self.series), key=lambda seconds: seconds[-1])
            values = np.array([np.interp(x, series.seconds, series.values) for series in self.series])
        return summarize_seeds(x, smooth_values(values, window), statistic, bounds)

    def _get_final_window(self, steps: np.ndarray) -> np.ndarray:
        """A mask of `steps` that always includes the last one."""
        length = min(FINAL_WINDOW_STEPS, round(FINAL_WINDOW_FRACTION * self.final_step))
        return steps >= min(self.final_step - length, steps[-1])


def summarize_seeds(
    x: np.ndarray, values: np.ndarray, statistic: Statistic, bounds: tuple[float, float]
) -> CurveSummary:
    """`statistic` of the [seed, point] `values`, in a band that stays within `bounds`."""
    if 1 < len(values) < MIN_INTERVAL_SEEDS and statistic.name != "median":
        return CurveSummary(x, statistic.compute(values), values.min(axis=0), values.max(axis=0), RANGE_BAND)
    low, high = statistic.compute_interval(values).clip(*bounds)
    return CurveSummary(x, statistic.compute(values), low, high, statistic.interval_title if len(values) > 1 else "")
