"""Steps a second of CPU time for each SMAC method on MMM2, on one core, early in training."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from graphmarl.config.load import load_config
from graphmarl.training.runtime import configure_numerics, resolve_config
from graphmarl.training.trainer import Trainer

METHODS = (
    *("qmix", "graphcomm", "qatten", "vdn", "qtran", "dgn", "iql", "coma", "coma_gat"),
    *("qplex", "hpn", "tarmac", "commnet", "mappo", "ippo"),
)
STEPS = 4000
UNCACHED = {"target_update_interval": 1}  # the target cache's hit rate depends on how full the buffer is


def measure_training_rate(
    algorithm: str, env: str, steps: int, clock: Callable[[], float] = time.perf_counter, **overrides: Any
) -> float:
    """Collect and learn with default settings for at least `steps` steps, from one update to another."""
    config = resolve_config(load_config(algorithm, env, {"seed": 1, "threads": 1} | overrides))
    with configure_numerics(), contextlib.closing(Trainer(config)) as trainer:

        def advance_to_next_update() -> None:
            while not trainer.run_iteration()[1]:
                pass

        advance_to_next_update()
        first_step, start = trainer.t_env, clock()
        while trainer.t_env < first_step + steps:
            advance_to_next_update()
        return (trainer.t_env - first_step) / (clock() - start)


def report() -> Iterator[str]:
    rates = {}
    for method in METHODS:
        uncached = UNCACHED if UNCACHED.keys() <= load_config(method, "sc2sim").as_dict().keys() else {}
        rates[method] = measure_training_rate(
            method, "sc2sim", STEPS, time.process_time, env_args={"map_name": "MMM2"}, **uncached
        )
        ratio = rates[method] / rates["qmix"]
        yield f"training, {method} on MMM2, one thread: {rates[method]:,.0f} steps/s, {ratio:.2f} of qmix"
