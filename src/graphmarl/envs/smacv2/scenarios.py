"""SMACv2's scenarios, `RACE_N_vs_M`. The values are from oxwhirl/smacv2 at commit 577ab5a (MIT)."""

import re
from typing import Any, NamedTuple

from graphmarl.envs.smac.records import MAP_SIZE
from graphmarl.envs.smac.scenario import MAX_TEAM
from graphmarl.envs.smac.units import get_unit_type
from graphmarl.errors import ConfigError

EPISODE_LIMIT = 200
TYPE_WEIGHTS = (0.45, 0.45, 0.1)  # the probability of each of a race's unit types
REFLECT_PROBABILITY = 0.5  # of mirrored start positions; otherwise the agents start surrounded


class UnitSpec(NamedTuple):
    """A unit type's ranges for observations and available actions, center to center."""

    name: str
    sight_range: float
    shoot_range: float
    is_exception: bool = False  # a team never consists of exception types alone


# Each race's unit types, in the order of the type one-hot.
RACES = {
    "protoss": (UnitSpec("stalker", 10, 6), UnitSpec("zealot", 9, 0.1), UnitSpec("colossus", 10, 7)),
    "terran": (UnitSpec("marine", 9, 5), UnitSpec("marauder", 10, 6), UnitSpec("medivac", 11, 4, True)),
    "zerg": (UnitSpec("zergling", 8, 0.1), UnitSpec("hydralisk", 9, 5), UnitSpec("baneling", 8, 0.25, True)),
}
STANDARD_MAP_NAMES = tuple(
    f"{race}_{n_agents}_vs_{n_enemies}"
    for race in RACES
    for n_agents, n_enemies in ((5, 5), (10, 10), (20, 20), (10, 11), (20, 23))
)


class SmacV2Scenario(NamedTuple):
    """`n_agents` against `n_enemies`, all of one race."""

    race: str
    n_agents: int
    n_enemies: int

    @property
    def name(self) -> str:
        return f"{self.race}_{self.n_agents}_vs_{self.n_enemies}"

    @property
    def unit_specs(self) -> tuple[UnitSpec, ...]:
        return RACES[self.race]

    @property
    def unit_names(self) -> tuple[str, ...]:
        """The unit types, indexed by their type bit and by the values of `Frame.agent_types`."""
        return tuple(spec.name for spec in self.unit_specs)

    @property
    def healer_types(self) -> tuple[int, ...]:
        return tuple(index for index, name in enumerate(self.unit_names) if get_unit_type(name).healer)

    def compute_mean_enemy_hit_points(self) -> float:
        """Return the expected sum of the enemy team's health and shields at a reset."""
        enemy_types = [get_unit_type(name, is_enemy=True) for name in self.unit_names]
        weighted = [
            weight * (enemy.health + enemy.shield) for weight, enemy in zip(TYPE_WEIGHTS, enemy_types, strict=True)
        ]
        exceptions = [index for index, spec in enumerate(self.unit_specs) if spec.is_exception]
        exception_weight = sum(TYPE_WEIGHTS[index] for index in exceptions)
        exception_points = sum(weighted[index] for index in exceptions)

        def compute_unit_mean(team_size: int) -> float:
            """The mean for one unit, given that its team does not consist of exception types alone."""
            rejected_points = exception_points * exception_weight ** (team_size - 1)
            return (sum(weighted) - rejected_points) / (1 - exception_weight**team_size)

        n_copied = min(self.n_agents, self.n_enemies)
        n_extra = self.n_enemies - n_copied
        return n_copied * compute_unit_mean(self.n_agents) + (n_extra * compute_unit_mean(n_extra) if n_extra else 0)

    def build_smacv2_arguments(self) -> dict[str, Any]:
        """Return the `map_name` and a new `capability_config` that select this scenario in oxwhirl/smacv2."""
        team_gen = {
            "dist_type": "weighted_teams",
            "unit_types": list(self.unit_names),
            "weights": list(TYPE_WEIGHTS),
            "exception_unit_types": [spec.name for spec in self.unit_specs if spec.is_exception],
            "observe": True,
        }
        start_positions = {
            "dist_type": "surrounded_and_reflect",
            "p": REFLECT_PROBABILITY,
            "map_x": MAP_SIZE,
            "map_y": MAP_SIZE,
        }
        sizes = {"n_units": self.n_agents, "n_enemies": self.n_enemies}
        capability_config = sizes | {"team_gen": team_gen, "start_positions": start_positions}
        return {"map_name": f"10gen_{self.race}", "capability_config": capability_config}


def parse_scenario(map_name: str) -> SmacV2Scenario:
    """Parse `RACE_N_vs_M`, in any letter case, or raise a ConfigError."""
    match = re.fullmatch(rf"({'|'.join(RACES)})_([0-9]{{1,9}})_vs_([0-9]{{1,9}})", map_name.strip().lower())
    if not match:
        raise ConfigError(
            f"map_name={map_name!r} is not a SMACv2 scenario. Expected RACE_N_vs_M, such as protoss_5_vs_5, with RACE "
            f"one of {', '.join(RACES)}. SMAC's maps need --env-config=sc2sim or --env-config=sc2."
        )
    scenario = SmacV2Scenario(match[1], int(match[2]), int(match[3]))
    if not (1 <= scenario.n_agents <= MAX_TEAM and 1 <= scenario.n_enemies <= MAX_TEAM):
        raise ConfigError(f"map_name={map_name!r} is out of range: each team must have 1 to {MAX_TEAM} units.")
    return scenario
