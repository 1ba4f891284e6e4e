"""The contents of a report: for each back end, a section of tables and figures."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphmarl.reports.aggregates import Aggregates, build_aggregates
from graphmarl.reports.comparisons import MethodComparison, build_comparisons
from graphmarl.reports.figures.aggregates import draw_aggregate_figures
from graphmarl.reports.figures.canvas import RenderedFigure, use_figure_style
from graphmarl.reports.figures.curves import draw_curve_figures
from graphmarl.reports.inclusion import INCLUDED
from graphmarl.reports.layout import AxisLabel, ResultMatrix, collect_notes
from graphmarl.reports.metric_definitions import Measure
from graphmarl.reports.tables import Table, build_aggregate_tables, build_result_tables
from graphmarl.reports.thresholds import Thresholds, build_thresholds


@dataclass(frozen=True)
class Section:
    """`name` is the prefix of its figures' file names."""

    name: str
    matrix: ResultMatrix
    comparisons: dict[tuple[AxisLabel, Measure], MethodComparison]
    thresholds: Thresholds | None
    aggregates: Aggregates | None
    tables: list[Table]
    figures: list[RenderedFigure]

    @property
    def title(self) -> str:
        return self.matrix.title

    @property
    def departure_notes(self) -> list[str]:
        return collect_notes([*self.matrix.methods, *self.matrix.tasks])

    @property
    def pooled_versions(self) -> list[str]:
        return [
            f"{method.title} on {task.title}: {'; '.join(experiment.code_descriptions)}"
            for task, method, experiment in self.matrix
            if len(experiment.code_descriptions) > 1
        ]

    @property
    def excluded_runs(self) -> list[str]:
        return [
            f"{method.title} on {task.title}, {'published ' if run.is_published else ''}seed {run.config.get('seed')}: "
            f"{status}"
            for task, method, experiment in self.matrix
            for run, _, status in experiment.runs
            if status != INCLUDED
        ]

    @property
    def lists(self) -> dict[str, list[str]]:
        """The nonempty lists that follow the tables, by heading."""
        lists = {
            "Departures from the shipped config": self.departure_notes,
            "Pooled code versions": self.pooled_versions,
            "Runs left out": self.excluded_runs,
        }
        return {heading: lines for heading, lines in lists.items() if lines}

    def iterate_tables(self) -> Iterator[tuple[Table, str]]:
        """Each table, with its caption unless that repeats the previous one."""
        for previous, table in zip([None, *self.tables], self.tables, strict=False):
            yield table, "" if previous and previous.caption == table.caption else table.caption


def build_sections(matrices: Iterable[ResultMatrix]) -> list[Section]:
    sections: list[Section] = []
    for matrix in matrices:
        name = re.sub(r"[^A-Za-z0-9]+", "_", matrix.backend.partition(" (")[0])[:40]
        if any(section.name.lower() == name.lower() for section in sections):
            name += f"_{len(sections) + 1}"
        comparisons, thresholds, aggregates = (
            build_comparisons(matrix),
            build_thresholds(matrix),
            build_aggregates(matrix),
        )
        tables = build_result_tables(matrix, comparisons, thresholds)
        with use_figure_style(matrix.options.style):
            figures = list(draw_curve_figures(matrix, name))
            if aggregates:
                tables += build_aggregate_tables(aggregates)
                figures += draw_aggregate_figures(matrix, aggregates, name)
        sections.append(Section(name, matrix, comparisons, thresholds, aggregates, tables, figures))
    return sections
