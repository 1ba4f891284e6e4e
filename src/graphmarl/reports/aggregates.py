"""Aggregates over tasks, performance profiles and the probability of improvement (Agarwal et al., 2021).

Scores are [run, task] matrices, and intervals come from the percentile bootstrap, stratified by task.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from graphmarl.confidence_intervals import CONFIDENCE
from graphmarl.reports.comparisons import MAX_PAIRED_METHODS
from graphmarl.reports.layout import AxisLabel, ResultMatrix
from graphmarl.reports.metric_definitions import Metric
from graphmarl.reports.statistics import CURVE_RESAMPLES, MIN_RANKED_SEEDS, TABLE_RESAMPLES, compute_iqm

AGGREGATE_TITLES = ("Median", "IQM", "Mean", "Optimality gap")
PROFILE_THRESHOLDS = np.linspace(0, 1, 101)
_MAX_BATCH_ELEMENTS = 10**6


class Estimate(NamedTuple):
    """A point estimate and its interval, as arrays of one shape."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Block(NamedTuple):
    """Tasks and methods such that every method has runs on every task."""

    tasks: list[AxisLabel]
    methods: list[AxisLabel]

    @property
    def size(self) -> int:
        return len(self.tasks) * len(self.methods)


@dataclass(frozen=True)
class Aggregates:
    """The headline metric's final values over a block's tasks.

    Attributes:
        scores: By method, the [run, task] scores in [0, 1].
        summaries: By method, one element for each of AGGREGATE_TITLES.
        profiles: By method, the fraction of runs whose score is above each of PROFILE_THRESHOLDS.
        improvements: By pair, the probability that the first method's score is above the second's.
    """

    metric: Metric
    tasks: list[AxisLabel]
    scores: dict[AxisLabel, np.ndarray]
    summaries: dict[AxisLabel, Estimate]
    profiles: dict[AxisLabel, Estimate]
    improvements: dict[tuple[AxisLabel, AxisLabel], Estimate]

    @property
    def score_title(self) -> str:
        title = f"final {self.metric.title.replace('Test', 'test', 1)}"
        return title if _is_score(self.metric) else f"normalized {title}"


def build_aggregates(matrix: ResultMatrix) -> Aggregates | None:
    """None if the metric has no direction, or fewer than two cells have enough seeds."""
    metric = matrix.spec.headline_metric
    block = select_complete_block(matrix, metric.name, MIN_RANKED_SEEDS)
    if block.size < 2 or not metric.better or matrix.options.x_setting:
        return None
    scores = _compute_scores(matrix, block, metric)
    pairs = list(itertools.combinations(block.methods, 2))
    pairs = pairs if len(block.methods) <= MAX_PAIRED_METHODS else pairs[: len(block.methods) - 1]
    return Aggregates(
        metric,
        block.tasks,
        scores,
        {method: estimate_aggregates(values) for method, values in scores.items()},
        {method: estimate_profile(values, PROFILE_THRESHOLDS) for method, values in scores.items()},
        {(first, second): estimate_improvement(scores[first], scores[second]) for first, second in pairs},
    )


def select_complete_block(matrix: ResultMatrix, metric: str, min_seeds: int) -> Block:
    """A block whose cells have `min_seeds`: of those spanned by one task or method, the largest that compares two."""
    cells = {(task, method) for task, method, _ in matrix if matrix.count_seeds(task, method, metric) >= min_seeds}
    task_sets = {tuple(task for task in matrix.tasks if (task, method) in cells): None for method in matrix.methods}
    for task in matrix.tasks:
        methods = [method for method in matrix.methods if (task, method) in cells]
        task_sets[tuple(other for other in matrix.tasks if all((other, method) in cells for method in methods))] = None
    blocks = [
        Block(list(tasks), [method for method in matrix.methods if all((task, method) in cells for task in tasks)])
        for tasks in task_sets
        if tasks
    ]
    return max(blocks, key=lambda block: (len(block.methods) > 1, block.size), default=Block([], []))


def estimate_aggregates(scores: np.ndarray) -> Estimate:
    """The median and the mean are of the tasks' means. The IQM and the optimality gap are of all runs."""

    def compute(samples: np.ndarray) -> np.ndarray:
        task_means, pooled = samples.mean(axis=-2), samples.reshape(*samples.shape[:-2], -1)
        gap = 1 - pooled.clip(max=1).mean(axis=-1)
        return np.array([np.median(task_means, axis=-1), compute_iqm(pooled, axis=-1), task_means.mean(axis=-1), gap])

    return _bootstrap(compute, [scores], TABLE_RESAMPLES, scores.size)


def estimate_profile(scores: np.ndarray, thresholds: np.ndarray) -> Estimate:
    def compute(samples: np.ndarray) -> np.ndarray:
        return np.less.outer(thresholds, samples).mean(axis=(-2, -1))

    return _bootstrap(compute, [scores], CURVE_RESAMPLES, scores.size * len(thresholds))


def estimate_improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The Mann-Whitney probability, averaged over tasks. A tie counts as one half."""

    def compute(first_samples: np.ndarray, second_samples: np.ndarray) -> np.ndarray:
        signs = np.sign(first_samples[..., :, None, :] - second_samples[..., None, :, :])
        return (signs.mean(axis=(-3, -2, -1)) + 1) / 2

    return _bootstrap(compute, [first, second], CURVE_RESAMPLES, first.size * len(second))


def _bootstrap(
    statistic: Callable[..., np.ndarray], matrices: list[np.ndarray], resample_count: int, elements_per_resample: int
) -> Estimate:
    """Resample each task's runs independently. `statistic` takes one [..., run, task] array for each matrix."""
    task_count = matrices[0].shape[1]

    def compute_from_columns(*columns: np.ndarray, axis: int) -> np.ndarray:
        return statistic(*(np.stack(batch, axis=-1) for batch in itertools.batched(columns, task_count, strict=True)))

    interval = stats.bootstrap(
        [column for scores in matrices for column in scores.T],
        compute_from_columns,
        n_resamples=resample_count,
        batch=max(_MAX_BATCH_ELEMENTS // elements_per_resample, 1),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(statistic(*matrices), interval.low, interval.high)


def _is_score(metric: Metric) -> bool:
    return metric.is_rate and metric.better == "higher"


def _compute_scores(matrix: ResultMatrix, block: Block, metric: Metric) -> dict[AxisLabel, np.ndarray]:
    """Each method uses as many seeds on every task, the lowest ones, so that tasks have equal weight.

    A metric that is not a success rate is scaled per task, from its worst value in any test of any run to its best.
    """
    series = {
        method: [matrix.experiments[task, method].get_curves(metric.name).series for task in block.tasks]
        for method in block.methods
    }
    scores = {
        method: np.array([[entry.values[-1] for entry in run] for run in zip(*by_task, strict=False)])
        for method, by_task in series.items()
    }
    if _is_score(metric):
        return scores
    task_values = [
        np.concatenate([entry.values for by_task in series.values() for entry in by_task[index]])
        for index in range(len(block.tasks))
    ]
    lowest, span = np.array([(values.min(), np.ptp(values) or 1) for values in task_values]).T
    scores = {method: (values - lowest) / span for method, values in scores.items()}
    return scores if metric.better == "higher" else {method: 1 - values for method, values in scores.items()}
