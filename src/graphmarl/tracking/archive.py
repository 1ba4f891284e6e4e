"""Runs reduced to their configs and test curves, small enough to publish: one line of JSON per run."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from graphmarl.errors import ConfigError
from graphmarl.tracking.curves import Curve
from graphmarl.tracking.files import find_files, open_atomic
from graphmarl.tracking.identity import compute_digest, get_metadata
from graphmarl.tracking.run_directory import StoredRun

ARCHIVE_FILE = "archive.jsonl"
ARCHIVE_VERSION = 2
_TIME_KEYS = ("start_time", "heartbeat", "stop_time")
_MILLISECOND_LENGTH = len("2027-01-01T00:00:00.000")  # MongoDB stores no finer timestamps


@dataclass(frozen=True)
class ArchivedRun:
    """A StoredRun without its machine's description, its timestamps and its training metrics.

    Attributes:
        seconds: By step, the training time up to it. Empty if the source has no timestamps.
        is_published: Whether the run is one of the project's published results rather than the user's own.
    """

    id: int
    config: dict[str, Any]
    record: dict[str, Any]
    metrics: dict[str, Curve]
    seconds: dict[int, float] = field(default_factory=dict)
    is_published: bool = False

    @classmethod
    def from_run(cls, run: StoredRun, extra_metrics: Collection[str] = ()) -> ArchivedRun:
        """Keep the test metrics of `run`, and any of `extra_metrics` that it logged."""
        if isinstance(run, ArchivedRun):
            return run
        full_record, all_metrics = run.record, run.metrics
        meta = {key: value for key, value in (full_record.get("meta") or {}).items() if key == "graphmarl"}
        times = {key: str(full_record[key]).replace(" ", "T") for key in _TIME_KEYS if full_record.get(key)}
        record = {"status": full_record["status"], "meta": meta} | times
        metrics = {
            name: Curve(steps=curve["steps"], values=curve["values"], timestamps=[])
            for name, curve in all_metrics.items()
            if name in extra_metrics or _is_archived_metric(name)
        }
        seconds = _compute_training_seconds(record, (all_metrics[name] for name in metrics))
        return cls(run.id, run.config | {"local_results_path": "results"}, record, metrics, seconds)

    @property
    def uid(self) -> str:
        """An identifier that is equal in every copy of a run."""
        start_time = self.record.get("start_time", "")[:19]  # the database keeps fewer decimals than a directory
        return get_metadata(self.record).get("uid") or compute_digest([self.config, start_time])[:32]


def read_archive(path: Path) -> list[ArchivedRun]:
    runs = []
    for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            is_newer = entry["version"] > ARCHIVE_VERSION
            runs += [] if is_newer else [_parse_entry(entry)]
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            raise ConfigError(f"{path}, line {line_number}, is corrupt.") from None
        if is_newer:
            raise ConfigError(f"{path} has archive version {entry['version']}, and needs a newer graphmarl.")
    return runs


def find_archived_runs(directory: Path) -> list[ArchivedRun]:
    """The runs of every archive under `directory`. A run that is published in one of them is published in all."""
    runs = [run for path in find_files(ARCHIVE_FILE, directory) for run in read_archive(path)]
    published_uids = {run.uid for run in runs if run.is_published}
    return [replace(run, is_published=run.uid in published_uids) for run in runs]


def is_published_directory(directory: Path) -> bool:
    return directory.resolve().name == "published"


def add_to_archive(path: Path, runs: Iterable[ArchivedRun]) -> None:
    """Add or update `runs`, and drop none."""
    merged = {run.uid: run for run in (*(read_archive(path) if path.exists() else ()), *runs)}
    with open_atomic(path) as file:
        for run in merged.values():
            file.write(json.dumps(_format_entry(run), separators=(",", ":"), default=str).encode() + b"\n")


def _format_entry(run: ArchivedRun) -> dict[str, Any]:
    return {
        "version": ARCHIVE_VERSION,
        "published": run.is_published,
        "id": run.id,
        "config": run.config,
        "record": run.record,
        "metrics": run.metrics,
        "seconds": list(run.seconds.items()),
    }


def _parse_entry(entry: Mapping[str, Any]) -> ArchivedRun:
    """Version 1 has neither `published` nor `seconds`."""
    metrics = {
        name: Curve(steps=curve["steps"], values=curve["values"], timestamps=[])
        for name, curve in entry["metrics"].items()
    }
    record = entry["record"] | {"status": entry["record"]["status"], "meta": dict(entry["record"]["meta"])}
    seconds = {int(step): float(value) for step, value in entry.get("seconds", ())}
    return ArchivedRun(entry["id"], dict(entry["config"]), record, metrics, seconds, entry.get("published", False))


def _is_archived_metric(name: str) -> bool:
    return name.startswith("test_") and not name.endswith("_std") and not name.startswith("test_dead_")


def _compute_training_seconds(record: Mapping[str, Any], curves: Iterable[Curve]) -> dict[int, float]:
    """By step, the time since the run started, without the time from each last log entry to the next resume."""
    timestamps: dict[int, str] = {}
    for curve in curves:
        timestamps.update(zip(curve["steps"], curve["timestamps"], strict=False))
    if not timestamps or "start_time" not in record:
        return {}
    resume_times = [_parse_time(resume["time"]) for resume in get_metadata(record).get("resumes", ())]
    previous_time, elapsed, seconds = _parse_time(record["start_time"]), 0.0, {}
    for step, timestamp in sorted(timestamps.items()):
        time = _parse_time(timestamp)
        segment_start = max([previous_time, *(resume_time for resume_time in resume_times if resume_time <= time)])
        elapsed += max((time - segment_start).total_seconds(), 0)
        previous_time, seconds[step] = time, round(elapsed, 3)
    return seconds


def _parse_time(timestamp: str) -> datetime:
    return datetime.fromisoformat(timestamp[:_MILLISECOND_LENGTH]).replace(tzinfo=None)
