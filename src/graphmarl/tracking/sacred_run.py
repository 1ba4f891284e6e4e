"""Executing a function as a Sacred experiment, in a new run directory or in that of a stopped run."""

import contextlib
import errno
import logging
import pkgutil
import shutil
import threading
import uuid
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib import util
from pathlib import Path
from typing import IO, Any

from graphmarl.errors import GraphMarlError
from graphmarl.tracking.files import try_lock, write_json
from graphmarl.tracking.run_directory import METRICS_LOG, RECORD_FILE, Run

# Sacred 0.8.7 looks for its optional packages with pkgutil.find_loader, which Python 3.14 removed.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    vars(pkgutil)["find_loader"] = util.find_spec
    from sacred import Experiment
    from sacred.observers import FileStorageObserver

    del vars(pkgutil)["find_loader"]

_LOCK_FILE = "lock"
_SEGMENT_KEYS = ("version", "commit", "packages", "code", "environment")  # recorded again by each resume
_sacred_logger = logging.getLogger(__name__)
_sacred_logger.setLevel(logging.CRITICAL)  # the caller reports progress and errors


def lock_run(run: Run) -> IO[bytes]:
    """Keep other processes from executing `run` until the returned file is closed."""
    if not (lock_file := try_lock(run.folder / _LOCK_FILE)):
        raise GraphMarlError(f"Run {run.folder} is still running in another process.")
    return lock_file


@dataclass(frozen=True)
class NewRun:
    """A run directory to create under `parent`, with a copy of each of `input_files`, by `env_args` key."""

    parent: Path
    input_files: Mapping[str, Path] = field(default_factory=dict)


class _DirectoryObserver(FileStorageObserver):
    """Sacred's file observer, with atomic writes in place of its in-place ones."""

    dir: str

    def __init__(self, parent: Path) -> None:
        super().__init__(parent)
        self._write_lock = threading.Lock()  # the heartbeat has its own thread

    def save_sources(self, ex_info: Any) -> list[Any]:
        """Save none: Sacred would find only this package's files, and `meta.graphmarl.code` identifies the code."""
        return []

    def log_metrics(self, metrics_by_name: Any, info: Any) -> None:
        """Do nothing: RunWriter writes metrics.json, and Sacred's heartbeat would overwrite it with a stale copy."""

    def save_json(self, obj: Any, filename: str) -> None:
        with self._write_lock:
            write_json(Path(self.dir, filename), obj)


class _NewRunObserver(_DirectoryObserver):
    """Fills a hidden directory and then renames it to the next number, so that no reader sees an incomplete run."""

    def __init__(self, new_run: NewRun, cleanup: contextlib.ExitStack) -> None:
        super().__init__(new_run.parent)
        self._new_run, self._cleanup = new_run, cleanup

    def started_event(self, **event: Any) -> str:
        draft = Run(self._new_run.parent / f".{uuid.uuid4().hex}")
        self._cleanup.callback(shutil.rmtree, draft.folder, ignore_errors=True)  # it remains only after a failure
        super().started_event(**event | {"_id": draft.folder.name})
        for name, text in ((METRICS_LOG, ""), ("metrics.json", "{}"), ("info.json", "{}")):
            (draft.folder / name).write_text(text)
        for key, source in self._new_run.input_files.items():
            (copy := draft.get_input_path(key, source.name)).parent.mkdir(parents=True)
            shutil.copyfile(source, copy)
        self._cleanup.enter_context(lock_run(draft))
        while True:
            numbers = [int(path.name) for path in self._new_run.parent.iterdir() if path.name.isdecimal()]
            try:
                self.dir = str(draft.folder.rename(draft.folder.with_name(str(max(numbers, default=0) + 1))))
                return Path(self.dir).name
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # those mean that another run took the number
                    raise


class _ResumedRunObserver(_DirectoryObserver):
    def __init__(self, run: Run) -> None:
        super().__init__(run.folder.parent)
        self.dir, self.cout, self.cout_write_cursor = str(run.folder), "", 0
        for partial_file in run.folder.rglob("*.partial"):
            partial_file.unlink()

    def started_event(self, start_time: datetime, meta_info: dict[str, Any], **_: Any) -> str:
        self.run_entry: dict[str, Any] = Run(Path(self.dir)).record | {
            "status": "RUNNING",
            "heartbeat": start_time.isoformat(),
        }
        for key in ("stop_time", "fail_trace"):
            self.run_entry.pop(key, None)
        stored, current = self.run_entry["meta"]["graphmarl"], meta_info["graphmarl"]
        stored["format_version"] = current["format_version"]
        segment = {"time": start_time.isoformat()} | {key: current[key] for key in _SEGMENT_KEYS}
        stored.setdefault("resumes", []).append(segment)
        self.save_json(self.run_entry, RECORD_FILE)
        return Path(self.dir).name


def record_run(
    config: dict[str, Any],
    metadata: dict[str, Any],
    main: Callable[[Run], Any],
    destination: Run | NewRun,
    sacred_options: Mapping[str, str] | None = None,
) -> Run:
    """Call `main` with the run, and store what it returns as Sacred's `result`.

    Args:
        config: The contents of config.json.
        metadata: The contents of `meta.graphmarl`, apart from `uid`.
        main: The work of the run.
        destination: A directory to create, or a run to resume, which the caller must have locked.
        sacred_options: Sacred's command-line options, such as `{"--comment": "first try"}`.
    """
    experiment = Experiment(config["name"], interactive=True, save_git_info=False)
    experiment.logger = _sacred_logger
    experiment.add_config(config)
    with contextlib.ExitStack() as cleanup:
        observer = (
            _NewRunObserver(destination, cleanup)
            if isinstance(destination, NewRun)
            else _ResumedRunObserver(destination)
        )
        experiment.observers.append(observer)

        @experiment.main
        def train() -> Any:
            return main(Run(Path(observer.dir)))

        meta_info = {"graphmarl": metadata | {"uid": uuid.uuid4().hex}}
        experiment.run(meta_info=meta_info, options={"--capture": "no", **(sacred_options or {})})
    return Run(Path(observer.dir))
