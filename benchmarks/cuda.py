"""Whole runs and sweeps on the graph backend, from the command to its exit, with tests and checkpoints."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.commands import build_command
from graphmarl.tracking.run_directory import find_runs

_TABLE = "sweep graphcomm_table1"
CASES = {
    "graphcomm on MMM2": "--config=graphcomm --env-config=sc2sim with env_args.map_name=MMM2 seed=1 t_max=200000",
    "qmix on 3s5z": "--config=qmix --env-config=sc2sim with env_args.map_name=3s5z seed=1 t_max=200000",
    "a sweep of qmix on 3s5z": f"{_TABLE} --config=qmix with env_args.map_name=3s5z seed=1..32 t_max=200000",
    "a sweep of Table 1's 54 cells": f"{_TABLE} with seed=1 t_max=100000",
    "sga on scenario a": "--config=sga --env-config=formation with seed=1 t_max=1000000",
}


def time_case(name: str) -> str:
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        subprocess.run(
            build_command(f"{CASES[name]} use_cuda=True cuda_graphs=True"),
            cwd=directory,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        seconds = time.perf_counter() - start
        steps = sum(run.step for run in find_runs(Path(directory, "results")))
    return f"GPU, {name}: {steps:,} steps in {seconds:.0f} s, {steps / seconds:,.0f} steps/s"


def report() -> Iterator[str]:
    if not torch.cuda.is_available():
        yield "GPU: torch finds none"
        return
    yield from map(time_case, CASES)
