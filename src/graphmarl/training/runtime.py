"""Adapting a run to the machine."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from dataclasses import replace

import numba
import numpy as np
import torch

from graphmarl.backends.base import Backend
from graphmarl.backends.cpu.backend import CpuBackend
from graphmarl.backends.cuda.backend import CudaBackend
from graphmarl.backends.cuda.eager import EagerCudaBackend
from graphmarl.backends.cuda.server import SERVER_VARIABLE
from graphmarl.config.schema import Config, RunSettings

DEFAULT_THREADS = 2
MMAP_THRESHOLD_BYTES = 31 * 2**20  # bytes; just under the ceiling of M_MMAP_THRESHOLD in mallopt(3)
OVERLAPPED_ENVS = 64  # with fewer, a rollout is mostly Python, which cannot run in parallel with the learner
MIN_GPU_MULTIPLY_ADDS = 30_000_000  # in one time step of a rollout; fewer are faster on the CPU


def resolve_config(config: Config) -> Config:
    """Fill in the settings that depend on the machine or on chance, so that the stored config is what ran."""
    run = config.run
    resolved_values = {
        "seed": secrets.randbelow(10**9) if run.seed is None else run.seed,
        "use_cuda": run.use_cuda and torch.cuda.is_available(),
        "threads": run.threads or min(DEFAULT_THREADS, numba.config.NUMBA_DEFAULT_NUM_THREADS),
    }
    n_envs = (
        dict(config.runner.settings)["batch_size_run"]
        or config.env.component_class.default_n_envs
        or (OVERLAPPED_ENVS if run.overlap else config.learner.component_class.default_n_envs)
    )
    return replace(
        config, run=run.model_copy(update=resolved_values), runner=config.runner.replace_settings(batch_size_run=n_envs)
    )


def create_backend(run: RunSettings, seed: int) -> Backend:
    if run.use_cuda and not run.cuda_graphs:
        return EagerCudaBackend(seed, torch.device("cuda"))
    if run.use_cuda:
        return CudaBackend(seed, torch.device("cuda"), os.environ.get(SERVER_VARIABLE))
    assert run.threads is not None
    return CpuBackend(seed, run.threads)


def select_rollout_device(run: RunSettings, multiply_adds: int) -> torch.device:
    """Return the device that acts faster, given the `multiply_adds` of one time step.

    A run that shares a GPU server has no CUDA context of its own.
    """
    has_context = run.use_cuda and SERVER_VARIABLE not in os.environ
    return torch.device("cuda" if has_context and multiply_adds >= MIN_GPU_MULTIPLY_ADDS else "cpu")


@contextlib.contextmanager
def configure_numerics() -> Iterator[None]:
    """Use single-threaded operations, since the backend has its own threads, and TF32 on a GPU."""
    # Once glibc has seen a block this large freed, it keeps freed memory, which saves each update its page faults.
    np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
    previous_threads, previous_precision = torch.get_num_threads(), torch.backends.cuda.matmul.fp32_precision
    torch.set_num_threads(1)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        torch.set_num_threads(previous_threads)
        torch.backends.cuda.matmul.fp32_precision = previous_precision
