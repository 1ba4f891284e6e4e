"""Sweeps, reports and watching, each timed from the command to its exit."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.commands import time_command
from benchmarks.synthetic_runs import create_synthetic_run
from graphmarl.config.load import load_config
from graphmarl.sweeps.grid import Grid
from graphmarl.training.runtime import resolve_config

SWEEP = "sweep smoke --config=qmix with seed=1,2 env_args.map_name=3s5z t_max=50000 test_interval=10000"
_TEST_METRICS = ("battle_won_mean", "return_mean", "return_std", "ep_length_mean", "dead_allies_mean")
_TRAINING_METRIC_COUNT = 16  # as many as a Q-learner's run logs


def create_synthetic_sweep(results_directory: Path) -> None:
    """Full-length runs for every cell and seed of GraphComm's table."""
    grid, rng = Grid.load("graphcomm_table1", {}), np.random.default_rng(0)
    for cell in grid.iterate_points():
        config = resolve_config(
            load_config(cell["config"], "sc2sim", {"env_args.map_name": cell["env_args.map_name"]})
        ).as_dict()
        final_rate, midpoint = rng.random(), rng.uniform(30, 150)
        for seed in range(1, len(grid.axes["seed"]) + 1):
            win_rates = final_rate / (1 + np.exp((midpoint + rng.normal(0, 15) - np.arange(206)) / 15))
            names = itertools.chain((f"test_{name}" for name in _TEST_METRICS), map(str, range(_TRAINING_METRIC_COUNT)))
            create_synthetic_run(
                results_directory,
                config | {"seed": seed},
                {name: (rng.binomial(32, win_rates) / 32).tolist() for name in names},
            )


def report() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        time_command(directory, "--config=graphcomm --env-config=sc2sim with env_args.map_name=MMM2 t_max=3000 seed=1")
        yield f"watch, graphcomm on MMM2, as a GIF: {time_command(directory, 'watch 1'):.1f} s"
        yield f"sweep smoke: {time_command(directory, 'sweep smoke'):.0f} s"
        serial, parallel = (
            time_command(directory, f"{SWEEP} local_results_path={jobs} --jobs={jobs}") for jobs in (1, 2)
        )
        yield f"sweep, two runs: {serial:.0f} s with one job, {parallel:.0f} s with two, {serial / parallel:.2f}x"
        create_synthetic_sweep(Path(directory, "results", "graphcomm_table1"))
        for statistic in ("mean", "iqm"):
            command = f"report graphcomm_table1 --statistic {statistic}"
            yield f"report --statistic {statistic}, 540 full-length runs: {time_command(directory, command):.1f} s"
