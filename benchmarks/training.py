"""Whole runs with default settings, timed from the command to its exit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import time_command
from graphmarl.tracking.run_directory import Run

# Long enough to fill the buffer, after which updates find fewer targets in the cache.
STEPS = {"3s5z": 400_000, "MMM2": 200_000}


def time_run(algorithm: str, map_name: str, steps: int) -> str:
    with tempfile.TemporaryDirectory() as directory:
        settings = f"seed=1 env_args.map_name={map_name} t_max={steps}"
        elapsed = time_command(directory, f"--config={algorithm} --env-config=sc2sim with {settings}")
        run = Run(Path(directory, "results", "sacred", "1"))
        return (
            f"run, {algorithm} on {map_name}, threads={run.config['threads']}: {run.step:,} steps in {elapsed:.0f} s, "
            f"{run.step / elapsed:,.0f} steps/s"
        )


def report() -> Iterator[str]:
    time_run("graphcomm", "3s5z", 3000)  # so that the kernels are compiled
    for map_name, steps in STEPS.items():
        for algorithm in ("qmix", "graphcomm"):
            yield time_run(algorithm, map_name, steps)
