"""From stored runs to the files of a report."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphmarl.errors import ConfigError, make_unknown_name_error
from graphmarl.reports.curves import get_test_interval
from graphmarl.reports.document import Section, build_sections
from graphmarl.reports.experiments import group_runs
from graphmarl.reports.formats import csv, html, latex, markdown, marl_eval
from graphmarl.reports.labels import format_value
from graphmarl.reports.layout import ResultMatrix
from graphmarl.reports.metric_definitions import RETURN, TOTAL_RETURN
from graphmarl.reports.options import ReportOptions
from graphmarl.tracking.archive import ArchivedRun
from graphmarl.tracking.files import open_atomic
from graphmarl.tracking.identity import flatten_config, get_identity
from graphmarl.tracking.run_directory import StoredRun, get_last_heartbeat

_FIGURE_SUFFIXES = "curves|success|figure3|aggregates|profiles|improvement"
_MAX_STEP = 2**62

type Warn = Callable[[str], None]


def load_runs(stored_runs: Iterable[StoredRun], metric: str | None, warn: Warn) -> list[ArchivedRun]:
    """Each run once, from its latest copy, with its test metrics and `metric`. Unreadable runs are skipped."""
    runs = []
    for stored in stored_runs:
        try:
            run = _normalize_run(ArchivedRun.from_run(stored, [metric] if metric else []))
            runs.append((get_last_heartbeat(run.record), run.uid, run))
        except (ConfigError, OSError) as error:
            warn(f"Skipped: {error}")
        except KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError:
            warn(f"Skipped: {getattr(stored, 'folder', f'run {stored.id}')} is not a run in PyMARL's layout.")
    return list({uid: run for _, uid, run in sorted(runs, key=lambda entry: entry[0])}.values())


def build_report(runs: Sequence[ArchivedRun], options: ReportOptions, warn: Warn) -> list[Section]:
    """Report the training runs, or the evaluations if they vary the setting on the x axis."""
    runs = [_use_total_return(run, options.metric) for run in runs]
    evaluations = [run for run in runs if run.config.get("evaluate")]
    training_runs = [run for run in runs if not run.config.get("evaluate")]
    if options.x_setting:
        options = replace(options, x_axis=_resolve_setting(options.x_axis, runs), expected_tasks=())
        values = {format_value(flatten_config(run.config).get(options.x_axis)) for run in evaluations}
        runs = evaluations if len(values) > 1 or not training_runs else training_runs
    elif not (runs := training_runs):
        raise ConfigError("There are no training runs, only evaluations. To plot those, give --x a config key.")
    matrices = [ResultMatrix.from_experiments(*item, options) for item in group_runs(runs, options).items()]
    _check_style(matrices, options)
    if options.x_axis == "time":
        _check_times(matrices, warn)
    return build_sections(matrices)


def write_report(title: str, sections: Sequence[Section], output_directory: Path, warn: Warn) -> None:
    texts = {
        "report.html": html.render(title, sections),
        "report.md": markdown.render(title, sections),
        "tables.tex": latex.render(sections),
        "marl_eval.json": marl_eval.render(sections, warn),
    } | csv.render(sections)
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for figure in (figure for section in sections for figure in section.figures):
        files |= {f"{figure.name}.{suffix}": data for suffix, data in figure.files.items()}
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        with open_atomic(output_directory / name) as file:
            file.write(data)
    # A figure of an earlier report would look like one of this report.
    stale_pattern = rf"({'|'.join(section.name for section in sections)})_({_FIGURE_SUFFIXES})(_\d+)?\.(png|pdf)"
    for path in output_directory.iterdir():
        if path.name not in files and re.fullmatch(stale_pattern, path.name):
            path.unlink()


def _normalize_run(run: ArchivedRun) -> ArchivedRun:
    """Raise if the report could not use `run`, so that one bad run does not stop it."""
    run = replace(run, config=run.config | {"t_max": int(run.config["t_max"])})
    if not (
        0 <= run.config["t_max"] < _MAX_STEP and get_test_interval(run) < _MAX_STEP and run.record["status"].strip()
    ):
        raise ValueError
    for curve in run.metrics.values():
        if np.array(curve["steps"], np.int64).shape != np.array(curve["values"], float).shape:
            raise ValueError
    get_identity(run)
    return run


def _use_total_return(run: ArchivedRun, metric: str | None) -> ArchivedRun:
    """With individual rewards, report their sum over agents, unless the user asked for a logged `test_return_mean`."""
    if TOTAL_RETURN not in run.metrics or (metric == RETURN.name and metric in run.metrics):
        return run
    return replace(run, metrics=run.metrics | {RETURN.name: run.metrics[TOTAL_RETURN]})


def _resolve_setting(key: str, runs: Sequence[ArchivedRun]) -> str:
    keys = {key for run in runs for key in get_identity(run).settings}
    for candidate in (key, f"env_args.{key}"):
        if candidate in keys:
            return candidate
    raise make_unknown_name_error("--x value", key, {"steps", "time", *keys})


def _check_style(matrices: Sequence[ResultMatrix], options: ReportOptions) -> None:
    style = options.style
    labels = [label for matrix in matrices for label in (*matrix.methods, *matrix.tasks)]
    for key in (*style.labels, *style.order, *style.colors):
        if not any(label.matches(key) for label in labels):
            raise make_unknown_name_error("method or task in --style", key, {label.default_title for label in labels})
    for axis in (axis for matrix in matrices for axis in (matrix.methods, matrix.tasks)):
        titles = [label.title for label in axis]
        if duplicates := [title for title in titles if titles.count(title) > 1]:
            raise ConfigError(f"Two methods or tasks have the title {duplicates[0]!r}. Give each its own in --style.")


def _check_times(matrices: Sequence[ResultMatrix], warn: Warn) -> None:
    has_times = {
        f"{method.title} on {task.title}": curves.has_times
        for matrix in matrices
        for task, method, experiment in matrix
        if (curves := experiment.get_curves(matrix.spec.headline_metric.name)).series
    }
    if has_times and not any(has_times.values()):
        raise ConfigError("--x time needs timestamps, and these runs have none. Use --x steps.")
    for title in (title for title, is_recorded in has_times.items() if not is_recorded):
        warn(f"Not plotted: {title} has a run without timestamps.")
