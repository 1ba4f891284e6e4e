"""One PettingZoo parallel environment as a SingleEnv. Only worker processes import this."""

import math
import re
import sys
from importlib import metadata
from typing import Any

from graphmarl.envs.base import EnvInfo
from graphmarl.envs.pettingzoo.adapter import PettingZooSettings
from graphmarl.envs.pettingzoo.agent_spaces import AgentSpaces
from graphmarl.envs.pettingzoo.loading import MAX_EPISODE_LIMIT, import_env_module, translate_constructor_errors
from graphmarl.envs.pettingzoo.team_env import RewardScalarisation, TeamWorkerEnv, make_checked_env
from graphmarl.envs.subprocesses import StepResult
from graphmarl.errors import ConfigError

MAX_UNDECLARED_STEPS = 10_000  # in an episode of an environment that has neither episode_limit nor max_cycles

# `metadata["name"]` of the tasks that are cooperative although each agent has its own reward.
_COOPERATIVE_TASK = re.compile(
    r"graphmarl_\w+"
    r"|(simple_(spread|reference|formation|line)|collect_treasure|pistonball|knights_archers_zombies|pursuit)_v\d+"
)


def make_pettingzoo_env(settings: PettingZooSettings, seed: int) -> TeamWorkerEnv:
    return make_checked_env(lambda: PettingZooWorkerEnv(settings), seed)


class PettingZooWorkerEnv(TeamWorkerEnv):
    """An agent is alive while the environment lists it in `agents` and flags it as neither terminated nor truncated.

    `default_scalarisation` applies if `settings.reward_scalarisation` is None.
    """

    def __init__(self, settings: PettingZooSettings, default_scalarisation: RewardScalarisation = "individual") -> None:
        super().__init__(settings.module, settings.reward_scalarisation or default_scalarisation)
        module = import_env_module(settings.module)
        if not hasattr(module, "parallel_env"):
            raise ConfigError(f"{settings.module} has no parallel_env. It was imported as {module!r}.")
        with translate_constructor_errors(settings.module, settings.kwargs):
            self._env = env = module.parallel_env(**settings.kwargs)
            self._names = names = list(env.possible_agents)
            observation_spaces = [env.observation_space(name) for name in names]
            action_spaces = [env.action_space(name) for name in names]
        self._spaces = AgentSpaces(settings.module, names, observation_spaces, action_spaces)
        self._truncates = settings.episode_limit is not None
        self._max_steps = settings.episode_limit or _get_max_steps(env, settings.kwargs)
        is_cooperative = _COOPERATIVE_TASK.fullmatch(str(getattr(env, "metadata", {}).get("name")))
        self.checks_rewards = settings.reward_scalarisation is None and not is_cooperative

    def get_env_info(self) -> tuple[EnvInfo, dict[str, Any]]:
        version = getattr(sys.modules[self._task_name.partition(".")[0]], "__version__", None)
        provenance = {"backend": "pettingzoo", "pettingzoo": metadata.version("pettingzoo"), "version": version}
        return self._spaces.build_env_info(self._max_steps, self._get_reward_size(len(self._names))), provenance

    def reset(self) -> StepResult:
        observations, infos = self._env.reset(seed=self._sample_episode_seed())
        self._step_count, self._alive_names = 0, set(self._env.agents)
        self._finished_names: set[Any] = set()
        return StepResult(self._build_frame(observations, infos, self._alive_names), {})

    def step(self, actions: list[int]) -> StepResult:
        named_actions = zip(self._names, self._spaces.convert_actions(actions), strict=True)
        observations, rewards, terminations, truncations, infos = self._env.step(
            {name: action for name, action in named_actions if name in self._env.agents}
        )
        self._step_count += 1
        acting_names = self._alive_names
        if self.checks_rewards:
            self._check_rewards({name: float(rewards.get(name, 0)) for name in self._names if name in acting_names})
        terminated, truncated = self._update_alive_names(terminations, truncations)
        # Truncated agents keep their last observation, because learners bootstrap from it.
        observing_names = {name for name in acting_names if not terminations.get(name)} if truncated else set()
        outcome = {
            "reward": self._scalarise_rewards([float(rewards.get(name, 0)) for name in self._names]),
            "terminated": terminated,
            "truncated": truncated,
        }
        return StepResult(self._build_frame(observations, infos, observing_names | self._alive_names) | outcome, {})

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()

    def _check_rewards(self, rewards: dict[Any, float]) -> None:
        if rewards and not math.isclose(min(rewards.values()), max(rewards.values()), rel_tol=1e-6):
            raise self._build_not_a_team_error(rewards)

    def _update_alive_names(self, terminations: dict[Any, bool], truncations: dict[Any, bool]) -> tuple[bool, bool]:
        """Apply one step's flags, and return whether the episode is terminated and whether it is truncated.

        RLlib-style environments leave finished agents in `agents`, flag each only once, or flag only "__all__".
        """
        acting_names, listed_names = self._alive_names, set(self._env.agents)
        self._finished_names = {
            name
            for name in listed_names
            if terminations.get(name, name in self._finished_names) or truncations.get(name)
        }
        self._alive_names = listed_names - self._finished_names
        if terminations.get("__all__") or truncations.get("__all__"):
            self._alive_names = set()
        if not self._alive_names:
            terminated = bool(terminations.get("__all__")) or all(terminations.get(name) for name in acting_names)
            return terminated, not terminated
        if self._step_count >= self._max_steps and not self._truncates:
            raise ConfigError(
                f"An episode of {self._task_name} has not ended after {self._max_steps:,} steps. "
                f"Set env_args.episode_limit, at most {MAX_EPISODE_LIMIT:,}, to the step at which to truncate episodes."
            )
        return False, self._step_count >= self._max_steps

    def _build_frame(self, observations: dict[Any, Any], infos: dict[Any, Any], names: set[Any]) -> dict[str, Any]:
        indices = {name: index for index, name in enumerate(self._names) if name in names and name in observations}
        return self._spaces.build_frame(
            {index: observations[name] for name, index in indices.items()},
            {index: infos.get(name, {}).get("action_mask") for name, index in indices.items()},
        )


def _get_max_steps(env: Any, kwargs: dict[str, Any]) -> int:
    """Return an upper bound on the episode length of `env`, which was built with `kwargs`."""
    max_cycles = kwargs.get("max_cycles") or getattr(getattr(env, "unwrapped", env), "max_cycles", None)
    if not (isinstance(max_cycles, int | float) and max_cycles > 0):
        return MAX_UNDECLARED_STEPS
    return int(min(max_cycles + 1, MAX_EPISODE_LIMIT))  # some environments end one step after max_cycles
