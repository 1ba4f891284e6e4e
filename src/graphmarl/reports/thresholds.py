"""Steps and time until the headline metric reaches a threshold."""

from dataclasses import dataclass

import numpy as np

from graphmarl.reports.layout import AxisLabel, ResultMatrix
from graphmarl.reports.metric_definitions import DEFAULT_RATE_THRESHOLD, Metric


@dataclass(frozen=True)
class Thresholds:
    """By task and method, `crossings` is [seed, 2]: steps and seconds, both infinite if the seed never gets there."""

    metric: Metric
    value: float
    crossings: dict[tuple[AxisLabel, AxisLabel], np.ndarray]


def build_thresholds(matrix: ResultMatrix) -> Thresholds | None:
    """None unless the user gave a threshold, or the metric is a success rate."""
    metric, options, value = matrix.spec.headline_metric, matrix.options, matrix.options.threshold
    if value is None and metric.is_rate and metric.better == "higher":
        value = DEFAULT_RATE_THRESHOLD
    if value is None or options.x_setting:
        return None
    crossings = {
        (task, method): curves.find_threshold_crossings(value, metric.better == "lower", options.smoothing_window or 1)
        for task, method, experiment in matrix
        if (curves := experiment.get_curves(metric.name)).series
    }
    return Thresholds(metric, value, crossings)


def summarize_crossings(crossings: np.ndarray) -> tuple[float, float, int]:
    """The median steps and seconds over all seeds, and how many seeds reached the threshold.

    A seed that never reaches it counts as the slowest, so the medians are infinite unless more than half do.
    """
    steps, seconds = np.median(crossings, axis=0).tolist()
    return steps, seconds, int(np.isfinite(crossings[:, 0]).sum())
