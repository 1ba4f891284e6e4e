"""The value of each method on each task, and which methods differ."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphmarl.confidence_intervals import CONFIDENCE
from graphmarl.reports.experiments import Experiment
from graphmarl.reports.layout import AxisLabel, ResultMatrix
from graphmarl.reports.metric_definitions import Measure
from graphmarl.reports.published_results import PAPER_VALUES
from graphmarl.reports.statistics import (
    MIN_RANKED_SEEDS,
    MeanDifference,
    Statistic,
    adjust_p_values,
    has_variance,
    run_welch_test,
)

MAX_PAIRED_METHODS = 20  # with more, each is compared with one reference instead of with all others


@dataclass(eq=False)
class Cell:
    """One measure of one method on one task. `samples` is [seed], and already scaled."""

    task: AxisLabel
    method: AxisLabel
    measure: Measure
    statistic: Statistic
    experiment: Experiment | None
    samples: np.ndarray
    paper_value: float | None
    is_best: bool = False
    is_near_best: bool = False

    @functools.cached_property
    def value(self) -> float:
        return float(self.statistic.compute(self.samples)) if len(self.samples) else math.nan

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        """Within the metric's bounds. NaN unless two seeds differ."""
        if not has_variance(self.samples):
            return math.nan, math.nan
        bounds = np.multiply(self.measure.metric.bounds, self.measure.scale)
        low, high = self.statistic.compute_interval(self.samples).clip(*bounds).tolist()
        return low, high

    @property
    def has_enough_seeds(self) -> bool:
        return len(self.samples) >= MIN_RANKED_SEEDS

    @property
    def published_count(self) -> int:
        series = self.experiment.get_curves(self.measure.metric.name).series if self.experiment else []
        return sum(entry.run.is_published for entry in series)


class PairwiseTest(NamedTuple):
    """`adjusted_p_value` is NaN unless both cells have enough seeds."""

    first: Cell
    second: Cell
    difference: MeanDifference
    adjusted_p_value: float

    @property
    def is_significant(self) -> bool:
        return self.adjusted_p_value < 1 - CONFIDENCE

    @property
    def significance_label(self) -> str:
        """The `verdict` column of comparisons.csv."""
        if math.isnan(self.adjusted_p_value):
            return "too few seeds"
        return "clear" if self.is_significant else "within the noise"


class MethodComparison(NamedTuple):
    """Every method's cell on one task by one measure. The tests are one family for Holm's correction."""

    cells: list[Cell]
    tests: list[PairwiseTest]


def build_comparisons(matrix: ResultMatrix) -> dict[tuple[AxisLabel, Measure], MethodComparison]:
    return {
        (task, measure): _compare_cells([_build_cell(matrix, task, method, measure) for method in matrix.methods])
        for task in matrix.tasks
        for measure in matrix.spec.measures
    }


def _build_cell(matrix: ResultMatrix, task: AxisLabel, method: AxisLabel, measure: Measure) -> Cell:
    experiment, statistic, samples = matrix.experiments.get((task, method)), matrix.options.statistic, np.empty(0)
    if experiment and (curves := experiment.get_curves(measure.metric.name)).series:
        samples = measure.reduce(curves, statistic) * measure.scale
    paper_value = PAPER_VALUES.get((task.name, method.name, measure.metric.name))
    is_comparable = task.is_paper_protocol and method.is_paper_protocol and statistic.name == "mean"
    if paper_value is None or not (measure.has_paper_value and is_comparable):
        return Cell(task, method, measure, statistic, experiment, samples, None)
    return Cell(task, method, measure, statistic, experiment, samples, paper_value * measure.scale)


def _compare_cells(cells: list[Cell]) -> MethodComparison:
    metric, scale = cells[0].measure.metric, cells[0].measure.scale
    present = [cell for cell in cells if len(cell.samples)]
    ranked = [cell for cell in present if cell.has_enough_seeds]
    best = (min if metric.better == "lower" else max)(ranked, key=lambda cell: cell.value, default=None)
    pairs = [pair for pair in itertools.combinations(present, 2) if len(present) <= MAX_PAIRED_METHODS or best in pair]
    differences = {pair: run_welch_test(pair[0].samples, pair[1].samples) for pair in pairs}
    family = [pair for pair in pairs if all(cell.has_enough_seeds for cell in pair)]
    # The best is chosen from the data, so the family is all pairs even where only its own are tested.
    p_values = adjust_p_values([differences[pair].p_value for pair in family], math.comb(len(ranked), 2))
    adjusted, span = dict(zip(family, p_values, strict=True)), scale * (metric.bounds[1] - metric.bounds[0])
    tests = []
    for pair, difference in differences.items():
        low, high = np.clip([difference.low, difference.high], -span, span).tolist()
        tests.append(PairwiseTest(*pair, difference._replace(low=low, high=high), adjusted.get(pair, math.nan)))
    if best and metric.better and len(ranked) > 1:
        distinct = {cell for test in tests if test.is_significant and best in test[:2] for cell in test[:2]}
        for cell in ranked:
            cell.is_best = math.isclose(cell.value, best.value)
            cell.is_near_best = not cell.is_best and cell not in distinct
    return MethodComparison(cells, tests)
