"""The JSON layout of marl-eval (Gorsane et al., 2022): environment, task, algorithm, run, step, metric.

Its loader needs the same algorithms on every task, and equal numbers of runs and steps. It lowercases all keys, and
rejects commas in the names of algorithms.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from graphmarl.reports.aggregates import select_complete_block
from graphmarl.reports.curves import SeedCurves
from graphmarl.reports.document import Section
from graphmarl.reports.labels import format_count
from graphmarl.reports.layout import AxisLabel, ResultMatrix
from graphmarl.reports.metric_definitions import RETURN, SUCCESS_RATE, WIN_RATE

_METRIC_NAMES = {WIN_RATE.name: "win_rate", SUCCESS_RATE.name: "success_rate"}


def render(sections: Sequence[Section], warn: Callable[[str], None]) -> str:
    environments = {}
    for section, name in zip(sections, _make_unique(section.title for section in sections), strict=True):
        if tasks := _export_matrix(section.matrix, warn):
            environments[name] = tasks
    return json.dumps(environments, separators=(",", ":"))


def _export_matrix(matrix: ResultMatrix, warn: Callable[[str], None]) -> dict[str, Any]:
    """The complete block with the most runs. Longer curves are thinned evenly to the length of the shortest."""
    headline = matrix.spec.headline_metric.name
    seed_counts = [matrix.count_seeds(task, method, headline) for task, method, _ in matrix]
    blocks = {count: select_complete_block(matrix, headline, count) for count in sorted(set(seed_counts) - {0})}
    if not blocks:
        return {}
    run_count = max(blocks, key=lambda count: (len(blocks[count].methods) > 1, count * blocks[count].size))
    tasks, methods = blocks[run_count]
    if (exported_count := run_count * len(tasks) * len(methods)) < sum(seed_counts):
        warn(
            f"marl_eval.json has {exported_count} of the {sum(seed_counts)} runs on {matrix.backend}, since marl-eval "
            f"needs a full grid: {format_count(len(methods), 'method')}, {format_count(len(tasks), 'task')}, "
            f"{format_count(run_count, 'seed')}."
        )
    cells = [(task, method) for task in tasks for method in methods]
    metrics = [
        name
        for name in dict.fromkeys([*(metric.name for metric in matrix.spec.metrics), RETURN.name])
        if all(matrix.count_seeds(*cell, name) == matrix.count_seeds(*cell, headline) for cell in cells)
    ]
    curves = {cell: {name: matrix.experiments[cell].get_curves(name) for name in metrics} for cell in cells}
    point_count = min(len(by_metric[headline].aligned[0]) for by_metric in curves.values())
    return {
        task_name: {
            method_name: _export_runs(curves[task, method], run_count, point_count)
            for method, method_name in zip(methods, _make_unique(map(_name_label, methods)), strict=True)
        }
        for task, task_name in zip(tasks, _make_unique(map(_name_label, tasks)), strict=True)
    }


def _export_runs(curves: dict[str, SeedCurves], run_count: int, point_count: int) -> dict[str, Any]:
    """`absolute_metrics` holds the final test, since graphmarl does not re-evaluate each run's best policy."""
    all_steps = next(iter(curves.values())).aligned[0]
    steps = all_steps[np.linspace(len(all_steps) - 1, 0, point_count).round().astype(int)[::-1]].tolist()
    runs = {}
    for index in range(run_count):
        series = {_name_metric(name): by_seed.series[index] for name, by_seed in curves.items()}
        values = {name: entry.select_nearest_values(steps).tolist() for name, entry in series.items()}
        run: dict[str, Any] = {
            f"step_{point + 1}": {"step_count": step} | {name: [column[point]] for name, column in values.items()}
            for point, step in enumerate(steps)
        }
        run["absolute_metrics"] = {name: [float(entry.values[-1])] for name, entry in series.items()}
        runs[f"run_{index + 1}"] = run
    return runs


def _name_metric(name: str) -> str:
    return _METRIC_NAMES.get(name) or (name[5:].removesuffix("_mean") if name.startswith("test_") else f"train_{name}")


def _name_label(label: AxisLabel) -> str:
    """The file has no notes, so a name includes the departures that its title leaves out."""
    unnamed = [departure for departure in label.departures if departure not in label.title]
    unnamed = [departure for departure in unnamed if not departure.startswith("t_max=")]
    return (f"{label.title}: {', '.join(unnamed)}" if unnamed else label.title).replace(",", ";")


def _make_unique(names: Iterable[str]) -> list[str]:
    """Number the names that equal an earlier one when lowercased."""
    unique_names: dict[str, str] = {}
    for name in names:
        unique_name = f"{name} #{len(unique_names) + 1}" if name.lower() in unique_names else name
        unique_names[unique_name.lower()] = unique_name
    return list(unique_names.values())
