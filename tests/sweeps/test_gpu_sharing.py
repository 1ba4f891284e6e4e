import os
import socket
import threading
import uuid
from collections import Counter
from pathlib import Path

import torch

from graphmarl.backends.cuda import server
from graphmarl.backends.cuda.backend import CudaBackend
from graphmarl.learners.base import Schedule
from graphmarl.sweeps import gpu_sharing
from graphmarl.sweeps.job import GB, Job
from tests.backends.test_cuda_backend import make_episodes
from tests.helpers import make_learner


def count_placed_jobs(monkeypatch, free_bytes, job_bytes):
    """Return the number of jobs on each of the GPUs 3 and 5 when no more fit."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (free_bytes[index], 0))
    allocator, running = gpu_sharing.GpuAllocator(), []
    while allocator.reserve(job := Job("", Path(str(len(running))), {"use_cuda": True}, "", {}, job_bytes), running):
        running.append(job)
    return Counter(allocator.get_environment(job)["CUDA_VISIBLE_DEVICES"] for job in running)


def test_jobs_fill_each_gpu_up_to_its_free_memory_or_its_streams(monkeypatch):
    assert count_placed_jobs(monkeypatch, (11 * GB, 500 * GB), 2 * GB) == {"3": 4, "5": 32}
    assert count_placed_jobs(monkeypatch, (GB, GB), 2 * GB) == {"3": 1, "5": 1}


def test_the_first_run_starts_the_server_which_exits_after_the_last(monkeypatch):
    threads = []

    def start_server_thread(command, pass_fds, **_):
        def serve(listener):
            with server.GpuServer(listener, torch.device("cpu")) as gpu_server:
                gpu_server.serve_forever(0.01)

        threads.append(threading.Thread(target=serve, args=[socket.socket(fileno=os.dup(*pass_fds))], daemon=True))
        threads[-1].start()

    monkeypatch.setattr(gpu_sharing.subprocess, "Popen", start_server_thread)
    monkeypatch.setattr(server, "IDLE_TIMEOUT", 0.5)
    monkeypatch.setenv(server.SERVER_VARIABLE, "")
    sweep_id = uuid.uuid4().hex
    with gpu_sharing.share_gpu(sweep_id, ()), gpu_sharing.share_gpu(sweep_id, ()):
        backend = CudaBackend(0, torch.device("meta"), os.environ[server.SERVER_VARIABLE])
        assert make_learner("vdn", backend=backend, batch_size=4).learn(make_episodes(), Schedule())["updates"] == 12
        backend.close()
    (thread,) = threads
    thread.join(30)
    assert not thread.is_alive()
