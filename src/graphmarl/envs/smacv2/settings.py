"""The `env_args` of SMACv2. Names and defaults are those of oxwhirl/smacv2's example configurations."""

from pydantic import Field, field_validator

from graphmarl.envs.smac.settings import SimulatedOptionsOnly, SmacSettings
from graphmarl.envs.smacv2.scenarios import SmacV2Scenario, parse_scenario
from graphmarl.settings import Fraction


class SmacV2Settings(SmacSettings):
    """The keys that the real game and the simulator share."""

    map_name: str = "protoss_5_vs_5"
    """The scenario, as RACE_N_vs_M: N agents against M enemies of protoss, terran or zerg."""
    use_unit_ranges: bool = True
    """Whether each unit type has its own sight and shoot range. Otherwise they are 9 and 6."""
    min_attack_range: float = Field(2.0, ge=0)
    """The lower bound of the shoot range with `use_unit_ranges`."""
    obs_own_pos: bool = True
    """Whether an agent observes its own position."""
    prob_obs_enemy: Fraction = 1.0
    """The probability that an agent can observe an enemy that another agent saw first."""
    action_mask: bool = True
    """Whether targets out of range are unavailable. Otherwise they are available, and choosing one issues no order."""
    wipe_enemy_rows: bool = False
    """Reproduce smacv2 since June 2023: an enemy that an agent may not observe zeroes all earlier enemy rows too."""

    @field_validator("map_name")
    @classmethod
    def _normalize_map_name(cls, map_name: str) -> str:
        return parse_scenario(map_name).name

    @property
    def scenario(self) -> SmacV2Scenario:
        return parse_scenario(self.map_name)

    def compute_max_reward(self) -> float:
        """Return the divisor of scaled rewards: the expected unscaled return of a win.

        smacv2 uses the enemy team of each process's first episode, so its scale varies with the seed.
        """
        kill_rewards = self.scenario.n_enemies * self.reward_death_value
        return self.scenario.compute_mean_enemy_hit_points() + kill_rewards + self.reward_win


class SmacV2SimulatorSettings(SmacV2Settings, SimulatedOptionsOnly):
    """The keys of `sc2v2sim`."""
