"""Submitting a sweep's jobs to an executor, and retrying them."""

import concurrent.futures
import time
from collections import Counter
from collections.abc import Sequence

from graphmarl.sweeps.executors import Executor
from graphmarl.sweeps.job import LOG_FILE, Job
from graphmarl.sweeps.job_process import JobResult, JobStatus
from graphmarl.sweeps.progress import SweepProgress

_POLL_INTERVAL = 1.0  # seconds; also the delay before a retry


def run_jobs(jobs: Sequence[Job], executor: Executor, max_failures: int, progress: SweepProgress) -> list[Job]:
    """Run the jobs in order, and return those that failed. A job that another process has locked is waited for."""
    pending = {index for index, job in enumerate(jobs) if not job.is_done}
    for job in {jobs[index].experiment_name: jobs[index] for index in sorted(pending)}.values():
        executor.validate_job(job)
    running: dict[concurrent.futures.Future[JobResult], int] = {}
    retry_times: dict[int, float] = {}
    failure_counts, failed_jobs = Counter[int](), []
    while pending or running:
        for index in sorted(pending):
            if retry_times.get(index, 0) <= time.monotonic():
                if not executor.has_capacity(jobs[index], [jobs[other] for other in running.values()]):
                    break
                pending.remove(index)
                running[executor.submit(jobs[index])] = index
        if not running:
            time.sleep(_POLL_INTERVAL)
        for future in concurrent.futures.wait(running, _POLL_INTERVAL, concurrent.futures.FIRST_COMPLETED).done:
            job, (status, reason) = jobs[index := running.pop(future)], future.result()
            failure_counts[index] += status is JobStatus.FAILED
            has_retries = max(failure_counts[index], len(job.failures)) < max_failures
            if status is JobStatus.FINISHED:
                progress.on_job_finished(job)
            elif status is JobStatus.UNFINISHED or (status is JobStatus.FAILED and has_retries):
                if reason:
                    progress.print_line(f"{job} failed, and will be resumed. {reason}")
                pending.add(index)
                retry_times[index] = time.monotonic() + _POLL_INTERVAL
            else:
                verdict = "cannot run" if status is JobStatus.REJECTED else "has no retries left"
                progress.on_job_failed(job, f"{job} {verdict}. {reason} See {job.output_directory / LOG_FILE}")
                failed_jobs.append(job)
        deferred_jobs = [jobs[index] for index in retry_times if index in pending]
        progress.update([jobs[index] for index in running.values()], deferred_jobs)
    return failed_jobs
