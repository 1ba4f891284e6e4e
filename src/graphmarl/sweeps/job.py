"""One run of a sweep, and the directory that records its progress."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmarl.errors import ConfigError
from graphmarl.tracking.run_directory import Run, get_job_run

GB = 10**9
LOG_FILE = "output.txt"
FAILURES_FILE = "failures.txt"
LOCK_FILE = "lock"


@dataclass(frozen=True)
class Job:
    """One seed of one experiment. It can be pickled.

    Attributes:
        experiment_name: A label, which the experiment's other seeds share.
        output_directory: The run's `local_results_path`.
        config: The complete, validated config.
        identity_key: The result of `compute_job_key` when the job was planned.
        overrides: The values that restrict the grid to this job.
        memory_bytes: An estimate of its peak memory.
        is_archived: Whether an archive has it as finished, so that it has no run directory.
        is_published: Whether that archived run is a published one.
        has_other_code_version: Whether it is a new run only because the code has changed.
    """

    experiment_name: str
    output_directory: Path
    config: dict[str, Any]
    identity_key: str
    overrides: dict[str, Any]
    memory_bytes: int
    is_archived: bool = False
    is_published: bool = False
    has_other_code_version: bool = False

    def __str__(self) -> str:
        return f"{self.experiment_name} seed {self.config['seed']}"

    @property
    def run(self) -> Run:
        return get_job_run(self.output_directory)

    @property
    def is_done(self) -> bool:
        try:
            return self.is_archived or self.run.status == "COMPLETED"
        except ConfigError:  # it has not started
            return False

    @property
    def step(self) -> int:
        try:
            return min(self.run.step, self.config["t_max"])
        except FileNotFoundError:
            return 0

    @property
    def failures(self) -> list[str]:
        """The reason for each recorded failure, in this invocation of the sweep or an earlier one."""
        path = self.output_directory / FAILURES_FILE
        return path.read_text(encoding="utf-8", errors="replace").splitlines() if path.exists() else []

    def record_failure(self, reason: str) -> None:
        with (self.output_directory / FAILURES_FILE).open("a", encoding="utf-8") as file:
            print(" ".join(reason.split()), file=file)

    def format_overrides(self) -> list[str]:
        """`overrides` as the arguments that follow `with`."""
        return [
            f"{key}={value if _needs_no_quoting(value) else json.dumps([value], ensure_ascii=False)}"
            for key, value in self.overrides.items()
        ]


def _needs_no_quoting(value: Any) -> bool:
    return isinstance(value, str) and value == value.strip() and value.isprintable() and not set(value) & set(",[\"'")
