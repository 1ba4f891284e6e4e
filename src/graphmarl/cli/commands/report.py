import contextlib
import functools
import math
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from graphmarl.config.files import list_builtin_configs
from graphmarl.errors import ConfigError, make_unknown_name_error
from graphmarl.reports.formats.console import print_report
from graphmarl.reports.options import ReportOptions, Style
from graphmarl.reports.report import build_report, load_runs, write_report
from graphmarl.reports.statistics import STATISTICS
from graphmarl.sweeps.grid import Grid
from graphmarl.tracking.archive import (
    ARCHIVE_FILE,
    ArchivedRun,
    add_to_archive,
    find_archived_runs,
    is_published_directory,
    read_archive,
)
from graphmarl.tracking.mongo.connection import open_database, resolve_mongo_url
from graphmarl.tracking.mongo.reader import list_database_runs
from graphmarl.tracking.run_directory import StoredRun, find_runs
from graphmarl.tracking.summary import TASK_KEYS

_DEFAULT_SOURCE = Path("results")


def run(arguments: Namespace) -> None:
    options, warn = _parse_options(arguments), functools.partial(print, file=sys.stderr)
    uses_database = bool(arguments.database or arguments.mongo_db)
    sources = [_resolve_source(name) for name in arguments.sources] or ([] if uses_database else [_DEFAULT_SOURCE])
    paths = [source.output_directory if isinstance(source, Grid) else source for source in sources]
    results_directory = paths[0] if paths and not paths[0].is_file() else _DEFAULT_SOURCE
    if is_published_directory(results_directory):
        results_directory = results_directory.resolve().parent
    output_directory = (arguments.out or results_directory / "report").expanduser()
    if is_published_directory(output_directory) and not arguments.published:
        raise ConfigError(f"{output_directory} is for published results. Choose another --out, or add --published.")

    stored_runs, omitted_count = _find_runs(paths, arguments.published)
    stored_runs += list_database_runs(open_database(resolve_mongo_url(arguments.mongo_db))) if uses_database else []
    if not (runs := load_runs(stored_runs, options.metric, warn)):
        locations = " or ".join([*map(str, paths), *(["the database"] if uses_database else [])])
        hint = f" To report the {omitted_count} published runs there, add --published." if omitted_count else ""
        raise ConfigError(f"There are no training runs in {locations}{' of your own' if hint else ''}.{hint}")
    if arguments.archive and is_published_directory(output_directory):
        runs = [replace(run, is_published=True) for run in runs]
    if options.metric:
        _check_metric(options.metric, runs, stored_runs)
    if len(sources) == 1 and isinstance(sources[0], Grid):
        options = _add_expected_cells(options, sources[0])

    sections = build_report(runs, options, warn)
    write_report(results_directory.resolve().name, sections, output_directory, warn)
    if arguments.archive:
        add_to_archive(output_directory / ARCHIVE_FILE, runs)
    print_report(sections)
    print(f"Report: {output_directory / 'report.html'}, with its other files beside it.")


def _parse_options(arguments: Namespace) -> ReportOptions:
    if arguments.until is not None and not 1 <= arguments.until < 1e15:
        raise ConfigError(f"--until should be a step, such as 1e6, not {arguments.until:g}.")
    if arguments.smooth is not None and arguments.smooth < 0:
        raise ConfigError(f"--smooth should be a number of points, such as 5, not {arguments.smooth}.")
    if arguments.threshold is not None and not math.isfinite(arguments.threshold):
        raise ConfigError(f"--threshold should be a finite number, not {arguments.threshold}.")
    if arguments.better and not arguments.metric:
        raise ConfigError(f"--better {arguments.better} needs --metric.")
    return ReportOptions(
        metric=arguments.metric,
        better=arguments.better,
        statistic=STATISTICS[arguments.statistic],
        x_axis=arguments.x.lower() if arguments.x.lower() in ("steps", "time") else arguments.x,
        smoothing_window=None if arguments.smooth is None else max(arguments.smooth, 1),
        threshold=arguments.threshold,
        until=arguments.until and int(arguments.until),
        pool_code_versions=arguments.pool_code_versions,
        style=Style.load(arguments.style.expanduser()) if arguments.style else Style(),
    )


def _resolve_source(name: str) -> Grid | Path:
    path = Path(name).expanduser()
    if name.lower() in list_builtin_configs("sweeps") or path.suffix.lower() in (".yaml", ".yml"):
        return Grid.load(name, {})
    for candidate in (path, _DEFAULT_SOURCE / name):  # the second is where a user's own sweep of that name is stored
        if candidate.is_dir() or (candidate.is_file() and candidate.suffix.lower() == ".jsonl"):
            return candidate
    if path == _DEFAULT_SOURCE:
        return path
    sweeps = ", ".join(list_builtin_configs("sweeps"))
    raise ConfigError(f"{name} is not a directory, an archive or a sweep. The sweeps are {sweeps}.")


def _find_runs(paths: Sequence[Path], include_published: bool) -> tuple[list[StoredRun], int]:
    """The runs in `paths`, and how many published ones were omitted. Naming an archive asks for all its runs."""
    runs: list[StoredRun] = []
    omitted_uids = set()
    for path in paths:
        if path.is_file():
            runs += read_archive(path)
            continue
        for run in find_archived_runs(path):
            if include_published or not run.is_published or is_published_directory(path):
                runs.append(run)
            else:
                omitted_uids.add(run.uid)
        runs += find_runs(path)
    return runs, len(omitted_uids)


def _check_metric(metric: str, runs: Sequence[ArchivedRun], stored_runs: Sequence[StoredRun]) -> None:
    if any(metric in run.metrics for run in runs):
        return
    names = {name for run in runs for name in run.metrics}
    with contextlib.suppress(ConfigError, OSError):  # the training metrics are only in the stored run
        names.update(stored_runs[-1].metrics)
    raise make_unknown_name_error("metric", metric, names)


def _add_expected_cells(options: ReportOptions, grid: Grid) -> ReportOptions:
    """A sweep's tasks and methods. A user's algorithm file may declare any name, so it is not among them."""
    tasks = [str(task) for key in TASK_KEYS for task in grid.axes.get(f"env_args.{key}", ())]
    tasks = [task for task in tasks if Path(task).suffix.lower() not in (".yaml", ".yml")]
    methods = [name for config in grid.axes["config"] if (name := str(config).lower()) in list_builtin_configs("algs")]
    return replace(options, expected_tasks=tuple(tasks), expected_methods=() if "name" in grid.axes else tuple(methods))
