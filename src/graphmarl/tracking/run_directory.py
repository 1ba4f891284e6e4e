"""The layout of a run directory, and reading one."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Protocol

from graphmarl.errors import ConfigError
from graphmarl.tracking.curves import Curve
from graphmarl.tracking.files import find_files
from graphmarl.tracking.identity import RecordedRun, get_metadata
from graphmarl.tracking.pymarl_import import read_sacred_curves
from graphmarl.tracking.validation import parse_log_entries, read_config, read_record, read_run_file

FORMAT_VERSION = 3
RECORD_FILE = "run.json"
METRICS_LOG = "metrics.jsonl"
EPISODES_FILE = "episodes.json"
WEIGHTS_FILE = "weights.pt"
STATE_FILE = "state.pt"
HEARTBEAT_TIMEOUT = timedelta(seconds=60)  # Sacred writes a heartbeat every 10 seconds
_TAIL_BYTES = 16_384


class StoredRun(RecordedRun, Protocol):
    """A run in a directory, an archive or the database."""

    @property
    def id(self) -> int: ...

    @property
    def metrics(self) -> dict[str, Curve]: ...


@dataclass(frozen=True)
class Run:
    """A run in the directory `folder`. Properties read it on each access, and raise ConfigError for a corrupt file."""

    folder: Path

    @classmethod
    def find(cls, run: Run | Path | str | int, results: Path | str = "results") -> Run:
        """Find a run by its number under `results`, by its directory, or by its job's directory in a sweep."""
        if isinstance(run, Run):
            return run
        candidates = [Path(results, "sacred", str(run)), Path(results, str(run))] if str(run).isdecimal() else []
        candidates.append(Path(str(run)))
        for directory in map(expand_home, candidates):
            if (directory / RECORD_FILE).is_file():
                return cls(directory.resolve())
        directory = expand_home(str(run)).resolve()
        if directory.parent.name == "runs" and ((job_run := get_job_run(directory)).folder / RECORD_FILE).is_file():
            return job_run
        command = f"graphmarl runs {run}" if directory.is_dir() else "graphmarl runs"
        raise ConfigError(f"There is no run in {candidates[0]}. `{command}` lists the runs.")

    @property
    def id(self) -> int:
        """The directory's number, or 0 if it has been renamed."""
        return int(self.folder.name) if self.folder.name.isdecimal() else 0

    @property
    def config(self) -> dict[str, Any]:
        return read_config(self.folder / "config.json", is_foreign=not get_metadata(self.record))

    @property
    def record(self) -> dict[str, Any]:
        """Sacred's run.json."""
        return read_record(self.folder / RECORD_FILE)

    @property
    def status(self) -> str:
        return self.record["status"]

    @property
    def metrics(self) -> dict[str, Curve]:
        if not (self.folder / METRICS_LOG).exists() and not get_metadata(self.record):
            return read_sacred_curves(self.folder)
        curves: dict[str, Curve] = {}
        self.extend_curves(curves, 0)
        return curves

    def extend_curves(self, curves: dict[str, Curve], offset: int) -> int:
        """Append the metrics log's entries from the byte `offset` on to `curves`, and return the next offset."""
        path = self.folder / METRICS_LOG
        # What follows the last line terminator is empty, or a line that is still being written.
        lines, terminator, _ = read_run_file(path, offset).rpartition(b"\n")
        for entry in parse_log_entries(lines, path, is_whole_file=not offset):
            for name, value in entry["metrics"].items():
                curve = curves.get(name) or curves.setdefault(name, Curve(steps=[], values=[], timestamps=[]))
                curve["steps"].append(entry["step"])
                curve["values"].append(value)
                curve["timestamps"].append(entry["time"])
        return offset + len(lines) + len(terminator)

    @property
    def step(self) -> int:
        """The latest logged step, read from the end of the log alone."""
        with (self.folder / METRICS_LOG).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return max(map(int, re.findall(rb'^{"step": (\d+),', file.read(), re.MULTILINE)), default=0)

    @property
    def per_episode(self) -> list[dict[str, Any]]:
        """For a finished evaluation, the result of each episode."""
        return json.loads(read_run_file(self.folder / EPISODES_FILE))

    @property
    def resume_directory(self) -> Path:
        return self.folder / "resume"

    def get_weights_path(self, step: int) -> Path:
        return self.folder / "checkpoints" / str(step) / WEIGHTS_FILE

    def get_input_path(self, key: str, file_name: str) -> Path:
        """The run's copy of the user's file that `env_args.<key>` names."""
        return self.folder / "inputs" / Path(key).name / Path(file_name).name

    @property
    def checkpoint_paths(self) -> dict[int, Path]:
        """Every file that holds weights, by step."""
        return find_checkpoints(self.resume_directory, STATE_FILE) | find_checkpoints(self.folder / "checkpoints")

    @property
    def weights(self) -> Path | None:
        """The file with the latest weights."""
        return paths[max(paths)] if (paths := self.checkpoint_paths) else None


def expand_home(path: Path | str) -> Path:
    """Unlike `Path.expanduser`, it leaves an unknown `~user` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_job_run(job_directory: Path) -> Run:
    """The run of a sweep's job. Any later run beside it is an evaluation."""
    return Run(job_directory / "sacred" / "1")


def find_runs(directory: Path) -> list[Run]:
    """The runs at any depth, sorted by parent directory and number."""
    runs = [Run(file.parent) for file in find_files(RECORD_FILE, expand_home(directory).resolve())]
    return sorted((run for run in runs if run.folder.name[0] != "."), key=lambda run: (run.folder.parent, run.id))


def find_checkpoints(directory: Path, name: str = WEIGHTS_FILE) -> dict[int, Path]:
    """The files `<directory>/<step>/<name>`, by step."""
    return {int(file.parent.name): file for file in directory.glob(f"*/{name}") if file.parent.name.isdecimal()}


def get_utc_time() -> datetime:
    """The current time as Sacred stores it: UTC, with no time zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def get_last_heartbeat(record: dict[str, Any]) -> datetime:
    """The latest timestamp in a record."""
    times: Iterable[Any] = (record.get(name) for name in ("start_time", "heartbeat", "stop_time"))
    return max((datetime.fromisoformat(str(time)).replace(tzinfo=None) for time in times if time), default=datetime.min)


def get_status(record: dict[str, Any]) -> str:
    """Sacred's status, or DEAD for a RUNNING run with no heartbeat within HEARTBEAT_TIMEOUT."""
    is_dead = record["status"] == "RUNNING" and get_utc_time() - get_last_heartbeat(record) > HEARTBEAT_TIMEOUT
    return "DEAD" if is_dead else record["status"]
