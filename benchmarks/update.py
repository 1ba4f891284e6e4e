"""A QMIX update on MMM2, packed and padded, on the full replay buffer of a real run."""

import copy
import resource
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.padded import PaddedLearner, PaddedNetworks, pad
from benchmarks.update_profile import count_operations, measure_matmul_limit, profile_time
from graphmarl.config.load import load_config
from graphmarl.data.episode import Episode
from graphmarl.learners.base import Schedule
from graphmarl.learners.q_learner import QLearner
from graphmarl.training.runtime import configure_numerics, resolve_config
from graphmarl.training.trainer import Trainer

UPDATES = 200  # one whole period between target copies, over which the target cache fills
PADDED_EVERY = 4  # the baseline is timed in between, so that both see the same machine
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


def get_peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _PEAK_UNIT


def _trainer(threads: int) -> Trainer:
    return Trainer(
        resolve_config(load_config("qmix", "sc2sim", {"env_args.map_name": "MMM2", "seed": 1, "threads": threads}))
    )


def _next_episodes(trainer: Trainer) -> list[Episode]:
    """One for each of UPDATES updates."""
    episodes: list[Episode] = []
    while len(episodes) < UPDATES:
        episodes += trainer.runner.collect_episodes(trainer.controller, trainer.t_env)[0]
    return episodes[:UPDATES]


def compare(trainer: Trainer) -> str:
    """Continue training for UPDATES updates, timing each along with the sampling and packing of its batch."""
    learner = trainer.learner
    assert isinstance(learner, QLearner)
    baseline = PaddedLearner(PaddedNetworks(trainer.info, "qmix"))
    packed, padded, filled = [], [], []
    for count, episode in enumerate(_next_episodes(trainer)):
        start = time.perf_counter()
        learner.learn([episode], Schedule())
        packed.append(time.perf_counter() - start)
        if count % PADDED_EVERY == 0:
            batch = pad(learner.buffer.sample(learner.settings.batch_size))
            filled.append(batch.filled.numpy().ravel())
            start = time.perf_counter()
            baseline.update(batch)
            padded.append(time.perf_counter() - start)
    return (
        f"{1e3 * np.mean(packed):.1f} ms packed, {1e3 * np.mean(padded):.1f} ms padded, "
        f"{np.mean(padded) / np.mean(packed):.2f}x (episodes of {np.mean(list(map(len, learner.buffer.episodes))):.0f} "
        f"steps, {1 - np.concatenate(filled).mean():.0%} padding)"
    )


def profile_updates(trainer: Trainer, state: dict[str, Any]) -> Iterator[str]:
    """The same period of updates is timed, counted and profiled, since each of these would disturb the others."""

    def period() -> Callable[[], object]:
        trainer.load_state_dict(copy.deepcopy(state))
        episodes = _next_episodes(trainer)
        return lambda: trainer.learner.learn(episodes, Schedule())

    seconds, flop, limit = timeit.timeit(period(), number=1), count_operations(period()), measure_matmul_limit()
    yield (
        f"matrix multiplications: {flop / UPDATES / 1e9:.2f} GFLOP in {1e3 * seconds / UPDATES:.1f} ms, "
        f"{flop / seconds / limit:.0%} of the limit of {limit / 1e9:.0f} GFLOP/s"
    )
    yield f"time: {profile_time(period())}"


def report() -> Iterator[str]:
    with configure_numerics():
        filling, timed = _trainer(threads=2), _trainer(threads=1)
        assert isinstance(filling.learner, QLearner)
        while filling.n_episodes < filling.learner.settings.buffer_size + UPDATES:
            filling.run_iteration()
        peak, stored = get_peak_memory(), filling.learner.get_memory_usage()[0]
        yield f"memory, qmix on MMM2, full buffer: {peak / 1e9:.2f} GB at the peak, {stored / 1e9:.2f} GB of episodes"
        timed.load_state_dict(copy.deepcopy(filling.state_dict()))
        yield f"update, qmix on MMM2 after {filling.t_env:,} steps, one thread: {compare(timed)}"
        yield from profile_updates(timed, filling.state_dict())
