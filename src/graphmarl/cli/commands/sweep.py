import contextlib
import importlib.util
import os
import pkgutil
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from graphmarl.cli.arguments import parse_with_arguments
from graphmarl.errors import ConfigError
from graphmarl.sweeps.executors import MAX_JOBS, Executor, LocalExecutor
from graphmarl.sweeps.grid import Grid
from graphmarl.sweeps.job import GB, Job
from graphmarl.sweeps.job_process import LaunchOptions
from graphmarl.sweeps.plan import PlanOptions, plan_jobs
from graphmarl.sweeps.progress import SweepProgress
from graphmarl.sweeps.scheduler import run_jobs
from graphmarl.tracking.mongo.connection import open_database, resolve_mongo_url

# Ray reads these when it is imported. By default it retries a wrong address for over ten minutes.
_RAY_TIMEOUTS = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": "5"}


def run(options: Namespace) -> int:
    _validate_options(options)
    grid = Grid.load(options.sweep, _parse_overrides(options))
    is_local = not (options.ray or options.dry_run)
    jobs = plan_jobs(grid, PlanOptions(tuple(options.plugin), options.published, options.pool_code_versions, is_local))
    jobs = [replace(job, memory_bytes=int(options.memory * GB)) for job in jobs] if options.memory else jobs
    progress, summary = SweepProgress(jobs), _summarize_plan(grid, jobs)
    if options.dry_run:
        print(summary, file=sys.stderr)
        sys.stdout.writelines(f"{_format_job_command(options, job)}\n" for job in jobs if not job.is_done)
        return 0
    launch_options = LaunchOptions(tuple(options.plugin), resolve_mongo_url(options.mongo_db), options.retries + 1)
    if launch_options.mongo_url:
        open_database(launch_options.mongo_url).client.close()
    progress.print_line(summary)
    try:
        executor = _create_executor(options, grid.output_directory, launch_options, progress.print_line)
        with contextlib.closing(executor), progress.live:
            failed_jobs = run_jobs(jobs, executor, launch_options.max_failures, progress)
    except KeyboardInterrupt:
        progress.print_line("Stopped. The same command continues the sweep.")
        raise
    if failed_jobs:
        progress.print_line(
            f"{len(failed_jobs)} of {len(jobs)} runs did not finish. Fix the cause and repeat the command. "
            f"A run with no retries left also needs --retries above {options.retries}."
        )
    source = str(grid.output_directory) if "local_results_path" in grid.overridden_keys else options.sweep
    command = shlex.join(["graphmarl", "report", source, *_format_selection_flags(options)])
    progress.print_line(f"For the tables and curves: {command}")
    return int(bool(failed_jobs))


def _summarize_plan(grid: Grid, jobs: list[Job]) -> str:
    finished_count, published_count = sum(job.is_done for job in jobs), sum(job.is_published for job in jobs)
    lines = [
        f"Sweep {grid.name}: {len(jobs)} runs, of which {finished_count} have finished, in {grid.output_directory}"
    ]
    if published_count:
        lines.append(f"{published_count} of the finished runs are published runs, not trained here.")
    if count := sum(job.has_other_code_version for job in jobs):
        lines.append(
            f"{count} runs were trained before with other code, and are trained again. "
            "--pool-code-versions counts the earlier ones."
        )
    return "\n".join(lines)


def _validate_options(options: Namespace) -> None:
    limits = {"jobs": (1, MAX_JOBS), "retries": (0, 1000), "memory": (0.01, 100_000), "gpus": (0.001, 1)}
    for name, (minimum, maximum) in limits.items():
        if (value := getattr(options, name)) is not None and not minimum <= value <= maximum:
            raise ConfigError(f"--{name} should be from {minimum} to {maximum}, not {value}.")
    if options.ray and not importlib.util.find_spec("ray"):
        raise ConfigError("--ray needs Ray. Run: pip install ray")


def _parse_overrides(options: Namespace) -> dict[str, str]:
    leading_arguments, overrides, recipes = parse_with_arguments(options.arguments)
    if unexpected_arguments := leading_arguments + recipes[1:]:
        raise ConfigError(f"Unexpected {unexpected_arguments[0]!r}. Write settings as: with KEY=VALUE,VALUE")
    files = {"config": options.config, "env_config": options.env_config, "recipe": "".join(recipes)}
    return overrides | {key: value for key, value in files.items() if value}


def _create_executor(
    options: Namespace, output_directory: Path, launch_options: LaunchOptions, log: Callable[[str], None]
) -> Executor:
    if not options.ray:
        return LocalExecutor(launch_options, options.jobs)
    for name, value in _RAY_TIMEOUTS.items():
        os.environ.setdefault(name, value)
    ray_executor = pkgutil.resolve_name("graphmarl.sweeps.ray_executor:RayExecutor")  # Ray is an extra
    return ray_executor(options.ray, output_directory, launch_options, options.jobs, options.gpus, log)


def _format_selection_flags(options: Namespace) -> list[str]:
    return ["--published"] * options.published + ["--pool-code-versions"] * options.pool_code_versions


def _format_job_command(options: Namespace, job: Job) -> str:
    """The sweep restricted to one job, so that this command also skips, resumes and never duplicates the run."""
    program = [sys.executable, *(["-m", "graphmarl"] if Path(sys.argv[0]).name == "__main__.py" else sys.argv[:1])]
    flags = [f"--plugin={plugin}" for plugin in options.plugin] + [f"--retries={options.retries}"]
    flags += [f"--memory={options.memory}"] * bool(options.memory) + _format_selection_flags(options)
    return shlex.join([*program, "sweep", options.sweep, *flags, "with", *job.format_overrides()])
