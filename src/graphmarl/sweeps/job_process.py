"""One attempt at a job, in a process of its own."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import IO, NamedTuple

import graphmarl
from graphmarl.exit_codes import ERROR_PREFIX, EXIT_INTERRUPTED, EXIT_INVALID_INPUT, EXIT_NO_RESOURCES
from graphmarl.sweeps.job import LOCK_FILE, LOG_FILE, Job
from graphmarl.tracking.files import try_lock

_POLL_INTERVAL = 0.2  # seconds
_SINGLE_THREAD_VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class JobStatus(Enum):
    FINISHED = auto()
    UNFINISHED = auto()  # another process has the job's lock, or the run was interrupted
    REJECTED = auto()  # its input is invalid, or it lacks disk space or memory, so a retry would fail too
    FAILED = auto()


class JobResult(NamedTuple):
    status: JobStatus
    reason: str = ""


@dataclass(frozen=True)
class LaunchOptions:
    """The options that all jobs of a sweep share."""

    plugins: tuple[str, ...]
    mongo_url: str
    max_failures: int
    version: str = graphmarl.__version__
    sweep_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # names this invocation's GPU servers


def run_job(
    job: Job,
    options: LaunchOptions,
    stop_event: threading.Event | None = None,
    environment: Mapping[str, str] | None = None,
) -> JobResult:
    """Lock the job, train it in a subprocess, and wait for that.

    Setting `stop_event` makes the subprocess save and stop. `environment` adds to its environment variables.
    """
    job.output_directory.mkdir(parents=True, exist_ok=True)
    if not (lock_file := try_lock(job.output_directory / LOCK_FILE)):
        return JobResult(JobStatus.UNFINISHED)
    with lock_file, (job.output_directory / LOG_FILE).open("a+b") as log:
        if job.is_done:
            return JobResult(JobStatus.FINISHED)
        if len(job.failures) >= options.max_failures:
            return JobResult(JobStatus.FAILED, job.failures[-1])
        log_offset = log.seek(0, os.SEEK_END)
        exit_code = _run_worker(job, options, log, lock_file, stop_event, environment or {})
        log.seek(log_offset)
        return _classify_exit_code(job, exit_code, log.read().decode(errors="replace"))


def _run_worker(
    job: Job,
    options: LaunchOptions,
    log: IO[bytes],
    lock_file: IO[bytes],
    stop_event: threading.Event | None,
    environment: Mapping[str, str],
) -> int:
    process = subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", "graphmarl.cli.sweep_worker"],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=[lock_file.fileno()],  # so that the job stays locked for as long as the worker lives
        start_new_session=True,
        env=os.environ | _SINGLE_THREAD_VARIABLES | {"PYTHONPATH": os.pathsep.join(sys.path), **environment},
    )
    assert process.stdin
    try:
        with contextlib.suppress(BrokenPipeError):  # the exit code reports a worker that died on start-up
            pickle.dump((job, options), process.stdin)
            process.stdin.flush()
        while process.poll() is None and not (stop_event and stop_event.is_set()):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL)
    finally:
        process.communicate()  # closing its input makes it save and stop
    return process.returncode


def _classify_exit_code(job: Job, exit_code: int, output: str) -> JobResult:
    if job.is_done:
        return JobResult(JobStatus.FINISHED)
    if exit_code in (EXIT_INTERRUPTED, -signal.SIGTERM):
        return JobResult(JobStatus.UNFINISHED)
    _, prefix, message = output.strip().rpartition(ERROR_PREFIX)
    if exit_code in (EXIT_INVALID_INPUT, EXIT_NO_RESOURCES):
        return JobResult(JobStatus.REJECTED, " ".join(message.split()) if prefix else "")
    reason = f"Its process ended with signal {-exit_code}." if exit_code < 0 else message.rpartition("\n")[2]
    if job.step:  # a failed start counts only within this invocation, so that it never blocks the job for good
        job.record_failure(reason)
    return JobResult(JobStatus.FAILED, reason)
