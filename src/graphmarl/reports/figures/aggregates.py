"""Interval plots of the aggregates and of the probability of improvement, and performance profiles."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from graphmarl.reports.aggregates import AGGREGATE_TITLES, PROFILE_THRESHOLDS, Aggregates
from graphmarl.reports.figures.canvas import (
    MAX_METHODS,
    PAGE_WIDTH,
    RenderedFigure,
    create_figure,
    get_line_styles,
    render_figure,
    wrap_text,
)
from graphmarl.reports.figures.curves import MAX_BANDS
from graphmarl.reports.labels import format_count
from graphmarl.reports.layout import AxisLabel, ResultMatrix

_NARROW_WIDTH, _ROW_HEIGHT, _TITLE_WIDTH = 4.5, 0.2, 2.2  # inches


def draw_aggregate_figures(matrix: ResultMatrix, aggregates: Aggregates, prefix: str) -> Iterator[RenderedFigure]:
    """They show the first MAX_METHODS methods. The tables have all."""
    methods = list(aggregates.scores)[:MAX_METHODS]
    styles, labels = get_line_styles(matrix, methods), [*methods, *aggregates.tasks]
    score_title = aggregates.score_title[0].upper() + aggregates.score_title[1:]
    seed_counts = sorted({len(aggregates.scores[method]) for method in methods})
    seeds = (f"{seed_counts[0]} to " if len(seed_counts) > 1 else "") + format_count(seed_counts[-1], "seed")
    tasks = ", ".join(task.title for task in aggregates.tasks)
    caption = f"{score_title} on {tasks}, with {seeds} per task. Intervals: 95% stratified bootstrap."
    if len(methods) < len(aggregates.scores):
        caption += f" The first {len(methods)} of {len(aggregates.scores)} methods are shown."

    titles = [wrap_text(method.title, _TITLE_WIDTH, matrix.options.style.font_size) for method in methods]
    row_height = _ROW_HEIGHT + 0.12 * max(title.count("\n") for title in titles)
    figure = create_figure(PAGE_WIDTH, 0.7 + row_height * len(methods))
    for index, axes in enumerate(figure.subplots(1, len(AGGREGATE_TITLES), sharey=True, squeeze=False)[0]):
        estimates = {method: [part[index] for part in aggregates.summaries[method]] for method in methods}
        _draw_intervals(axes, estimates, titles, styles)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.set_title(AGGREGATE_TITLES[index])
    yield render_figure(figure, matrix, f"{prefix}_aggregates", caption, labels)

    figure = create_figure(_NARROW_WIDTH if len(methods) <= MAX_BANDS else PAGE_WIDTH, 2.8)
    _draw_profiles(figure.add_subplot(), aggregates, styles, score_title)
    yield render_figure(figure, matrix, f"{prefix}_profiles", caption, labels, styles)

    if len(methods) > 1:
        figure = create_figure(_NARROW_WIDTH, 0.6 + row_height * (len(methods) - 1))
        axes = figure.add_subplot()
        estimates = {method: list(aggregates.improvements[methods[0], method]) for method in methods[1:]}
        _draw_intervals(axes, estimates, titles[1:], styles)
        axes.axvline(0.5, color="0.4", linewidth=0.7, linestyle=":")
        axes.set(xlim=(-0.03, 1.03), xlabel=f"P({titles[0]} > Y)")
        axes.set_ylabel("Y", rotation=0, labelpad=8, verticalalignment="center")
        yield render_figure(figure, matrix, f"{prefix}_improvement", caption, labels)


def _draw_intervals(
    axes: Axes, estimates: dict[AxisLabel, list[Any]], titles: Sequence[str], styles: dict[AxisLabel, dict[str, Any]]
) -> None:
    for row, (method, (value, low, high)) in enumerate(estimates.items()):
        axes.hlines(row, low, high, color=styles[method]["color"], linewidth=7, alpha=0.7)
        axes.plot([value], [row], color="black", marker="|", markersize=9, markeredgewidth=1.1)
    axes.set_yticks(range(len(titles)), titles)
    axes.set_ylim(len(titles) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.spines["left"].set_visible(False)


def _draw_profiles(
    axes: Axes, aggregates: Aggregates, styles: dict[AxisLabel, dict[str, Any]], score_title: str
) -> None:
    for index, (method, style) in reversed(list(enumerate(styles.items()))):
        fractions, low, high = aggregates.profiles[method]
        if len(styles) <= MAX_BANDS:
            axes.fill_between(PROFILE_THRESHOLDS, low, high, color=style["color"], alpha=0.12, linewidth=0)
        axes.plot(PROFILE_THRESHOLDS, fractions, markevery=((2 * index + 1) * 10 // len(styles), 20), **style)
    axes.set(xlim=(0, 1), ylim=(-0.03, 1.03), xlabel=f"{score_title} \N{GREEK SMALL LETTER TAU}")
    axes.set_ylabel("Fraction of runs with score > \N{GREEK SMALL LETTER TAU}")
