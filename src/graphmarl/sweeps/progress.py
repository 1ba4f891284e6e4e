"""The console output of a sweep."""

import sys
import time
from collections.abc import Sequence

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from graphmarl.console import create_console
from graphmarl.sweeps.job import Job
from graphmarl.tracking.summary import format_duration, format_summary_metrics

_LINE_INTERVAL = 60  # seconds between progress lines, where the output is not a terminal
_MAX_LISTED_JOBS = 16


class SweepProgress:
    """Estimates the time left from the remaining steps and the throughput since the sweep started."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._console = create_console(sys.stdout)
        self.live = Live(console=self._console, auto_refresh=False, transient=True)
        self._remaining_steps = _get_remaining_steps([job for job in jobs if not job.is_done])
        self._total_steps, self._job_count = sum(job.config["t_max"] for job in jobs), len(jobs)
        self._finished_count = len(jobs) - len(self._remaining_steps)
        self._initial_remaining_steps = sum(self._remaining_steps.values())
        self._start_time = self._last_line_time = time.monotonic()

    def print_line(self, line: str) -> None:
        self._console.print(line)

    def on_job_finished(self, job: Job) -> None:
        self._finished_count += 1
        del self._remaining_steps[str(job.output_directory)]
        result = ", ".join(format_summary_metrics(job.run.record.get("result") or {}))
        self.print_line(f"{job}: {result} | {self._format_summary()}")

    def on_job_failed(self, job: Job, message: str) -> None:
        self._initial_remaining_steps -= self._remaining_steps.pop(str(job.output_directory))
        self.print_line(message)

    def update(self, running: Sequence[Job], deferred: Sequence[Job]) -> None:
        """`deferred` jobs are waiting for a retry, and another process may be training them."""
        self._remaining_steps |= _get_remaining_steps([*running, *deferred])
        if self._console.is_interactive:
            lines = [f"  {job}: {job.step / job.config['t_max']:.0%}" for job in running[:_MAX_LISTED_JOBS]]
            bar = ProgressBar(self._total_steps, self._total_steps - sum(self._remaining_steps.values()))
            self.live.update(Group(bar, Text("\n".join([self._format_summary(), *lines]))), refresh=True)
        elif time.monotonic() - self._last_line_time > _LINE_INTERVAL:
            self._last_line_time = time.monotonic()
            self.print_line(f"{self._format_summary()} | {len(running)} running")

    def _format_summary(self) -> str:
        counts = f"{self._finished_count} of {self._job_count} finished"
        remaining_steps = sum(self._remaining_steps.values())
        if (trained_steps := self._initial_remaining_steps - remaining_steps) <= 0:
            return counts
        remaining_seconds = remaining_steps * (time.monotonic() - self._start_time) / trained_steps
        return f"{counts}, {format_duration(remaining_seconds)} left"


def _get_remaining_steps(jobs: Sequence[Job]) -> dict[str, int]:
    return {str(job.output_directory): job.config["t_max"] - job.step for job in jobs}
