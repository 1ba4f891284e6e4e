"""The tables of a report as text, independent of any file format."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphmarl.reports.aggregates import AGGREGATE_TITLES, Aggregates, Estimate
from graphmarl.reports.comparisons import Cell, MethodComparison
from graphmarl.reports.labels import format_count, format_steps
from graphmarl.reports.layout import AxisLabel, ResultMatrix, collect_notes
from graphmarl.reports.metric_definitions import Measure
from graphmarl.reports.published_results import TABLE_NUMBERS
from graphmarl.reports.statistics import MIN_RANKED_SEEDS, has_variance
from graphmarl.reports.thresholds import Thresholds, summarize_crossings

NEAR_BEST = "\N{ALMOST EQUAL TO}"
MAX_METHOD_COLUMNS = 9
MAX_COLUMN_TITLE_LENGTH = 24
_MIN_FILLED_FRACTION = 0.5


class TableCell(NamedTuple):
    """A value, and the smaller lines under it."""

    text: str
    details: Sequence[str] = ()
    is_best: bool = False
    is_missing: bool = False


class Table(NamedTuple):
    """`notes` has the departures that the titles of its rows and columns leave out."""

    title: str
    caption: str
    header: list[str]
    rows: list[tuple[str, list[TableCell]]]
    notes: list[str]


type _Grid = Mapping[tuple[AxisLabel, AxisLabel], TableCell]  # by task and method

_MISSING = TableCell("missing", is_missing=True)


def build_result_tables(
    matrix: ResultMatrix,
    comparisons: Mapping[tuple[AxisLabel, Measure], MethodComparison],
    thresholds: Thresholds | None,
) -> list[Table]:
    """One table per measure, or one per task if that is more compact."""
    grids: dict[str, _Grid] = {
        measure.title: {
            (task, cell.method): _format_cell(cell, matrix.is_all_published)
            for task in matrix.tasks
            for cell in comparisons[task, measure].cells
        }
        for measure in matrix.spec.measures
    }
    captions = dict.fromkeys(grids, f"{_describe_cells(matrix, grids)} {matrix.spec.explanation}")
    if thresholds and thresholds.crossings:
        title = f"Steps to {thresholds.metric.title.removeprefix('Test ')} {thresholds.value:g}"
        grids[title] = {
            key: _format_crossings(*summarize_crossings(values), len(values))
            for key, values in thresholds.crossings.items()
        }
        captions[title] = (
            f"The steps until a test first reaches {thresholds.value:g} are a median over all seeds. Below them are "
            "the training time, if it was recorded, and the number of seeds that reach that value."
        )
    if _needs_table_per_task(matrix):
        caption = " ".join(dict.fromkeys(captions.values()))
        return [_build_task_table(matrix, task, grids, caption) for task in matrix.tasks]
    return [_build_measure_table(matrix, title, grid, captions[title]) for title, grid in grids.items()]


def build_aggregate_tables(aggregates: Aggregates) -> list[Table]:
    methods, caption = list(aggregates.scores), describe_aggregates(aggregates)
    notes = collect_notes([*methods, *aggregates.tasks])
    rows = [
        (method.title, [*map(_format_estimate, zip(*summary, strict=True)), TableCell(str(len(scores)))])
        for (method, summary), scores in zip(aggregates.summaries.items(), aggregates.scores.values(), strict=True)
    ]
    tables = [Table("Aggregates over tasks", caption, ["Method", *AGGREGATE_TITLES, "Seeds per task"], rows, notes)]
    rows = [
        (second.title, [_format_estimate(estimate)])
        for (first, second), estimate in aggregates.improvements.items()
        if first == methods[0]
    ]
    header = ["Y", f"P({methods[0].title} > Y)"]
    return [*tables, Table("Probability of improvement", caption, header, rows, notes)] if rows else tables


def describe_aggregates(aggregates: Aggregates) -> str:
    tasks = ", ".join(task.title for task in aggregates.tasks)
    return (
        f"Scores are the {aggregates.score_title} on {tasks}, for the methods with at least {MIN_RANKED_SEEDS} seeds "
        "on each. Intervals are 95% stratified bootstrap intervals. They are not corrected for multiple comparisons, "
        "and are too narrow with few seeds."
    )


def _describe_cells(matrix: ResultMatrix, grids: Mapping[str, _Grid]) -> str:
    statistic, cells = matrix.options.statistic, [cell for grid in grids.values() for cell in grid.values()]
    sentences = [f"A cell has the {statistic.title} over n seeds and its {statistic.interval_title}."]
    if any(line.startswith("paper") for cell in cells for line in cell.details):
        sentences.append("The paper's value is shown where the settings are the paper's.")
    if any(cell.is_best for cell in cells):
        sentences.append(
            f"Among the methods with at least {MIN_RANKED_SEEDS} seeds, the best is bold, and {NEAR_BEST} marks those "
            "whose mean is not significantly different from it (Welch's t-test at 5%, with Holm's correction over "
            "the pairs of methods on that task)."
        )
    elif len(matrix.methods) > 1 and matrix.spec.headline_metric.better:
        sentences.append(f"Nothing is ranked, since that needs two methods with {MIN_RANKED_SEEDS} seeds each.")
    return " ".join(sentences)


def _needs_table_per_task(matrix: ResultMatrix) -> bool:
    if matrix.options.x_setting:
        return False
    is_sparse = len(matrix.experiments) < _MIN_FILLED_FRACTION * len(matrix.tasks) * len(matrix.methods)
    return matrix.spec.has_table_per_task or (_has_method_rows(matrix) and (is_sparse or len(matrix.tasks) == 1))


def _has_method_rows(matrix: ResultMatrix) -> bool:
    """Whether methods are better as rows, as the settings of a hyperparameter grid are."""
    has_variants = len({method.name for method in matrix.methods}) < len(matrix.methods)
    has_long_titles = any(len(method.title) > MAX_COLUMN_TITLE_LENGTH for method in matrix.methods)
    return (
        len(matrix.methods) > MAX_METHOD_COLUMNS
        or (has_variants and has_long_titles)
        or (has_variants and len(matrix.methods) > len(matrix.tasks))
    )


def _build_measure_table(matrix: ResultMatrix, title: str, grid: _Grid, caption: str) -> Table:
    tasks, methods, notes = matrix.tasks, matrix.methods, collect_notes([*matrix.methods, *matrix.tasks])
    if _has_method_rows(matrix) and not matrix.options.x_setting:
        rows = [(method.title, [grid.get((task, method), _MISSING) for task in tasks]) for method in methods]
        return Table(title, caption, ["Method", *(task.title for task in tasks)], rows, notes)
    rows = [(task.title, [grid.get((task, method), _MISSING) for method in methods]) for task in tasks]
    return Table(title, caption, ["Task (steps)", *(method.title for method in methods)], rows, notes)


def _build_task_table(matrix: ResultMatrix, task: AxisLabel, grids: Mapping[str, _Grid], caption: str) -> Table:
    methods = [method for method in matrix.methods if (task, method) in matrix.experiments]
    absent_names = set(matrix.options.expected_methods) - {method.name for method in methods}
    methods = [method for method in matrix.methods if method in methods or method.name in absent_names]
    rows = [(method.title, [grid.get((task, method), _MISSING) for grid in grids.values()]) for method in methods]
    title = f"Scenario {task.title}" if matrix.spec.has_table_per_task else task.title
    if task.is_paper_protocol and task.name in TABLE_NUMBERS and matrix.spec.has_table_per_task:
        title += f", the paper's Table {TABLE_NUMBERS[task.name]}"
    return Table(title, caption, ["Method", *grids], rows, collect_notes([*methods, task]))


def _format_cell(cell: Cell, is_all_published: bool) -> TableCell:
    def format_number(value: float) -> str:
        return f"{value:z.{cell.measure.digits}f}"

    seed_count, details = len(cell.samples), []
    if not math.isnan(cell.interval[0]):
        details.append("[{}, {}]".format(*map(format_number, cell.interval)))
    elif seed_count > 1 and not has_variance(cell.samples):
        details.append("seeds tie")
    if cell.experiment and (seed_count or cell.experiment.failure_count):
        counts = {"published": 0 if is_all_published else cell.published_count, "failed": cell.experiment.failure_count}
        details.append(", ".join([f"n={seed_count}", *(f"{count} {name}" for name, count in counts.items() if count)]))
        if (version_count := len(cell.experiment.code_descriptions)) > 1:
            details.append(f"{version_count} code versions")
    if cell.paper_value is not None:
        details.append(f"paper {format_number(cell.paper_value)}")
    if not seed_count:
        return _MISSING._replace(details=details)
    return TableCell(format_number(cell.value) + (f" {NEAR_BEST}" if cell.is_near_best else ""), details, cell.is_best)


def _format_crossings(steps: float, seconds: float, reached_count: int, seed_count: int) -> TableCell:
    details = [f"{reached_count} of {format_count(seed_count, 'seed')}"]
    if math.isinf(steps):
        return TableCell("not reached", details)
    if not math.isnan(seconds):
        unit, length = choose_time_unit(seconds)
        details.insert(0, f"{seconds / length:.1f} {unit}")
    return TableCell(format_steps(float(f"{steps:.4g}")), details)


def choose_time_unit(seconds: float) -> tuple[str, int]:
    """A unit for a duration of `seconds`, and its length in seconds."""
    return ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)


def _format_estimate(estimate: Estimate | tuple[float, ...]) -> TableCell:
    value, low, high = estimate
    return TableCell(f"{value:z.2f}", [f"[{low:z.2f}, {high:z.2f}]"])
