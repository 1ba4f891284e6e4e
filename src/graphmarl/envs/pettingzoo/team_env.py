"""What the `pettingzoo` and `gymma` workers share: seeding, team rewards, and the check that agents are one team."""

import contextlib
import random
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from graphmarl.envs.subprocesses import SingleEnv
from graphmarl.errors import ConfigError

type RewardScalarisation = Literal["mean", "sum", "individual"]

PROBE_STEPS = 500
PROBE_TIMEOUT = 5.0  # seconds; the check goes on during the run, so a shorter probe only delays the error


class TeamWorkerEnv(SingleEnv):
    """Base class of environments that give each agent its own reward.

    With `checks_rewards`, a subclass's `step` raises a ConfigError for rewards that do not belong to one team.
    """

    checks_rewards: bool

    def __init__(self, task_name: str, reward_scalarisation: RewardScalarisation) -> None:
        self._task_name, self._reward_scalarisation = task_name, reward_scalarisation
        self._rng = np.random.default_rng(0)

    @abstractmethod
    def close(self) -> None:
        """Release the wrapped environment's resources."""

    def set_seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        random.seed(seed)  # for environments that use the global generators
        np.random.seed(seed)

    def _sample_episode_seed(self) -> int:
        return int(self._rng.integers(2**31))

    def _get_reward_size(self, n_agents: int) -> int:
        return n_agents if self._reward_scalarisation == "individual" else 1

    def _scalarise_rewards(self, rewards: Sequence[float]) -> list[float]:
        """Return the Frame's reward row for `rewards`, which has one entry for each agent."""
        if self._reward_scalarisation == "individual":
            return list(rewards)
        return [sum(rewards) / (len(rewards) if self._reward_scalarisation == "mean" else 1)]

    def _build_not_a_team_error(self, rewards: object) -> ConfigError:
        return ConfigError(
            f"The agents of {self._task_name} got the rewards {rewards} in one step, so they may be opponents. "
            "To train them as one team, set env_args.reward_scalarisation=mean or env_args.reward_scalarisation=sum."
        )


def make_checked_env(make_env: Callable[[], TeamWorkerEnv], seed: int) -> TeamWorkerEnv:
    """Return a seeded `make_env()`, after probing another instance so that opponents are rejected before training."""
    random.seed(seed)  # the constructor may sample too
    np.random.seed(seed)
    env = make_env()
    if env.checks_rewards:
        with contextlib.closing(make_env()) as probed_env:
            _take_random_steps(probed_env)
    env.set_seed(seed)
    return env


def _take_random_steps(env: TeamWorkerEnv) -> None:
    rng, deadline = np.random.default_rng(0), time.monotonic() + PROBE_TIMEOUT
    frame = env.reset().frame
    for _ in range(PROBE_STEPS):
        if time.monotonic() > deadline:
            return
        if frame.get("terminated") or frame.get("truncated"):
            frame = env.reset().frame
        frame = env.step([int(rng.choice(np.flatnonzero(mask))) for mask in frame["avail_actions"]]).frame
