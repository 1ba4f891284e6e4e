"""Where a sweep's jobs execute."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor

from graphmarl.errors import ConfigError
from graphmarl.sweeps.gpu_sharing import CORES_PER_GPU_JOB, GpuAllocator, uses_gpu, uses_gpu_server
from graphmarl.sweeps.job import GB, Job
from graphmarl.sweeps.job_process import JobResult, LaunchOptions, run_job
from graphmarl.training.resources import get_core_count, get_memory

MAX_JOBS = 4096


class Executor(ABC):
    """Starts jobs for the scheduler, which decides their order and retries them."""

    @abstractmethod
    def validate_job(self, job: Job) -> None:
        """Raise a ConfigError if there will never be capacity for `job`."""

    @abstractmethod
    def has_capacity(self, job: Job, running: Collection[Job]) -> bool:
        """Whether `job` can start now, beside the jobs in `running`."""

    @abstractmethod
    def submit(self, job: Job) -> Future[JobResult]:
        """Start one attempt at `job`."""

    @abstractmethod
    def close(self) -> None:
        """Make every running job save a checkpoint and stop, and wait for that."""


class LocalExecutor(Executor):
    """Runs as many processes at once as fit the cores, and the host and GPU memory that was free at the start."""

    def __init__(self, options: LaunchOptions, max_jobs: int | None) -> None:
        """`max_jobs` replaces the limit that the core count sets."""
        self._options, self._max_jobs = options, max_jobs
        self._core_count, self._memory = get_core_count(), get_memory()
        self._threads, self._stop_event = ThreadPoolExecutor(MAX_JOBS), threading.Event()
        self._gpus = GpuAllocator()

    def validate_job(self, job: Job) -> None:
        if job.memory_bytes > self._memory.total:
            raise make_memory_error(job, f"this machine has for it ({self._memory.total / GB:.1f} GB)")

    def has_capacity(self, job: Job, running: Collection[Job]) -> bool:
        jobs = [job, *running]
        core_counts = (CORES_PER_GPU_JOB if uses_gpu_server(member) else member.config["threads"] for member in jobs)
        has_cores = sum(core_counts) <= self._core_count
        has_slot = len(jobs) <= self._max_jobs if self._max_jobs else has_cores
        has_memory = sum(member.memory_bytes for member in jobs) <= self._memory.available
        fits_host = not running or (has_slot and has_memory)
        return fits_host and (not uses_gpu(job) or self._gpus.reserve(job, running))

    def submit(self, job: Job) -> Future[JobResult]:
        return self._threads.submit(run_job, job, self._options, self._stop_event, self._gpus.get_environment(job))

    def close(self) -> None:
        self._stop_event.set()
        self._threads.shutdown()


def make_memory_error(job: Job, limit_description: str) -> ConfigError:
    return ConfigError(
        f"{job.experiment_name} may need {job.memory_bytes / GB:.1f} GB, which is more than {limit_description}. "
        "Lower buffer_size, or give a better estimate with --memory."
    )
