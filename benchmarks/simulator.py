"""The simulator alone, on one core."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphmarl import SMACSim
from graphmarl.envs.base import BatchedEnv
from graphmarl.envs.smac.battle import BattleSimulator
from graphmarl.envs.smac.smac_adapter import get_simulator_class

SECONDS = 2


def create_simulator(map_name: str, n_envs: int, seed: int = 0, **env_args: Any) -> BattleSimulator:
    simulator_class = get_simulator_class(map_name)
    return simulator_class(simulator_class.Settings(map_name=map_name, **env_args), n_envs, seed)


def sample_random_actions(available: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(available.shape) * available).argmax(-1)


def measure_batched_rate(env: BatchedEnv) -> float:
    """Return steps per second with random actions, including resets and observations but not action sampling."""
    rng, envs, steps, elapsed = np.random.default_rng(0), np.arange(len(env.frame.obs)), 0, 0.0
    env.reset(envs)
    env.step(envs, sample_random_actions(env.frame.avail_actions, rng))  # loads the kernels
    while elapsed < SECONDS:
        actions = sample_random_actions(env.frame.avail_actions, rng)
        start = time.perf_counter()
        env.step(envs, actions)
        if len(ended := np.flatnonzero(env.frame.terminated | env.frame.truncated)):
            env.reset(ended)
        elapsed += time.perf_counter() - start
        steps += len(envs)
    return steps / elapsed


def measure_adapter_rate(map_name: str) -> float:
    """The same measurement through SMACSim, with the calls that PyMARL makes at each step."""
    env, rng = SMACSim(map_name, seed=0), np.random.default_rng(0)
    steps, elapsed = 0, 0.0
    env.reset()
    while elapsed < SECONDS:
        actions = sample_random_actions(np.array(env.get_avail_actions()), rng)
        start = time.perf_counter()
        if env.step(actions)[1]:
            env.reset()
        env.get_obs(), env.get_state(), env.get_avail_actions()
        elapsed += time.perf_counter() - start
        steps += 1
    return steps / elapsed


def report() -> Iterator[str]:
    for map_name in ("3m", "3s5z", "MMM2", "27m_vs_30m", "corridor", "protoss_5_vs_5"):
        rates = [
            f"{measure_batched_rate(create_simulator(map_name, count)):,.0f} with {count} battles"
            for count in (16, 256)
        ]
        adapter_rate = measure_adapter_rate(map_name)
        yield f"simulator, {map_name}: steps/s {', '.join(rates)}, {adapter_rate:,.0f} through SMACSim"
