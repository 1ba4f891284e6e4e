"""One real game through oxwhirl/smacv2. Only worker processes import this, and never together with smac."""

import random
from typing import Any

import numpy as np
from smacv2.env.starcraft2.starcraft2 import CannotResetException, StarCraft2Env

from graphmarl.envs.smac.starcraft_session import RaiseOnCrashMixin, StarCraftWorkerEnv
from graphmarl.envs.smacv2.sampling import sample_episode_config
from graphmarl.envs.smacv2.settings import SmacV2Settings
from graphmarl.envs.worker import BackendCrashError


class _SmacV2Env(RaiseOnCrashMixin, StarCraft2Env):
    """Computes the observations once for each state of the game, since each computation can change the grants."""

    _observed_state: Any = None

    def get_obs(self) -> list[np.ndarray]:
        if self._observed_state is not self._obs:
            self._observed_state, self._observations = self._obs, super().get_obs()
        return self._observations

    def build_state_feature_names(self) -> list[str]:
        """Return no names. They are unused, and smacv2 raises NotImplementedError here with obs_instead_of_state."""
        return []


class _UnwipedSmacV2Env(_SmacV2Env):
    """An enemy that is not granted to an agent zeroes its own row only, and not all earlier rows too."""

    obs_enemies: np.ndarray  # [enemy, agent]: the grants

    def get_obs_agent(self, agent_id: int, fully_observable: bool = False) -> np.ndarray:
        # smacv2 observes with everything granted, so it wipes nothing. The real grants are updated and applied here.
        grants, previous_spotters = self.obs_enemies, list(self.enemy_tags)
        self.obs_enemies = np.ones_like(grants)
        obs = super().get_obs_agent(agent_id, fully_observable)
        self.obs_enemies = grants
        for enemy, spotter in enumerate(self.enemy_tags):
            if spotter != previous_spotters[enemy]:
                grants[enemy] = np.random.random(self.n_agents) < self.prob_obs_enemy
                grants[enemy, spotter] = True
        start, (n_enemies, enemy_size) = self.get_obs_move_feats_size(), self.get_obs_enemy_feats_size()
        obs[start : start + n_enemies * enemy_size].reshape(n_enemies, enemy_size)[grants[:, agent_id] == 0] = 0
        return obs


class SmacV2WorkerEnv(StarCraftWorkerEnv):
    """Teams, start positions and the reward scale are the simulator's. smacv2's own do not depend on the seed."""

    backend, package = "sc2v2", "smacv2"
    _settings: SmacV2Settings

    def set_seed(self, seed: int) -> None:
        super().set_seed(seed)
        random.seed(seed)  # smacv2 uses the global generators for the order of observers and for the grants
        np.random.seed(seed)

    def _make_env(self, arguments: dict[str, Any]) -> Any:
        scenario = self._settings.scenario
        arguments |= scenario.build_smacv2_arguments()
        # The package's wrapper, which is not used here, copies the team sizes into this block.
        arguments["capability_config"]["team_gen"] |= {"n_units": scenario.n_agents, "n_enemies": scenario.n_enemies}
        return (_SmacV2Env if self._settings.wipe_enemy_rows else _UnwipedSmacV2Env)(**arguments)

    def _reset_env(self) -> None:
        try:
            self._env.reset(sample_episode_config(self._settings.scenario, int(self._rng.integers(2**31))))
        except CannotResetException as error:
            raise BackendCrashError("the game did not create the units") from error
        self._env.max_reward = self._settings.compute_max_reward()

    def _get_agent_types(self) -> list[int]:
        return [self._env.get_unit_type_id(unit, ally=True) for unit in self._env.agents.values()]

    def _get_type_info(self) -> tuple[dict[str, Any], tuple[int, ...]]:
        scenario = self._settings.scenario
        type_fields = {"agent_types": (0,) * scenario.n_agents, "n_episode_types": len(scenario.unit_names)}
        return type_fields, scenario.healer_types
