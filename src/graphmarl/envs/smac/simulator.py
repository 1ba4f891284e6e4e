"""`sc2sim`: a batch of simulated SMAC battles."""

from pathlib import Path
from typing import Any

import numpy as np

from graphmarl.envs.smac import engine
from graphmarl.envs.smac.battle import BattleSimulator, BattleSpec
from graphmarl.envs.smac.scenario import get_scenario_path, load_scenario
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.spawn import generate_spawn_layouts

# Runs are pooled only if their rules versions are equal. A change to the engine that alters battles raises
# RULES_VERSION, or, if it affects only the battles of one unit type, that type's entry.
RULES_VERSION = 2
UNIT_RULES_VERSIONS = {"colossus": 3}


def get_rules_version(unit_names: set[str]) -> int:
    """Return the version of the rules that apply to battles between `unit_names`."""
    return max(RULES_VERSION, *(UNIT_RULES_VERSIONS.get(name, 0) for name in unit_names))


class SmacSimulator(BattleSimulator):
    """One of SMAC's maps, or a user's scenario file."""

    Settings = SimulatorSettings

    def __init__(self, settings: SimulatorSettings, n_envs: int, seed: int) -> None:
        self.scenario = scenario = load_scenario(settings.map_name)
        self._layouts = generate_spawn_layouts(scenario)
        units = self._layouts[0]
        allies, enemies = units[~units["is_enemy"]], units[units["is_enemy"]]
        agent_types = np.unique(allies["type_bit"], return_inverse=True)[1]
        kill_rewards = (enemies["health"] + enemies["shield"] + settings.reward_death_value).sum()
        spec = BattleSpec(
            agent_types=tuple(agent_types.tolist()),
            n_enemies=len(enemies),
            episode_limit=scenario.episode_limit,
            max_reward=float(kill_rewards + settings.reward_win),
            terrain=scenario.terrain_grid,
            possible_units=units,
            type_names=(scenario.get_type_names(is_enemy=False), scenario.get_type_names(is_enemy=True)),
            type_bits=len(scenario.types),
            healer_types=tuple(np.unique(agent_types[allies["heals"]]).tolist()),
        )
        super().__init__(settings, n_envs, seed, spec)
        self.units[:] = units

    @classmethod
    def get_input_files(cls, settings: SimulatorSettings) -> dict[str, Path]:
        path = get_scenario_path(settings.map_name)
        return {"map_name": path} if path else {}

    @classmethod
    def get_task_digest(cls, settings: SimulatorSettings) -> str:
        return load_scenario(settings.map_name).compute_digest()

    def _create_units(self, envs: np.ndarray) -> None:
        engine.reset_units(self.battles, self.units, envs, self._layouts)

    def provenance(self) -> dict[str, Any]:
        version = get_rules_version({group.unit for group in self.scenario.allies + self.scenario.enemies})
        provenance = {"backend": "sc2sim", "simulated": True, "rules_version": version}
        if get_scenario_path(self.task_name):
            provenance["scenario"] = self.scenario.model_dump(mode="json")
        return provenance
