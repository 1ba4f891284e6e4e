"""The formation task, and training on it, on one core."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.algorithms import measure_training_rate
from benchmarks.simulator import measure_batched_rate
from benchmarks.update import get_peak_memory
from graphmarl.envs.particle.formation import Formation

TEAMS = (6, 25, 100)


def _train(algorithm: str, n_agents: int) -> str:
    before = get_peak_memory()
    rate = measure_training_rate(
        algorithm, "formation", 300_000 // n_agents if algorithm == "sga" else 20_000, env_args={"n_agents": n_agents}
    )
    return (
        f"training, {algorithm} with {n_agents} agents, one thread: {rate:,.0f} steps/s "
        f"({rate * n_agents:,.0f} agent-steps/s), {(get_peak_memory() - before) / 1e9:.2f} GB"
    )


def report() -> Iterator[str]:
    for n_agents in TEAMS:
        rate = measure_batched_rate(Formation(Formation.Settings(n_agents=n_agents), n_envs=256, seed=0))
        yield f"formation, {n_agents} agents: {rate:,.0f} steps/s with 256 episodes"
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as executor:  # a new process for each peak
        for case in (*(("sga", n_agents) for n_agents in TEAMS), ("transfer", 6), ("maddpg", 6)):
            yield executor.submit(_train, *case).result()
