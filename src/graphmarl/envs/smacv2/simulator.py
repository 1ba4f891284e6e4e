"""`sc2v2sim`: a batch of simulated SMACv2 battles."""

from typing import Any

import numpy as np

from graphmarl.envs.smac.battle import BattleSimulator, BattleSpec
from graphmarl.envs.smac.dtypes import UNIT
from graphmarl.envs.smac.records import FIRST_TARGET, NO_OP
from graphmarl.envs.smac.scenario import compute_json_digest
from graphmarl.envs.smac.simulator import get_rules_version
from graphmarl.envs.smac.spawn import list_candidate_offsets
from graphmarl.envs.smac.terrain import read_terrain
from graphmarl.envs.smac.units import create_units, dump_unit_type, load_data_file
from graphmarl.envs.smacv2 import sampling, spawn, visibility
from graphmarl.envs.smacv2.scenarios import EPISODE_LIMIT
from graphmarl.envs.smacv2.settings import SmacV2SimulatorSettings

SMACV2_RULES_VERSION = 1  # raise it with any change to sampling, spawning, visibility or the enemy's script
_TERRAIN = "open"


class SmacV2Simulator(BattleSimulator):
    """A SMACv2 scenario. Each reset samples the teams and their start positions.

    Attributes:
        spawn_requests: [env, unit] types and requested positions of the current episodes, agents first.
        agent_order: [env, agent] order in which the agents last observed.
        spotters: [env, enemy] index of the agent that first saw each enemy, or NO_SPOTTER.
        granted: [env, enemy, agent] whether the agent may observe the enemy.

    The last three are maintained only with `prob_obs_enemy` below 1 or with `wipe_enemy_rows`.
    """

    Settings = SmacV2SimulatorSettings
    _settings: SmacV2SimulatorSettings

    def __init__(self, settings: SmacV2SimulatorSettings, n_envs: int, seed: int) -> None:
        self.scenario = scenario = settings.scenario
        n_agents, n_enemies, names = scenario.n_agents, scenario.n_enemies, scenario.unit_names
        templates = _create_unit_templates(settings)
        spec = BattleSpec(
            agent_types=(0,) * n_agents,
            n_enemies=n_enemies,
            episode_limit=EPISODE_LIMIT,
            max_reward=settings.compute_max_reward(),
            terrain=read_terrain(load_data_file("terrains")[_TERRAIN]),
            possible_units=templates.ravel(),
            type_names=(names, names),
            type_bits=len(names),
            healer_types=scenario.healer_types,
            obs_own_pos=settings.obs_own_pos,
            is_smacv2=True,
        )
        super().__init__(settings, n_envs, seed, spec)
        offsets = np.array(list_candidate_offsets(float(templates["radius"].min())), np.int16)
        self._spawn_tables = templates, np.argsort(np.argsort(names)), offsets
        self._spawn_workspace = np.zeros(n_agents + n_enemies, UNIT)
        self._is_exception = sampling.get_exception_mask(scenario)
        self.spawn_requests = np.zeros(self.units.shape, sampling.SPAWN_REQUEST)

        self._tracks_spotters = settings.prob_obs_enemy < 1 or settings.wipe_enemy_rows
        self._enemy_rows = self._standard_layout.split_obs(self._standard_frame.obs)[1]  # a view
        self.agent_order = np.zeros((n_envs, n_agents), np.int64)
        self.spotters = np.full((n_envs, n_enemies), visibility.NO_SPOTTER)
        self.granted = np.zeros((n_envs, n_enemies, n_agents), bool)
        if not settings.action_mask:  # the standard frame keeps the masked availability
            self.frame = self.frame._replace(avail_actions=np.zeros_like(self.frame.avail_actions))

    @classmethod
    def get_task_digest(cls, settings: SmacV2SimulatorSettings) -> str:
        scenario = settings.scenario
        unit_types = [dump_unit_type(name, is_enemy) for is_enemy in (False, True) for name in scenario.unit_names]
        terrain = load_data_file("terrains")[_TERRAIN].split()
        return compute_json_digest([scenario.build_smacv2_arguments(), scenario.unit_specs, unit_types, terrain])

    def _create_units(self, envs: np.ndarray) -> None:
        sampling.sample_spawn_requests(self.info.n_agents, self._is_exception, self.battles, envs, self.spawn_requests)
        self.spawn_units(envs)

    def spawn_units(self, envs: np.ndarray) -> None:
        """Replace the units of `envs` with those of `spawn_requests`, sorting the agents as smacv2 does."""
        n_agents = self.info.n_agents
        inputs = self._spawn_tables, spawn.GEOMETRY, self.battles, self.spawn_requests
        spawn.spawn_units(n_agents, *inputs, envs, self._spawn_workspace, self.units)
        self.frame.agent_types[envs] = self.units["type_bit"][envs, :n_agents]
        if self._tracks_spotters:
            self.spotters[envs], self.granted[envs] = visibility.NO_SPOTTER, False

    def _filter_orders(self, envs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if self._settings.action_mask:
            return actions
        is_in_range = self._standard_frame.avail_actions[envs[:, None], np.arange(self.info.n_agents), actions]
        return np.where(is_in_range, actions, NO_OP)

    def _restrict_observations(self, envs: np.ndarray) -> None:
        settings = self._settings
        if self._tracks_spotters:
            visibility.shuffle_agents(self.battles, envs, self.agent_order)
            options = settings.prob_obs_enemy, settings.wipe_enemy_rows
            tables = self.agent_order, self.spotters, self.granted
            visibility.hide_enemies(*options, self.battles, self.units, envs, tables, self._enemy_rows)
        if not settings.action_mask:
            masked = self._standard_frame.avail_actions
            visibility.unmask_targets(FIRST_TARGET, self.units, envs, masked, self.frame.avail_actions)

    def provenance(self) -> dict[str, Any]:
        return {
            "backend": "sc2v2sim",
            "simulated": True,
            "rules_version": get_rules_version(set(self.scenario.unit_names)),
            "smacv2_rules_version": SMACV2_RULES_VERSION,
        }


def _create_unit_templates(settings: SmacV2SimulatorSettings) -> np.ndarray:
    """Return the [is_enemy, type] UNIT records of new units."""
    names, specs = settings.scenario.unit_names, settings.scenario.unit_specs
    templates = np.stack([create_units(names, names, is_enemy) for is_enemy in (False, True)])
    if settings.use_unit_ranges:
        templates["sight_range"] = [spec.sight_range for spec in specs]
        templates["shoot_range"] = [max(spec.shoot_range, settings.min_attack_range) for spec in specs]
    return templates
