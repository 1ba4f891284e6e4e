"""One `gymma` task as a SingleEnv. Only worker processes import this."""

import numbers
from importlib import metadata
from typing import Any

import gymnasium
import numpy as np

from graphmarl.envs.base import EnvInfo
from graphmarl.envs.gymma.adapter import GymmaSettings, parse_task_key
from graphmarl.envs.pettingzoo.adapter import PettingZooSettings
from graphmarl.envs.pettingzoo.agent_spaces import AgentSpaces
from graphmarl.envs.pettingzoo.loading import import_env_module, translate_constructor_errors
from graphmarl.envs.pettingzoo.team_env import RewardScalarisation, TeamWorkerEnv, make_checked_env
from graphmarl.envs.pettingzoo.worker_env import PettingZooWorkerEnv
from graphmarl.envs.subprocesses import SingleEnv, StepResult
from graphmarl.errors import ConfigError, format_suggestion

_COOPERATIVE_MODULES = ("lbforaging", "rware")
_RUNNER_STATS = ("return", "ep_length")  # an environment's `info` must not replace these


class GymmaWorkerEnv(SingleEnv):
    """Adds what EPyMARL does for both forms of key: `truncation_as_termination`, and per-agent returns."""

    def __init__(self, settings: GymmaSettings, seed: int) -> None:
        self._settings = settings
        self._env = make_checked_env(lambda: _make_task_env(settings), seed)

    def get_env_info(self) -> tuple[EnvInfo, dict[str, Any]]:
        return self._env.get_env_info()

    def set_seed(self, seed: int) -> None:
        self._env.set_seed(seed)

    def reset(self) -> StepResult:
        step_result = self._env.reset()
        self._agent_returns = np.zeros(len(step_result.frame["alive"]))
        return step_result

    def step(self, actions: list[int]) -> StepResult:
        frame, stats = self._env.step(actions)
        frame["terminated"] |= frame["truncated"] and self._settings.truncation_as_termination
        if not self._settings.common_reward:
            self._agent_returns += frame["reward"]
            stats |= {f"agent_{agent}_return": value for agent, value in enumerate(self._agent_returns.tolist())}
            stats["total_return"] = float(self._agent_returns.sum())
        return StepResult(frame, stats)


def _make_task_env(settings: GymmaSettings) -> TeamWorkerEnv:
    module, env_id = parse_task_key(settings.key)
    scalarisation = settings.reward_scalarisation if settings.common_reward else "individual"
    if env_id is not None:
        return GymnasiumWorkerEnv(settings, module, env_id, scalarisation)
    values = {"module": module, "episode_limit": settings.time_limit, "reward_scalarisation": scalarisation}
    return PettingZooWorkerEnv(PettingZooSettings.parse(values).model_copy(update={"kwargs": settings.kwargs}), "sum")


class GymnasiumWorkerEnv(TeamWorkerEnv):
    """A Gymnasium environment with one observation and one action for each agent. Agents act until the episode ends.

    `module` registers `env_id`. With `scalarisation` None, rewards are summed, and rewards that cancel are rejected.
    """

    def __init__(
        self, settings: GymmaSettings, module: str, env_id: str, scalarisation: RewardScalarisation | None
    ) -> None:
        super().__init__(settings.key, scalarisation or "sum")
        self._time_limit, self._package = settings.time_limit, module.partition(".")[0]
        self.checks_rewards = scalarisation is None and module not in _COOPERATIVE_MODULES
        if module:
            import_env_module(module)
        if not any(name == env_id or name.rpartition("-v")[0] == env_id for name in gymnasium.registry):
            hint = format_suggestion(env_id, gymnasium.registry) if module else " Write the key as MODULE:ID."
            raise ConfigError(f"env_args.key={settings.key}: no environment {env_id!r} is registered.{hint}")
        with translate_constructor_errors(settings.key, settings.kwargs):
            # Gymnasium's checker warns about every reward that is a list.
            self._env = gymnasium.make(env_id, **{"disable_env_checker": True} | settings.kwargs)
        observation_spaces, action_spaces = self._env.observation_space, self._env.action_space
        for space in (observation_spaces, action_spaces):
            if not isinstance(space, gymnasium.spaces.Tuple | list | tuple):
                raise ConfigError(f"{settings.key} has the space {space}, not a Tuple with one space for each agent.")
        self._n_agents = len(action_spaces)
        self._spaces = AgentSpaces(settings.key, range(self._n_agents), observation_spaces, action_spaces)

    def get_env_info(self) -> tuple[EnvInfo, dict[str, Any]]:
        distribution = next(iter(metadata.distributions(name=self._package)), None) if self._package else None
        provenance = {"backend": "gymma", "version": distribution.version if distribution else None}
        return self._spaces.build_env_info(self._time_limit, self._get_reward_size(self._n_agents)), provenance

    def reset(self) -> StepResult:
        self._step_count = 0
        observations, _ = self._env.reset(seed=self._sample_episode_seed())
        return StepResult(self._spaces.build_frame(dict(enumerate(observations)), {}), {})

    def step(self, actions: list[int]) -> StepResult:
        observations, reward, terminations, truncations, info = self._env.step(self._spaces.convert_actions(actions))
        self._step_count += 1
        terminated = bool(np.all(terminations))
        is_finished = bool(np.all(np.logical_or(terminations, truncations))) or self._step_count >= self._time_limit
        outcome = {
            "reward": self._convert_reward(reward),
            "terminated": terminated,
            "truncated": is_finished and not terminated,
        }
        stats = {
            str(name): float(value)
            for name, value in info.items()
            if isinstance(value, numbers.Real | np.bool_) and name not in _RUNNER_STATS
        }
        return StepResult(self._spaces.build_frame(dict(enumerate(observations)), {}) | outcome, stats)

    def close(self) -> None:
        self._env.close()

    def _convert_reward(self, reward: Any) -> list[float]:
        if np.size(reward) == 1:  # already the team's
            return [float(np.sum(reward))] * self._get_reward_size(self._n_agents)
        rewards = [float(value) for value in reward]
        if self.checks_rewards and any(value and -value in rewards for value in rewards):
            raise self._build_not_a_team_error(rewards)
        return self._scalarise_rewards(rewards)
