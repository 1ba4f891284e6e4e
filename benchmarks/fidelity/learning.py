"""QMIX's learning curves in the simulator, compared with those of public runs on the real game."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fidelity.teams import REAL
from graphmarl.config.load import load_config, load_stored
from graphmarl.tracking.archive import find_archived_runs
from graphmarl.tracking.identity import get_experiment_settings
from graphmarl.tracking.run_directory import find_runs
from graphmarl.tracking.summary import get_task_name
from graphmarl.training.runtime import resolve_config

NEAREST_TESTS = 5
NEAR_MEDIAN = 0.1


def report(directory: Path) -> Iterator[str]:
    runs = sorted((*find_archived_runs(directory), *find_runs(directory)), key=lambda run: run.config["seed"])
    yield "| Map | Steps | Each run's win rate | Real median (range) |"
    yield "|---" * 4 + "|"
    for map_name, real in REAL["qmix"].items():
        curves = [
            run.metrics["test_battle_won_mean"]
            for run in runs
            if get_task_name(run.config) == map_name and _is_default_qmix(run.config)
        ]
        for step, (lowest, median, highest) in real["win_rate"].items():
            rates = [_get_mean_near(step, curve) for curve in curves if step <= curve["steps"][-1]]
            cell = ", ".join(
                f"{rate:.2f}" if lowest <= rate <= highest or abs(rate - median) <= NEAR_MEDIAN else f"**{rate:.2f}**"
                for rate in rates
            )
            if cell:
                yield f"| `{map_name}` | {step:,} | {cell} | {median:.2f} ({lowest:.2f} to {highest:.2f}) |"


def _get_mean_near(step: int, curve: dict[str, Any]) -> float:
    nearest = np.abs(np.array(curve["steps"]) - step).argsort()[:NEAREST_TESTS]
    return float(np.array(curve["values"])[nearest].mean())


def _is_default_qmix(config: dict[str, Any]) -> bool:
    """Whether a run of any length has the settings of the real ones."""
    overrides = {"env_args.map_name": get_task_name(config), "t_max": config["t_max"]}
    return get_experiment_settings(load_stored(config).as_dict()) == get_experiment_settings(
        resolve_config(load_config("qmix", "sc2sim", overrides)).as_dict()
    )
