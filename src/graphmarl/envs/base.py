"""The interface between environments and everything else."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from graphmarl.components import Component
from graphmarl.envs.entities import EntityLayout
from graphmarl.envs.scene import Scene
from graphmarl.errors import UnavailableActionError
from graphmarl.jit import kernel


@dataclass(frozen=True)
class EnvInfo:
    """The sizes and structure of an environment, from which the other components are built."""

    n_agents: int
    n_actions: int
    obs_size: int
    state_size: int
    episode_limit: int
    agent_types: tuple[int, ...]  # one per agent, numbered from 0 without gaps; all 0 if n_episode_types > 0
    reward_size: int = 1  # 1 for a team reward, n_agents for individual rewards
    agent_state_size: int = 0  # if the state starts with a row for each agent, the length of a row
    obs_gains: tuple[float, ...] = ()  # factors for the initial weights of observed features that differ in range
    n_episode_types: int = 0  # if above 0, each episode draws `Frame.agent_types` from [0, n_episode_types)
    entity_layout: EntityLayout | None = None  # for observations that have a row for each enemy and ally


class Frame(NamedTuple):
    """The current time step of every environment. `reset` and `step` overwrite these arrays."""

    obs: np.ndarray  # [env, agent, feature] float32
    state: np.ndarray  # [env, feature] float32
    avail_actions: np.ndarray  # [env, agent, action] bool
    adjacency: np.ndarray  # [env, receiver, sender] bool: the communication graph; the diagonal is False
    alive: np.ndarray  # [env, agent] bool
    reward: np.ndarray  # [env, reward_size] float64, of the last step
    terminated: np.ndarray  # [env] bool: the state is terminal, so learners do not bootstrap
    truncated: np.ndarray  # [env] bool: the time limit ended the episode
    discarded: np.ndarray  # [env] bool: the environment failed, so the episode must not be used or counted
    agent_types: np.ndarray  # [env, agent] int16, constant during an episode

    @classmethod
    def zeros(cls, n_envs: int, info: EnvInfo) -> Frame:
        """Allocate the arrays for `n_envs` environments. All are zero, except `agent_types`, which is `info`'s."""
        agents = (n_envs, info.n_agents)
        return cls(
            obs=np.zeros((*agents, info.obs_size), np.float32),
            state=np.zeros((n_envs, info.state_size), np.float32),
            avail_actions=np.zeros((*agents, info.n_actions), bool),
            adjacency=np.zeros((*agents, info.n_agents), bool),
            alive=np.zeros(agents, bool),
            reward=np.zeros((n_envs, info.reward_size)),
            terminated=np.zeros(n_envs, bool),
            truncated=np.zeros(n_envs, bool),
            discarded=np.zeros(n_envs, bool),
            agent_types=np.full(agents, info.agent_types, np.int16),
        )


class BatchedEnv(Component, ABC):
    """`n_envs` environments of one task, constructed as `Env(settings, n_envs, seed)`.

    The constructor sets `info` and `frame`. An `envs` argument is an int64 array of the indices of the environments
    to act on; the others must not change.
    """

    default_n_envs: ClassVar[int | None] = None  # if None, the learner determines it
    is_costly: ClassVar[bool] = False  # if True, tests reuse the training environments
    saves_replays: ClassVar[bool] = False

    task_name = "default"  # the map or scenario, for display
    rng: np.random.Generator | None = None
    info: EnvInfo
    frame: Frame

    @abstractmethod
    def reset(self, envs: np.ndarray) -> None:
        """Start a new episode in each of `envs`, and write its first time step to `frame`."""

    @abstractmethod
    def step(self, envs: np.ndarray, actions: np.ndarray) -> None:
        """Advance `envs` by one step and update `frame`. `actions` is [len(envs), agent] int64."""

    def state_dict(self) -> dict[str, Any]:
        """Return the state that persists between episodes, for an exact resume. By default, that of `rng`."""
        return {"rng": self.rng.bit_generator.state} if self.rng else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state`, a result of `state_dict`."""
        if self.rng:
            self.rng.bit_generator.state = state["rng"]

    @classmethod
    def default_t_max(cls, settings: Any) -> int | None:
        """Return the number of training steps to use if the config has `t_max: null`."""
        return None

    @classmethod
    def check_installed(cls, settings: Any) -> None:
        """Raise a ConfigError if a dependency of the environment is missing. Starts no process."""

    @classmethod
    def get_input_files(cls, settings: Any) -> dict[str, Path]:
        """Map each `env_args` key whose value in `settings` names a user's file that defines the task to that file."""
        return {}

    @classmethod
    def get_imported_modules(cls, settings: Any) -> dict[str, str]:
        """Map each `env_args` key that makes the constructor import a module to that module's name. Imports nothing."""
        return {}

    @classmethod
    def get_task_digest(cls, settings: Any) -> str | None:
        """Return a hash of the parsed data that defines the task, or None if `settings` and the code define it fully.

        The hash is independent of the paths, comments and formatting of the files that hold the data.
        """
        return None

    def set_progress(self, progress: float) -> None:
        """Receive `progress`, which is `t_env / t_max`, for a curriculum. It is not called on test environments."""

    def check_actions(self, envs: np.ndarray, actions: np.ndarray, available: np.ndarray | None = None) -> None:
        """Raise an error if any of the [len(envs), agent] `actions` is unavailable. Call it before changing any state.

        `available` is [env, agent, action] bool, by default `frame.avail_actions`.
        """
        if actions.shape != (len(envs), self.info.n_agents):
            raise ValueError(
                f"Expected {self.info.n_agents} actions for each of {len(envs)} episodes, not shape {actions.shape}."
            )
        available = self.frame.avail_actions if available is None else available
        row, agent = _find_unavailable_action(available, envs, actions)
        if row >= 0:
            choices = np.flatnonzero(available[envs[row], agent]).tolist()
            raise UnavailableActionError(f"Agent {agent} cannot take action {actions[row, agent]}. It has {choices}.")

    def episode_stats(self) -> dict[str, np.ndarray]:
        """Return [env] arrays of statistics to log. Only the entries of finished episodes are read."""
        return {}

    def counters(self) -> dict[str, float]:
        """Return cumulative totals to log."""
        return {}

    def save_replays(self) -> list[Path]:
        """Write replays of the episodes so far, if `saves_replays` is True, and return the files."""
        return []

    def scene(self, env: int) -> Scene | None:
        """Return the current state of environment `env` for rendering, or None if it cannot be rendered."""
        return None

    def provenance(self) -> dict[str, Any]:
        """Return the back end and its version as JSON values. Runs are pooled only if these are equal."""
        return {"backend": type(self).__name__}

    def close(self) -> None:
        """Release the environment's processes and other resources."""


@kernel
def _find_unavailable_action(avail_actions: np.ndarray, envs: np.ndarray, actions: np.ndarray) -> tuple[int, int]:
    """Return the (row, agent) of the first of `actions` that is not available, or (-1, -1)."""
    for row, env in enumerate(envs):
        if not 0 <= env < len(avail_actions):
            raise IndexError("envs contains an index outside [0, n_envs).")
        for agent, action in enumerate(actions[row]):
            if not (0 <= action < avail_actions.shape[2] and avail_actions[env, agent, action]):
                return row, agent
    return -1, -1
