"""Placing a sweep's runs on GPUs, and connecting each to its GPU's server process."""

import contextlib
import errno
import functools
import os
import socket
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence

import torch

from graphmarl.backends.cuda.capture import MAX_STREAMS
from graphmarl.backends.cuda.server import SERVER_VARIABLE, connect_to_server, get_server_address
from graphmarl.sweeps.job import Job

CORES_PER_GPU_JOB = 0.5  # a run waits for its updates about as long as it acts
GPU_MEMORY_FACTOR = 1.25  # a run's GPU memory, relative to its estimate for the host
_VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def uses_gpu(job: Job) -> bool:
    """Whether `job` will train on a GPU of this machine."""
    return job.config["use_cuda"] and torch.cuda.is_available()


def uses_gpu_server(job: Job) -> bool:
    return job.config["cuda_graphs"] and uses_gpu(job)


class GpuAllocator:
    """Assigns each job to the least occupied GPU of this machine that has a stream and memory for it."""

    def __init__(self) -> None:
        self._assignments: dict[str, str] = {}  # by a job's output directory

    @functools.cached_property
    def free_bytes(self) -> Mapping[str, int]:
        """Each GPU's free memory at the first call, by its entry in CUDA_VISIBLE_DEVICES."""
        indices = range(torch.cuda.device_count())
        names = os.environ[_VISIBLE_DEVICES].split(",") if _VISIBLE_DEVICES in os.environ else list(map(str, indices))
        return {names[index]: torch.cuda.mem_get_info(index)[0] for index in indices}

    def reserve(self, job: Job, running: Collection[Job]) -> bool:
        """Choose the GPU for `job`, beside the jobs in `running`. Return whether there is one."""
        jobs_by_gpu = {
            gpu: [other for other in running if self._assignments.get(str(other.output_directory)) == gpu]
            for gpu in self.free_bytes
        }
        for gpu, jobs in sorted(jobs_by_gpu.items(), key=lambda item: len(item[1])):
            required_bytes = GPU_MEMORY_FACTOR * sum(member.memory_bytes for member in (job, *jobs))
            if not jobs or (len(jobs) < MAX_STREAMS and required_bytes <= self.free_bytes[gpu]):
                self._assignments[str(job.output_directory)] = gpu
                return True
        return False

    def get_environment(self, job: Job) -> dict[str, str]:
        """Return the environment variables that confine `job` to its reserved GPU."""
        return {_VISIBLE_DEVICES: self._assignments[str(job.output_directory)]} if uses_gpu(job) else {}


@contextlib.contextmanager
def share_gpu(sweep_id: str, plugins: Sequence[str]) -> Iterator[None]:
    """Make this process's runs use the sweep's server for the visible GPU, and start that server if there is none.

    Binding the address decides which run starts it. The server exits soon after its last connection closes.
    """
    os.environ[SERVER_VARIABLE] = name = f"graphmarl-{sweep_id}-{os.environ.get(_VISIBLE_DEVICES, '')[:48]}"
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(get_server_address(name))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            listener.listen(socket.SOMAXCONN)
            subprocess.Popen(
                [sys.executable, "-P", "-m", "graphmarl.cli.gpu_server", str(listener.fileno()), *plugins],
                stdin=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
                env={"CUDA_DEVICE_MAX_CONNECTIONS": str(MAX_STREAMS)} | dict(os.environ),
            )
    with connect_to_server(name):
        yield
