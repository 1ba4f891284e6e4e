"""One StarCraft II process as a SingleEnv: what smac and smacv2 share. Only worker processes import this."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pysc2 import run_configs
from pysc2.lib import protocol, remote_controller, sc_process

from graphmarl.envs.base import EnvInfo
from graphmarl.envs.entities import EntityLayout
from graphmarl.envs.smac.settings import SmacSettings
from graphmarl.envs.subprocesses import SingleEnv, StepResult, SubprocessSettings
from graphmarl.envs.worker import BackendCrashError
from graphmarl.errors import ConfigError

# StarCraft II ends a game at 2^19 = 524,288 loops. pysc2's own environment stops at this count, which leaves room
# for the loops of a reset.
MAX_GAME_LOOPS = 524_000

_CRASH_ERRORS = (
    protocol.ProtocolError,
    protocol.ConnectionError,
    remote_controller.ConnectError,
    sc_process.SC2LaunchError,
)
_STAT_NAMES = ("battle_won", "dead_allies", "dead_enemies")
_OWN_KEYS = {"comm_range", "wipe_enemy_rows", *SubprocessSettings.model_fields}  # not arguments of smac or smacv2


class RaiseOnCrashMixin:
    """For a StarCraft2Env, which would relaunch a crashed game and report a defeat that the learner would train on."""

    def full_restart(self) -> None:
        raise BackendCrashError("the game crashed")


@contextlib.contextmanager
def _translate_crash_errors() -> Iterator[None]:
    try:
        yield
    except _CRASH_ERRORS as error:
        raise BackendCrashError(f"the game crashed or did not start ({error})") from error


class StarCraftWorkerEnv(SingleEnv):
    """Drives the StarCraft2Env of smac or smacv2. `seed` seeds the first game and the seeds of later ones."""

    backend: ClassVar[str]  # the environment's registry name
    package: ClassVar[str]

    def __init__(self, settings: SmacSettings, seed: int) -> None:
        self._settings = settings
        try:
            run_configs.get(version=settings.game_version)
        except ValueError as error:
            raise ConfigError(f"env_args.game_version={settings.game_version} is not installed. {error}") from None
        self.set_seed(seed)
        self._launch_game(seed)

    @abstractmethod
    def _make_env(self, arguments: dict[str, Any]) -> Any:
        """Return the package's StarCraft2Env for the keyword `arguments`."""

    @abstractmethod
    def _reset_env(self) -> None:
        """Reset `self._env`. The first reset launches the game."""

    @abstractmethod
    def _get_agent_types(self) -> list[int]:
        """Return the current episode's type index for each agent."""

    @abstractmethod
    def _get_type_info(self) -> tuple[dict[str, Any], tuple[int, ...]]:
        """Return EnvInfo's fields for agent types, and the type indices of healers."""

    def set_seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._needs_reset = True

    @_translate_crash_errors()
    def _launch_game(self, seed: int) -> None:
        # smac distinguishes a timeout from a terminal state only in continuing episodes.
        arguments = self._settings.model_dump(exclude=_OWN_KEYS) | {"seed": seed, "continuing_episode": True}
        if self._settings.move_amount.is_integer():  # smac indexes its grids with it
            arguments["move_amount"] = int(self._settings.move_amount)
        self._env = self._make_env(arguments)
        self._reset_env()
        # While this is 0, a reset launches another game and adds the enemies to the reward scale again.
        self._env._episode_count = 1
        self._needs_reset = False

    @_translate_crash_errors()
    def get_env_info(self) -> tuple[EnvInfo, dict[str, Any]]:
        env, frame = self._env, self._build_frame()
        obs_size = frame["obs"].shape[1]  # smac's own sizes are one short with obs_timestep_number
        type_fields, healer_types = self._get_type_info()
        leading_size = env.get_obs_move_feats_size()
        (n_enemies, enemy_size), (n_allies, ally_size) = env.get_obs_enemy_feats_size(), env.get_obs_ally_feats_size()
        trailing_size = obs_size - leading_size - n_enemies * enemy_size - n_allies * ally_size
        sizes = leading_size, n_enemies, enemy_size, n_allies, ally_size, trailing_size
        info = EnvInfo(
            n_agents=env.n_agents,
            n_actions=env.n_actions,
            obs_size=obs_size,
            state_size=len(frame["state"]),
            episode_limit=env.episode_limit,
            agent_state_size=obs_size if self._settings.obs_instead_of_state else env.get_ally_num_attributes(),
            entity_layout=EntityLayout(*sizes, env.n_actions_no_attack, healer_types),
            **type_fields,
        )
        versions = {"game_version": env._controller.ping().game_version, self.package: metadata.version(self.package)}
        return info, {"backend": self.backend, "simulated": False} | versions

    @_translate_crash_errors()
    def reset(self) -> StepResult:
        episode_loops = self._env.episode_limit * self._settings.step_mul
        if self._needs_reset and self._env._obs.observation.game_loop + episode_loops > MAX_GAME_LOOPS:
            self._env.close()
            self._launch_game(int(self._rng.integers(2**31)))
        elif self._needs_reset:
            self._reset_env()
        self._needs_reset = False
        return StepResult(self._build_frame(), {})

    @_translate_crash_errors()
    def step(self, actions: list[int]) -> StepResult:
        self._needs_reset = True
        reward, done, info = self._env.step(actions)
        truncated = info.get("episode_limit", False)
        terminated = done and not (truncated and self._settings.continuing_episode)
        outcome = {"reward": reward, "terminated": terminated, "truncated": truncated}
        return StepResult(self._build_frame() | outcome, {name: float(info[name]) for name in _STAT_NAMES})

    @_translate_crash_errors()
    def save_replay(self, env_index: int) -> Path:
        """Write every episode since the game's launch. pysc2 names files by the second, so `env_index` is added."""
        prefix = f"{self._settings.replay_prefix or self._settings.map_name}_{env_index}"
        replay = self._env._controller.save_replay()
        return Path(self._env._run_config.save_replay(replay, self._settings.replay_dir, prefix))

    def _build_frame(self) -> dict[str, Any]:
        env = self._env
        x, y, health = np.array([(unit.pos.x, unit.pos.y, unit.health) for unit in env.agents.values()]).T
        alive = health > 0
        in_range = np.hypot(x[:, None] - x, y[:, None] - y) < self._settings.comm_range
        return {
            "obs": np.array(env.get_obs()),
            "state": env.get_state(),
            "avail_actions": np.array(env.get_avail_actions()),
            "adjacency": in_range & alive & alive[:, None] & ~np.eye(len(alive), dtype=bool),
            "alive": alive,
            "agent_types": self._get_agent_types(),
        }
