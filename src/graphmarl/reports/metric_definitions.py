"""Which metrics are reported for each type of task, and how a table's value is computed from the curves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from graphmarl.reports.curves import SeedCurves
from graphmarl.reports.options import ReportOptions
from graphmarl.reports.statistics import Statistic
from graphmarl.tracking.archive import ArchivedRun

RATE_BOUNDS = (0.0, 1.0)
DEFAULT_RATE_THRESHOLD = 0.8


@dataclass(frozen=True)
class Metric:
    """A logged metric. It is not ranked if `better` is None."""

    name: str
    title: str
    better: Literal["higher", "lower"] | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_rate: bool = False


@dataclass(frozen=True)
class Measure:
    """One value per seed, computed from a metric's curves and multiplied by `scale`."""

    title: str
    metric: Metric
    reduce: Callable[[SeedCurves, Statistic], np.ndarray] = SeedCurves.select_final_values
    digits: int = 2
    scale: int = 1
    has_paper_value: bool = False


@dataclass(frozen=True)
class ReportSpec:
    """What a section of the report shows.

    Attributes:
        measures: The first one's metric is the headline metric, which is aggregated over tasks.
        plotted_metrics: By the suffix of the figure's file name.
        has_table_per_task: Whether the measures are always columns, as in SGA-RL's paper, rather than tables.
    """

    measures: tuple[Measure, ...]
    plotted_metrics: dict[str, Metric]
    explanation: str
    has_table_per_task: bool = False

    @property
    def headline_metric(self) -> Metric:
        return self.measures[0].metric

    @property
    def metrics(self) -> list[Metric]:
        return list(dict.fromkeys(measure.metric for measure in self.measures))


WIN_RATE = Metric("test_battle_won_mean", "Test win rate", "higher", RATE_BOUNDS, is_rate=True)
SUCCESS_RATE = Metric("test_success_mean", "Test success rate", "higher", RATE_BOUNDS, is_rate=True)
COLLISION_RATE = Metric("test_collision_mean", "Test collision rate", "lower", RATE_BOUNDS, is_rate=True)
EPISODE_LENGTH = Metric("test_ep_length_mean", "Test episode length", None, (0, math.inf))
STEP_REWARD = Metric("test_step_reward_mean", "Test reward per agent and step")
RETURN = Metric("test_return_mean", "Test return", "higher")
TOTAL_RETURN = "test_total_return_mean"  # logged with common_reward=False, by EPyMARL instead of the return
TEST_METRICS = (WIN_RATE, SUCCESS_RATE, COLLISION_RATE, EPISODE_LENGTH, STEP_REWARD, RETURN)

_FINAL_WINDOW = "Late tests are those of the last 250k steps, or of the last 12% of a run shorter than 2.05M."
BATTLES = ReportSpec(
    (
        Measure("Win rate, best late test", WIN_RATE, SeedCurves.select_best_in_final_window, has_paper_value=True),
        Measure("Win rate, mean of the late tests", WIN_RATE, SeedCurves.select_final_window_means),
        Measure("Win rate, final test", WIN_RATE),
    ),
    {"curves": WIN_RATE},
    f"{_FINAL_WINDOW} The best of them is the metric of GraphComm's Table 1, whose values are from the real game. "
    "It is biased upward, most with few seeds.",
)
FORMATIONS = ReportSpec(
    (
        Measure("Success (%)", SUCCESS_RATE, digits=1, scale=100, has_paper_value=True),
        Measure("Steps", replace(EPISODE_LENGTH, better="lower"), has_paper_value=True),
        Measure("Rewards", STEP_REWARD, has_paper_value=True),
        Measure("Collision (%)", COLLISION_RATE, digits=1, scale=100, has_paper_value=True),
    ),
    {"curves": STEP_REWARD, "success": SUCCESS_RATE},
    "Values are from each run's final test. SGA-RL's paper does not define its task in full, so its values are only a "
    "guide, and its rewards are on another scale. Rewards are per agent and step, and are not ranked: a team that "
    "stays near the ring scores more than one that completes it.",
    has_table_per_task=True,
)


def select_report_spec(runs: Sequence[ArchivedRun], options: ReportOptions) -> ReportSpec:
    """The spec for `options.metric`, or else the most specific one whose metrics all `runs` have logged."""
    if options.metric and (options.metric != WIN_RATE.name or options.better):
        spec = _build_metric_spec(options.metric, runs, options)
    elif options.metric:
        spec = BATTLES
    else:
        logged = set.intersection(*(set(run.metrics) for run in runs))
        specs = (spec for spec in (BATTLES, FORMATIONS) if {metric.name for metric in spec.metrics} <= logged)
        spec = next(specs, None) or _build_metric_spec(RETURN.name, runs, options)
    if options.x_setting:  # an evaluation has only one test
        final_measures = tuple(measure for measure in spec.measures if measure.reduce is SeedCurves.select_final_values)
        return replace(spec, measures=final_measures, explanation="Values are from each run's final test.")
    return spec


def _build_metric_spec(name: str, runs: Sequence[ArchivedRun], options: ReportOptions) -> ReportSpec:
    values = [value for run in runs if name in run.metrics for value in run.metrics[name]["values"] if value]
    lowest, highest = min(values, default=0), max(values, default=0)
    metric = next((metric for metric in TEST_METRICS if metric.name == name), None)
    if metric is None:  # the range of a user's metric is inferred from its values
        bounds = (-math.inf, math.inf) if lowest < 0 else RATE_BOUNDS if highest <= 1 else (0, math.inf)
        metric = Metric(name, name, bounds=bounds)
    metric = replace(metric, better=options.better or metric.better)
    magnitude = float(np.median(np.abs(values))) if values and metric.title == name else 1
    digits = min(max(1 - math.floor(math.log10(magnitude)), 2), 12)
    title = metric.title if metric.title == name else metric.title.removeprefix("Test ").capitalize()
    points = "test" if name.startswith("test_") else "value"
    measures = (
        Measure(f"{title}, mean of the late {points}s", metric, SeedCurves.select_final_window_means, digits),
        Measure(f"{title}, final {points}", metric, digits=digits),
    )
    explanation = _FINAL_WINDOW.replace("tests", f"{points}s")
    if not options.metric and any(TOTAL_RETURN in run.metrics for run in runs):
        explanation += " With common_reward=False, the return is the sum over agents."
    return ReportSpec(measures, {"curves": metric}, explanation)
