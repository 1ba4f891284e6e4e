"""The registered environments behind PettingZoo's parallel interface."""

import secrets
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.registry import ENVIRONMENTS

_ENV_INDICES = np.zeros(1, np.int64)


def parallel_env(env: str, **env_args: Any) -> ParallelEnvAdapter:
    """Return the registered environment `env`, such as `formation` or `sc2sim`, with the settings `env_args`."""
    return ParallelEnvAdapter(env, env_args)


class ParallelEnvAdapter(ParallelEnv):
    """Dead agents stay in `agents`, so that they get the team's reward. `infos` has the action masks and the graph."""

    render_mode = None

    def __init__(self, env: str, env_args: dict[str, Any]) -> None:
        if ENVIRONMENTS.spelling(env) in ("pettingzoo", "gymma"):
            # A stored run could otherwise import any module through env_args.module=graphmarl and its kwargs.
            raise ConfigError(f"env={env!r} only wraps another package's environment. Use that environment directly.")
        self._env_class = ENVIRONMENTS[ENVIRONMENTS.spelling(env)]
        self._settings = self._env_class.Settings.parse(env_args)
        self._env = self._env_class(self._settings, 1, secrets.randbits(32))
        info = self._env.info
        self.metadata = {"name": f"graphmarl_{env.lower()}", "render_modes": []}
        self.max_cycles = info.episode_limit
        self.possible_agents = [f"agent_{index}" for index in range(info.n_agents)]
        self.agents: list[str] = []
        self.state_space = spaces.Box(-np.inf, np.inf, (info.state_size,))
        self.observation_spaces = {name: spaces.Box(-np.inf, np.inf, (info.obs_size,)) for name in self.possible_agents}
        self.action_spaces: dict[str, Any] = {name: spaces.Discrete(info.n_actions) for name in self.possible_agents}

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._env.close()
            self._env = self._env_class(self._settings, 1, seed)
        self._env.reset(_ENV_INDICES)
        self.agents = list(self.possible_agents)
        return self._key_by_agent(self._env.frame.obs[0].copy()), self._build_infos({})

    def step(self, actions: dict[str, Any]) -> Any:
        if not self.agents:
            raise GraphMarlError("No episode is in progress. Call reset() first.")
        self._env.step(_ENV_INDICES, np.array([[int(actions[name]) for name in self.agents]], np.int64))
        frame, stats = self._env.frame, {}
        if frame.terminated[0] or frame.truncated[0]:
            self.agents, stats = [], {name: values.item() for name, values in self._env.episode_stats().items()}
        outcomes = (
            self._key_by_agent(np.broadcast_to(values[0], len(self.possible_agents)).tolist())
            for values in (frame.reward, frame.terminated, frame.truncated)
        )
        return self._key_by_agent(frame.obs[0].copy()), *outcomes, self._build_infos(stats)

    def state(self) -> np.ndarray:
        return self._env.frame.state[0].copy()

    def close(self) -> None:
        self._env.close()

    def _build_infos(self, stats: dict[str, float]) -> dict[str, Any]:
        masks, adjacency = self._env.frame.avail_actions[0].astype(np.int8), self._env.frame.adjacency[0].copy()
        return self._key_by_agent(
            {"action_mask": mask, "adjacency": row, "hears": row} | stats  # "hears" is release 0.2's documented key
            for mask, row in zip(masks, adjacency, strict=True)
        )

    def _key_by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
