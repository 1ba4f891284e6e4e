"""CSV files. Their column names are stored in published reports, so they only ever gain columns."""

import csv
import io
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from graphmarl.reports.aggregates import AGGREGATE_TITLES, PROFILE_THRESHOLDS
from graphmarl.reports.document import Section
from graphmarl.reports.layout import AxisLabel
from graphmarl.reports.thresholds import summarize_crossings

type Rows = Iterator[Sequence[Any]]

_PROVENANCE_COLUMNS = "published code_versions departures"


def render(sections: Sequence[Section]) -> dict[str, str]:
    """The contents by file name."""
    options = sections[0].matrix.options
    value, x = options.statistic.name, "seconds" if options.x_axis == "time" else "step"
    files = {
        "tables.csv": (_list_cells, f"task method measure {value} low high seeds failed paper {_PROVENANCE_COLUMNS}"),
        "comparisons.csv": (
            _list_tests,
            "task measure first second difference low high p verdict p_holm published departures",
        ),
        "curves.csv": (
            _list_points,
            f"task method metric {x} {value} low high seeds band smooth {_PROVENANCE_COLUMNS}",
        ),
        "runs.csv": (_list_runs, "task method seed fate uid published code departures"),
        "per_seed.csv": (
            _list_seeds,
            "task method seed metric final mean_late best_late threshold steps_to_threshold seconds_to_threshold "
            "uid published code departures",
        ),
        "thresholds.csv": (
            _list_crossings,
            f"task method metric threshold steps seconds reached seeds {_PROVENANCE_COLUMNS}",
        ),
        "aggregates.csv": (_list_aggregates, "method score aggregate value low high seeds tasks departures"),
        "profiles.csv": (_list_profiles, "method score threshold fraction low high departures"),
        "improvement.csv": (_list_improvements, "first second score probability low high departures"),
    }
    contents = {}
    for name, (list_rows, header) in files.items():
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(["backend", *header.split()])
        for section in sections:
            # The others have a `published` column.
            backend = section.matrix.backend if "published" in header else section.title
            writer.writerows(map(format_csv_field, (backend, *row)) for row in list_rows(section))
        contents[name] = text.getvalue()
    return contents


def format_csv_field(value: Any) -> Any:
    """Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    if isinstance(value, float):
        return f"{value:z.8g}" if math.isfinite(value) else ""
    if value is None or isinstance(value, int):
        return value
    text = " ".join(str(value).split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _join_departures(method: AxisLabel, *tasks: AxisLabel) -> str:
    """A task's value of a key, such as `test_interval`, replaces that of the method's recipe."""
    task_departures = dict.fromkeys(departure for task in tasks for departure in task.departures)
    task_keys = {departure.partition("=")[0] for departure in task_departures}
    method_departures = [departure for departure in method.departures if departure.partition("=")[0] not in task_keys]
    return " ".join([*method_departures, *task_departures])


def _join_pair_departures(first: AxisLabel, second: AxisLabel, *tasks: AxisLabel) -> str:
    groups = {"first": _join_departures(first, *tasks), "second": _join_departures(second, *tasks)}
    return "; ".join(f"{name}: {text}" for name, text in groups.items() if text)


def _get_provenance(section: Section, task: AxisLabel, method: AxisLabel) -> tuple[int, int, str]:
    """The counts of published runs and of the user's code versions, and the departures."""
    if not (experiment := section.matrix.experiments.get((task, method))):
        return 0, 0, _join_departures(method, task)
    published_count = sum(member.run.is_published for member in experiment.included)
    return published_count, len(experiment.code_descriptions), _join_departures(method, task)


def _list_cells(section: Section) -> Rows:
    for cell in (cell for comparison in section.comparisons.values() for cell in comparison.cells):
        titles = cell.task.title, cell.method.title, cell.measure.title
        counts = len(cell.samples), cell.experiment.failure_count if cell.experiment else 0
        provenance = _get_provenance(section, cell.task, cell.method)
        yield *titles, cell.value, *cell.interval, *counts, cell.paper_value, *provenance


def _list_tests(section: Section) -> Rows:
    for (task, measure), comparison in section.comparisons.items():
        for test in comparison.tests:
            first, second = test.first.method, test.second.method
            titles = task.title, measure.title, first.title, second.title
            departures = _join_pair_departures(first, second, task)
            provenance = test.first.published_count + test.second.published_count, departures
            yield *titles, *test.difference, test.significance_label, test.adjusted_p_value, *provenance


def _list_points(section: Section) -> Rows:
    options = section.matrix.options
    window, by_time = options.smoothing_window or 1, options.x_axis == "time"
    for metric, (task, method, experiment) in itertools.product(
        section.matrix.spec.plotted_metrics.values(), section.matrix
    ):
        curves = experiment.get_curves(metric.name)
        if curves.series and (curves.has_times or not by_time):
            *columns, band_title = curves.summarize(options.statistic, metric.bounds, window, by_time)
            suffix = len(curves.series), band_title, window, *_get_provenance(section, task, method)
            for point in zip(*(column.tolist() for column in columns), strict=True):
                yield task.title, method.title, metric.name, *point, *suffix


def _list_runs(section: Section) -> Rows:
    for task, method, experiment in section.matrix:
        for member in experiment.runs:
            run, departures = member.run, _join_departures(method, task)
            provenance = run.uid, int(run.is_published), member.code_description, departures
            yield task.title, method.title, run.config.get("seed"), member.inclusion_status, *provenance


def _list_seeds(section: Section) -> Rows:
    statistic, thresholds = section.matrix.options.statistic, section.thresholds
    for (task, method, experiment), metric in itertools.product(section.matrix, section.matrix.spec.metrics):
        if not (curves := experiment.get_curves(metric.name)).series:
            continue
        codes = {member.run.uid: member.code_description for member in experiment.included}
        reducers = curves.select_final_values, curves.select_final_window_means, curves.select_best_in_final_window
        columns = [reduce(statistic).tolist() for reduce in reducers]
        for index, run in enumerate(series.run for series in curves.series):
            final, mean_late, best_late = (column[index] for column in columns)
            crossing: list[Any] = [None] * 3
            if thresholds and thresholds.metric == metric:
                crossing = [thresholds.value, *thresholds.crossings[task, method][index].tolist()]
            values = final, mean_late, best_late if metric.better == "higher" else None, *crossing
            provenance = run.uid, int(run.is_published), codes[run.uid], _join_departures(method, task)
            yield task.title, method.title, run.config.get("seed"), metric.name, *values, *provenance


def _list_crossings(section: Section) -> Rows:
    if thresholds := section.thresholds:
        for (task, method), crossings in thresholds.crossings.items():
            values = thresholds.value, *summarize_crossings(crossings), len(crossings)
            yield task.title, method.title, thresholds.metric.name, *values, *_get_provenance(section, task, method)


def _list_aggregates(section: Section) -> Rows:
    if aggregates := section.aggregates:
        tasks = "; ".join(task.title for task in aggregates.tasks)
        for method, summary in aggregates.summaries.items():
            suffix = len(aggregates.scores[method]), tasks, _join_departures(method, *aggregates.tasks)
            for values in zip(AGGREGATE_TITLES, *summary, strict=True):
                yield method.title, aggregates.score_title, *values, *suffix


def _list_profiles(section: Section) -> Rows:
    if aggregates := section.aggregates:
        for method, profile in aggregates.profiles.items():
            for values in zip(PROFILE_THRESHOLDS, *profile, strict=True):
                yield method.title, aggregates.score_title, *values, _join_departures(method, *aggregates.tasks)


def _list_improvements(section: Section) -> Rows:
    if aggregates := section.aggregates:
        for (first, second), estimate in aggregates.improvements.items():
            departures = _join_pair_departures(first, second, *aggregates.tasks)
            yield first.title, second.title, aggregates.score_title, *map(float, estimate), departures
