"""The console output of a run."""

import contextlib
import shlex
import time
from types import TracebackType
from typing import Self

import rich.progress
from rich.console import Console

from graphmarl.tracking.summary import format_duration, format_summary_metrics
from graphmarl.tracking.writer import Metrics, RunWriter
from graphmarl.training.options import RunOptions
from graphmarl.training.resources import get_memory
from graphmarl.training.trainer import Trainer

_GB = 1e9
_SPEED_WINDOW = 300  # seconds: lines are printed just after tests, which would dominate a short window
_MEMORY_CHECK_INTERVAL = 10  # seconds


class ProgressReporter:
    """Shows a live bar on a terminal, and plain lines elsewhere. The run's cout.txt always gets the lines."""

    def __init__(
        self, trainer: Trainer, writer: RunWriter, console: Console, options: RunOptions, latest_test: Metrics
    ) -> None:
        self._trainer, self._writer, self._console, self._options = trainer, writer, console, options
        is_captured = options.sacred_options.get("--capture", "no") != "no"  # the bar would divert that output
        self._has_bar = console.is_interactive and not options.quiet and not is_captured
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(None),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            disable=not self._has_bar,
            refresh_per_second=2,
            speed_estimate_period=_SPEED_WINDOW,
            transient=True,
        )
        self._task = self._bar.add_task("starting", total=trainer.run.t_max, completed=trainer.t_env)
        self._start_time, self._start_step = time.perf_counter(), trainer.t_env
        self._latest_test, self._start_episode = latest_test, trainer.n_episodes
        self._memory_estimate_printed, self._next_memory_check = False, 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._has_bar:
            self._bar.stop()
        trainer, run, is_stored = self._trainer, self._writer.run, not self._options.is_unobserved
        elapsed = time.perf_counter() - self._start_time
        step_count, episode_count = trainer.t_env - self._start_step, trainer.n_episodes - self._start_episode
        totals = f"{step_count:,} steps and {episode_count:,} episodes in {format_duration(elapsed)}"
        if error:
            command = ["graphmarl", "resume", str(run.folder), *(f"--plugin={name}" for name in self._options.plugins)]
            suggestion = f" To continue: {shlex.join(command)}" if is_stored and not trainer.run.evaluate else ""
            self.print_line(f"Stopped after {totals}.{suggestion}")
        elif step_count:
            self.print_line(f"Finished {totals} ({step_count / elapsed:,.0f} steps/s).")
            if "loss" not in run.metrics:
                self.print_line("Nothing was learned: the run ended before its first update. Raise t_max.")
        if not error:
            backend = " on the simulator" if trainer.runner.env.provenance().get("simulated") else ""
            test_count = trainer.run.test_nepisode
            summary = ", ".join(format_summary_metrics(self._latest_test, test_count))
            self.print_line(f"Final test, {test_count} episodes{backend}: {summary}")
        if is_stored and run.weights:
            self.print_line(f"Weights: {run.weights}")
        self.print_line(f"Results: {run.folder}" if is_stored else "The run was unobserved, so nothing was stored.")

    def print_line(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk is reported when a metric or a checkpoint is written
            self._writer.print(line)
        self._console.print(line)

    def on_start(self, messages: list[str]) -> None:
        settings, task = self._trainer.run, self._trainer.runner.env.task_name
        device = "GPU" if settings.use_cuda else f"threads={settings.threads}"
        self.print_line(
            f"Run {self._writer.run.id}: {settings.name} on {settings.env} ({task}), seed {settings.seed}, {device}"
        )
        for message in messages:
            self.print_line(message)

    def on_test(self, metrics: Metrics) -> None:
        if not self._latest_test and not self._trainer.run.evaluate:
            self.print_line(f"Before training: {', '.join(format_summary_metrics(metrics))}")
        self._latest_test = metrics

    def on_iteration(self, prints_line: bool) -> None:
        """Update the bar after an iteration, and also log a line of progress if `prints_line` is set."""
        step, total = self._trainer.t_env, self._trainer.run.t_max
        self._bar.update(self._task, completed=step)
        speed = self._bar.tasks[0].speed or max(step - self._start_step, 1) / (time.perf_counter() - self._start_time)
        throughput = f"{speed:,.0f} steps/s | {format_duration(max(total - step, 0) / speed)} left"
        test_fields = format_summary_metrics(self._latest_test)
        self._bar.update(self._task, description=f"| {throughput} | test {''.join(test_fields[:1])}")
        self._check_memory()
        if prints_line:
            line = f"{step:,}/{total:,} | {throughput} | test {', '.join(test_fields)}"
            (self._writer.print if self._has_bar else self.print_line)(line)

    def _check_memory(self) -> None:
        used, expected = self._trainer.learner.get_memory_usage()
        if not expected or time.monotonic() < self._next_memory_check:
            return
        self._next_memory_check = time.monotonic() + _MEMORY_CHECK_INTERVAL
        if not self._memory_estimate_printed:
            self._memory_estimate_printed = True
            self.print_line(f"With episodes like these, a full replay buffer takes {expected / _GB:.2f} GB.")
        if expected - used > (available := get_memory().available):
            self._next_memory_check = float("inf")
            self.print_line(
                f"Warning: a full replay buffer will take {expected / _GB:.1f} GB, and only "
                f"{(available + used) / _GB:.1f} GB is available. Lower buffer_size."
            )
