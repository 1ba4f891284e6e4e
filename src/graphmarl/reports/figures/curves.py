"""A metric against steps, time or a setting, with one panel per task."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from graphmarl.reports.curves import MIN_INTERVAL_SEEDS, RANGE_BAND, CurveSummary, SeedCurves, summarize_seeds
from graphmarl.reports.figures.canvas import (
    MAX_METHODS,
    PAGE_WIDTH,
    RenderedFigure,
    create_figure,
    get_line_styles,
    render_figure,
    wrap_text,
)
from graphmarl.reports.labels import format_count, format_steps
from graphmarl.reports.layout import AxisLabel, ResultMatrix
from graphmarl.reports.metric_definitions import Metric
from graphmarl.reports.published_results import FIGURE_3_MAPS
from graphmarl.reports.tables import choose_time_unit

MAX_PANELS = 12  # in one figure
MAX_BANDS = 9  # in one panel
_POINTS_PER_WINDOW, _MIN_SMOOTHED_POINTS = 20, 30
_MARKERS_PER_LINE = 5
_MIN_LOG_AXIS_RATIO = 30


class _Line(NamedTuple):
    summary: CurveSummary
    seed_counts: set[int]
    window: int = 1


class _Panel(NamedTuple):
    """`categories` names the x positions if the x axis is a setting that is not numeric."""

    title: str
    tasks: list[AxisLabel]
    lines: dict[AxisLabel, _Line]
    categories: Sequence[str] = ()


def draw_curve_figures(matrix: ResultMatrix, prefix: str) -> Iterator[RenderedFigure]:
    """The figures of each plotted metric, preceded by GraphComm's Figure 3 if that is a subset of the tasks."""
    for suffix, metric in matrix.spec.plotted_metrics.items():
        build_panels = _build_setting_panels if matrix.options.x_setting else _build_curve_panels
        panels = [page for panel in build_panels(matrix, metric) for page in _split_panel(panel)]
        figure_3 = [panel for panel in panels if panel.tasks[0].name in FIGURE_3_MAPS]
        figure_3 = [panel for panel in figure_3 if panel.tasks[0].is_paper_protocol] or figure_3
        if 0 < len(figure_3) < len(panels) and len(_paginate_panels(figure_3)) == 1:
            yield _draw_panels(matrix, f"{prefix}_figure3", figure_3, metric)
        for number, page in enumerate(_paginate_panels(panels), 1):
            yield _draw_panels(matrix, f"{prefix}_{suffix}" + (f"_{number}" if number > 1 else ""), page, metric)


def _build_curve_panels(matrix: ResultMatrix, metric: Metric) -> Iterator[_Panel]:
    options, by_time = matrix.options, matrix.options.x_axis == "time"
    for task, cells in itertools.groupby(matrix, key=lambda cell: cell[0]):
        lines = {}
        for _, method, experiment in cells:
            curves = experiment.get_curves(metric.name)
            if curves.series and (curves.has_times or not by_time):
                window = options.smoothing_window or _choose_window(curves)
                summary = curves.summarize(options.statistic, metric.bounds, window, by_time)
                lines[method] = _Line(summary, {len(curves.series)}, window)
        yield _Panel(task.title, [task], lines)


def _choose_window(curves: SeedCurves) -> int:
    """An odd number of points, about 5% of the curve."""
    point_count = len(curves.aligned[0])
    return 1 if point_count < _MIN_SMOOTHED_POINTS else max(point_count // _POINTS_PER_WINDOW | 1, 3)


def _build_setting_panels(matrix: ResultMatrix, metric: Metric) -> Iterator[_Panel]:
    statistic = matrix.options.statistic
    for title in dict.fromkeys(task.panel_title for task in matrix.tasks if task.panel_title):
        tasks = [task for task in matrix.tasks if task.panel_title == title]
        is_numeric = all(isinstance(task.x_value, float) for task in tasks)
        positions = {task: float(task.x_value) if is_numeric else index for index, task in enumerate(tasks)}
        lines = {}
        for method in matrix.methods:
            points, seed_counts = [], set()
            for task in sorted(tasks, key=positions.__getitem__):
                if seed_count := matrix.count_seeds(task, method, metric.name):
                    values = matrix.experiments[task, method].get_curves(metric.name).select_final_values(statistic)
                    points.append(
                        summarize_seeds(np.array([positions[task]]), values[:, None], statistic, metric.bounds)
                    )
                    seed_counts.add(seed_count)
            if points:
                x, values, low, high = np.concatenate([point[:4] for point in points], axis=1)
                lines[method] = _Line(CurveSummary(x, values, low, high, ""), seed_counts)
        categories = [f"{task.x_value:g}" if isinstance(task.x_value, float) else task.x_value for task in tasks]
        yield _Panel(title, tasks, lines, () if is_numeric else categories)


def _split_panel(panel: _Panel) -> Iterator[_Panel]:
    for lines in itertools.batched(panel.lines.items(), MAX_METHODS, strict=False):
        yield panel._replace(lines=dict(lines))


def _paginate_panels(panels: Sequence[_Panel]) -> list[list[_Panel]]:
    """Pages of at most MAX_PANELS panels and MAX_METHODS methods."""
    pages: list[list[_Panel]] = []
    for panel in panels:
        if pages and len(pages[-1]) < MAX_PANELS and len(_get_methods([*pages[-1], panel])) <= MAX_METHODS:
            pages[-1].append(panel)
        else:
            pages.append([panel])
    return pages


def _get_methods(panels: Sequence[_Panel]) -> set[AxisLabel]:
    return {method for panel in panels for method in panel.lines}


def _draw_panels(matrix: ResultMatrix, name: str, panels: Sequence[_Panel], metric: Metric) -> RenderedFigure:
    style = matrix.options.style
    methods = sorted(_get_methods(panels), key=matrix.methods.index)
    line_styles = get_line_styles(matrix, methods)
    column_count = 2 if len(panels) == 4 else min(len(panels), 3)
    row_count = math.ceil(len(panels) / column_count)
    is_narrow = len(panels) == 1 and len(methods) <= MAX_BANDS
    row_height = {1: 2.6 if is_narrow else 3.6, 2: 2.4, 3: 1.9}[column_count]
    width, height = style.size or (4.5 if is_narrow else PAGE_WIDTH, row_count * row_height)
    figure = create_figure(width, height)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _draw_lines(axes, panel, line_styles, is_setting=bool(matrix.options.x_setting))
        x_title = _format_x_axis(axes, panel, matrix.options.x_axis)
        counts = set().union(*(line.seed_counts for line in panel.lines.values()))
        seeds = (f"{min(counts)} to " if len(counts) > 1 else "") + format_count(max(counts), "seed")
        title = f"{panel.title}, {seeds.replace(' ', '\N{NO-BREAK SPACE}')}"
        axes.set_title(wrap_text(title, width / column_count - 0.15, style.font_size))
        is_lowest = index + column_count >= len(panels)
        axes.set_xlabel(x_title if is_lowest or matrix.options.x_axis == "time" else "")
        axes.set_ylabel("" if index % column_count else wrap_text(metric.title, row_height - 0.3, style.font_size))
        if metric.is_rate:
            axes.set_ylim(-0.03, 1.03)
    labels = [*methods, *(task for panel in panels for task in panel.tasks)]
    caption = _describe_panels(matrix, panels)
    return render_figure(figure, matrix, name, caption, labels, line_styles, keep_height=bool(style.size))


def _draw_lines(axes: Axes, panel: _Panel, line_styles: dict[AxisLabel, dict[str, Any]], is_setting: bool) -> None:
    for index, (method, line) in reversed(list(enumerate(panel.lines.items()))):  # the first lies on top
        (x, values, low, high, _), style = line.summary, line_styles[method]
        if len(panel.lines) <= MAX_BANDS and is_setting:
            axes.vlines(x, low, high, color=style["color"], linewidth=3, alpha=0.3)
        elif len(panel.lines) <= MAX_BANDS:
            fill_color = (style["color"], 0.12 if len(panel.lines) <= 4 else 0.07)
            axes.fill_between(x, low, high, facecolor=fill_color, linewidth=0)
            # Where bands overlap, their edges show which is whose.
            axes.plot(x, low, x, high, color=style["color"], alpha=0.4, linewidth=0.35, zorder=1.5)
        spacing = 1 if is_setting else max(len(x) // _MARKERS_PER_LINE, 1)
        offset = (2 * index + 1) * spacing // (2 * len(panel.lines))  # so that markers of different lines do not meet
        axes.plot(x, values, markevery=(offset, spacing), clip_on=False, **style)


def _format_x_axis(axes: Axes, panel: _Panel, x_axis: str) -> str:
    """Set the ticks, and return the axis's title."""
    x = np.concatenate([line.summary.x for line in panel.lines.values()])
    if x_axis == "steps":
        axes.margins(x=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda steps, _: format_steps(steps)))
        return "Environment steps"
    if x_axis == "time":
        unit, length = choose_time_unit(x.max())
        ticks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, x.max() / length))
        axes.set_xticks(ticks * length, [f"{tick:g}" for tick in ticks])
        axes.set_xlim(0, x.max() or 1)
        return f"Training time ({unit})"
    if panel.categories:
        axes.set_xticks(range(len(panel.categories)), panel.categories)
    elif x.min() > 0 and x.max() >= _MIN_LOG_AXIS_RATIO * x.min():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.minorticks_off()
    return x_axis.removeprefix("env_args.")


def _describe_panels(matrix: ResultMatrix, panels: Sequence[_Panel]) -> str:
    statistic, lines = matrix.options.statistic, [line for panel in panels for line in panel.lines.values()]
    windows = sorted({line.window for line in lines})
    caption = f"Lines: {statistic.title} over seeds"
    if windows[-1] > 1:
        caption += f", with a moving average of {'up to ' if len(windows) > 1 else ''}{windows[-1]} points"
    banded_lines = [line for panel in panels if len(panel.lines) <= MAX_BANDS for line in panel.lines.values()]
    counts = {count for line in banded_lines for count in line.seed_counts if count > 1}
    if counts:
        band = statistic.interval_title
        if statistic.name != "median" and min(counts) < MIN_INTERVAL_SEEDS:
            is_mixed = max(counts) >= MIN_INTERVAL_SEEDS
            band = (
                f"{band}, or the {RANGE_BAND} if there are fewer than {MIN_INTERVAL_SEEDS}" if is_mixed else RANGE_BAND
            )
        caption += f". {'Bars' if matrix.options.x_setting else 'Bands'}: {band}"
    return f"{caption}."
