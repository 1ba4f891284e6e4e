"""The `env_args` of the real game and of the simulator. Names and defaults are those of PyMARL's sc2.yaml."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from graphmarl.envs.smac.scenario import load_scenario
from graphmarl.errors import ConfigError
from graphmarl.settings import Positive, Settings

# The simulator accepts these only with PyMARL's value.
_REAL_GAME_KEYS = ("debug", "difficulty", "game_version")


class SmacSettings(Settings):
    map_name: str = "3m"
    """The scenario. The simulator also takes the path of a YAML file."""
    comm_range: float = Field(9.0, ge=0)
    """Living agents at less than this distance exchange messages."""
    continuing_episode: bool = False
    """Whether learners bootstrap at the time limit. SMAC's protocol treats it as terminal."""
    step_mul: int = Field(8, ge=1, le=1024)
    """Game loops in a step."""
    move_amount: float = Field(2.0, gt=0, le=64)
    """Length of a move order, in cells."""
    state_last_action: bool = True
    """Whether the state ends with every agent's last action."""
    reward_sparse: bool = False
    """Reward only a win (+1) and a defeat (-1), before scaling."""
    reward_only_positive: bool = True
    """Ignore damage to allies, and reward the absolute change (SMACv2: the loss) in enemy health and shields."""
    reward_death_value: float = Field(10.0, ge=0)
    """Reward for each kill."""
    reward_win: float = Field(200.0, ge=0)
    """Reward for a win."""
    reward_defeat: float = 0.0
    """Reward for a defeat."""
    reward_negative_scale: float = Field(0.5, ge=0)
    """Weight of damage to allies, without `reward_only_positive`."""
    reward_scale: bool = True
    """Whether to scale rewards so that a perfect episode returns about `reward_scale_rate`."""
    reward_scale_rate: Positive = 20.0
    """See `reward_scale`."""

    # These have the same meaning as in smac.
    debug: bool = False
    difficulty: str = "7"
    game_version: str | None = None
    heuristic_ai: bool = False
    heuristic_rest: bool = False
    obs_all_health: bool = True
    obs_instead_of_state: bool = False
    obs_last_action: bool = False
    obs_own_health: bool = True
    obs_pathing_grid: bool = False
    obs_terrain_height: bool = False
    obs_timestep_number: bool = False
    replay_dir: str = ""
    replay_prefix: str = ""
    state_timestep_number: bool = False

    @model_validator(mode="after")
    def _validate_move_amount(self) -> Self:
        if (self.obs_pathing_grid or self.obs_terrain_height) and not self.move_amount.is_integer():
            raise ValueError(f"Observing the terrain needs an integer move_amount, not {self.move_amount}.")
        return self


class SimulatedOptionsOnly(SmacSettings):
    """Rejects the values of smac's options that only the real game implements."""

    @model_validator(mode="after")
    def _reject_unsupported_options(self) -> Self:
        for key in _REAL_GAME_KEYS:
            supported = SmacSettings.model_fields[key].default
            if getattr(self, key) != supported:
                raise ConfigError(f"The simulator has no {key}={getattr(self, key)!r}. Use {key}={supported!r}.")
        return self


class SimulatorSettings(SimulatedOptionsOnly):
    """The keys of `sc2sim`."""

    @field_validator("map_name")
    @classmethod
    def _validate_map_name(cls, map_name: str) -> Any:
        load_scenario(map_name)
        return map_name
