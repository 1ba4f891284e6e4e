"""A sweep's jobs on a Ray cluster, whose nodes share the sweep's directory."""

import concurrent.futures
import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import graphmarl
from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.sweeps.executors import Executor, make_memory_error
from graphmarl.sweeps.gpu_sharing import CORES_PER_GPU_JOB
from graphmarl.sweeps.job import Job
from graphmarl.sweeps.job_process import JobResult, JobStatus, LaunchOptions, run_job

NODE_TIMEOUT = 900  # seconds for all nodes to answer the initial check
NODE_NOTICE_INTERVAL = 60  # seconds between messages about a node that has not answered
_STOP_TIMEOUT = 60  # seconds


class RayExecutor(Executor):
    def __init__(
        self,
        address: str,
        output_directory: Path,
        options: LaunchOptions,
        max_jobs: int | None,
        gpu_fraction: float,
        log: Callable[[str], None],
    ) -> None:
        """Connect to the cluster and validate its nodes. A job with `use_cuda` reserves `gpu_fraction` of a GPU."""
        self._options, self._max_jobs, self._gpu_fraction = options, max_jobs, gpu_fraction
        self._tasks: dict[concurrent.futures.Future[JobResult], Any] = {}
        with contextlib.ExitStack() as cleanup:
            variables = {"PYTHONPATH": str(Path(graphmarl.__file__).parents[1])}  # for a checkout that is not installed
            try:
                ray.init(address, runtime_env={"env_vars": variables}, logging_level="error", log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise ConfigError(f"Cannot reach a Ray cluster at {address}: {error}") from None
            cleanup.callback(ray.shutdown)
            output_directory.mkdir(parents=True, exist_ok=True)
            # Each task checks that it can see this file, which covers nodes that join later.
            self._marker = cleanup.enter_context(tempfile.NamedTemporaryFile(dir=output_directory, prefix=".ray-")).name
            self._validate_nodes(log)
            self._cleanup = cleanup.pop_all()

    def validate_job(self, job: Job) -> None:
        request, nodes = self._get_resource_request(job), [node["Resources"] for node in _list_worker_nodes()]
        if not any(all(node.get(name, 0) >= amount for name, amount in request.items()) for node in nodes):
            if nodes and all(node.get("memory", 0) < job.memory_bytes for node in nodes):
                raise make_memory_error(job, "any node has")
            raise ConfigError(
                f"No node has the {request['CPU']} CPU and {request['GPU']:g} GPU that {job.experiment_name} needs."
            )

    def has_capacity(self, job: Job, running: Collection[Job]) -> bool:
        """Ray would queue any number of tasks, but would not keep their order."""
        if self._max_jobs:
            return len(running) < self._max_jobs
        requests, capacity = [self._get_resource_request(member) for member in (job, *running)], ray.cluster_resources()
        totals = {name: sum(request[name] for request in requests) for name in requests[0]}
        return not running or all(total <= capacity.get(name, 0) for name, total in totals.items())

    def submit(self, job: Job) -> concurrent.futures.Future[JobResult]:
        request = self._get_resource_request(job)
        function = ray.remote(_run_job_on_node).options(
            num_cpus=request["CPU"], num_gpus=request["GPU"], memory=request["memory"], max_retries=0
        )
        task = function.remote(self._marker, str(Path.cwd()), job, self._options)
        result = concurrent.futures.Future[JobResult]()

        def on_task_done(future: concurrent.futures.Future[JobResult]) -> None:
            if error := future.exception():
                result.set_result(JobResult(JobStatus.FAILED, f"Its Ray task ended with {type(error).__name__}."))
            else:
                result.set_result(future.result())

        task.future().add_done_callback(on_task_done)
        self._tasks = {future: other for future, other in self._tasks.items() if not future.done()} | {result: task}
        return result

    def close(self) -> None:
        with self._cleanup:
            for task in self._tasks.values():
                ray.cancel(task)
            concurrent.futures.wait(self._tasks, _STOP_TIMEOUT)

    def _get_resource_request(self, job: Job) -> dict[str, float]:
        use_cuda = job.config["use_cuda"]
        core_count = CORES_PER_GPU_JOB if use_cuda and job.config["cuda_graphs"] else job.config["threads"]
        return {"CPU": core_count, "GPU": self._gpu_fraction * use_cuda, "memory": job.memory_bytes}

    def _validate_nodes(self, log: Callable[[str], None]) -> None:
        function, deadline, tasks = ray.remote(_find_node_error), time.monotonic() + NODE_TIMEOUT, []
        for node in _list_worker_nodes():
            affinity = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            pinned_function = function.options(num_cpus=0, scheduling_strategy=affinity)
            task = pinned_function.remote(self._marker, str(Path.cwd()), graphmarl.__version__)
            tasks.append((node["NodeManagerHostname"], task))
        for hostname, task in tasks:
            wait_for_node(hostname, task, deadline, log)


def wait_for_node(hostname: str, task: Any, deadline: float, log: Callable[[str], None]) -> None:
    """Wait for the result of `_find_node_error` until `deadline`, a value of `time.monotonic`, and raise its error."""
    while not ray.wait([task], timeout=NODE_NOTICE_INTERVAL)[0]:
        if time.monotonic() >= deadline:
            raise GraphMarlError(
                f"The Ray node {hostname} timed out: it did not start a task within {NODE_TIMEOUT} seconds. "
                "It may be overloaded. Repeat the command later."
            )
        log(f"Waiting for the Ray node {hostname}, which has not answered yet.")
    try:
        message = ray.get(task)
    except ray.exceptions.RayError as error:
        is_import_error = any(name in str(error) for name in ("ImportError", "ModuleNotFoundError"))
        message = (
            "cannot import graphmarl. Install it there." if is_import_error else f"failed: {type(error).__name__}."
        )
    if message:
        raise ConfigError(f"The Ray node {hostname} {message}")


def _list_worker_nodes() -> Sequence[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _find_node_error(marker: str, working_directory: str, version: str) -> str:
    """Describe why this node cannot run the sweep's jobs. Empty if it can."""
    if not (Path(marker).exists() and Path(working_directory).is_dir()):
        return f"does not see {Path(marker).parent} and {working_directory}. Both must be on a shared file system."
    return "" if graphmarl.__version__ == version else f"has graphmarl {graphmarl.__version__}, not {version}."


def _run_job_on_node(marker: str, working_directory: str, job: Job, options: LaunchOptions) -> JobResult:
    if message := _find_node_error(marker, working_directory, options.version):
        return JobResult(JobStatus.REJECTED, f"A Ray node {message}")
    os.chdir(working_directory)
    return run_job(job, options)
