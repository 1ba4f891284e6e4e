"""Scenarios: SMAC's maps from data/scenarios.yaml, and users' scenario files."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from graphmarl.envs.smac.records import GROUND, PLAYABLE
from graphmarl.envs.smac.terrain import Terrain, read_terrain
from graphmarl.envs.smac.units import dump_unit_type, get_unit_type, load_data_file
from graphmarl.errors import ConfigError, make_unknown_name_error
from graphmarl.settings import Count, Settings
from graphmarl.yaml_loader import read_yaml

MAX_TEAM = 200


def _validate_unit_name(name: str) -> str:
    if (normalized := name.strip().lower().replace(" ", "_")) not in load_data_file("units"):
        raise make_unknown_name_error("unit", name, load_data_file("units"))
    return normalized


UnitName = Annotated[str, AfterValidator(_validate_unit_name)]
Coordinate = Annotated[float, Field(ge=PLAYABLE[0], le=PLAYABLE[1])]


class Group(NamedTuple):
    """Units of one type that the map creates around one point."""

    unit: UnitName
    size: Count
    x: Coordinate
    y: Coordinate


class Scenario(Settings):
    """The contents of a scenario file. docs/simulator.md describes the keys."""

    allies: tuple[Group, ...] = Field(min_length=1)
    enemies: tuple[Group, ...] = Field(min_length=1)
    episode_limit: int = Field(150, ge=1, le=10_000)
    terrain: str = "open"  # a name or a picture
    enemy_order: Literal["attack_move", "hunt", "hold"] = "attack_move"
    enemy_goal: tuple[Coordinate, Coordinate] | None = None  # if None, the first ally group's position
    enemy_goal_end: tuple[Coordinate, Coordinate] | None = None  # each battle's goal is sampled between the two
    enemy_types: tuple[UnitName, ...] | None = None  # the enemies' one-hot, if its order is not the allies'

    @property
    def terrain_grid(self) -> Terrain:
        return read_terrain(load_data_file("terrains").get(self.terrain, self.terrain))

    @property
    def types(self) -> tuple[str, ...]:
        """The unit names of the type one-hot, which is empty unless a side has several types."""
        allies, enemies = ({group.unit for group in side} for side in (self.allies, self.enemies))
        return tuple(sorted(allies | enemies)) if max(len(allies), len(enemies)) > 1 else ()

    def get_type_names(self, is_enemy: bool) -> tuple[str, ...]:
        """Return one side's unit names, indexed by `type_bit`. Without a one-hot, it is the side's only type."""
        if is_enemy:
            return self.enemy_types or self.types or (self.enemies[0].unit,)
        return self.types or (self.allies[0].unit,)

    def compute_digest(self) -> str:
        """Hash the scenario together with the terrain and the unit statistics that it uses.

        Defaults are omitted, so that a new optional key changes no existing digest.
        """
        contents = self.model_dump(mode="json", exclude_defaults=True)
        contents["terrain"] = load_data_file("terrains").get(self.terrain, self.terrain).split()
        sides = (False, self.allies), (True, self.enemies)
        contents["units"] = [dump_unit_type(group.unit, is_enemy) for is_enemy, groups in sides for group in groups]
        return compute_json_digest(contents)

    @field_validator("terrain")
    @classmethod
    def _validate_terrain(cls, terrain: str) -> Any:
        if len(terrain.split()) > 1:
            return "\n".join(terrain.split())
        if terrain.strip().lower() not in load_data_file("terrains"):
            raise make_unknown_name_error("terrain", terrain, load_data_file("terrains"))
        return terrain.strip().lower()

    @model_validator(mode="after")
    def _validate_scenario(self) -> Self:
        sizes = {side: sum(group.size for group in getattr(self, side)) for side in ("allies", "enemies")}
        for side, size in sizes.items():
            if size > MAX_TEAM:
                raise ValueError(f"There are {size} {side}. The limit is {MAX_TEAM}.")
            if all(get_unit_type(group.unit).healer for group in getattr(self, side)):
                raise ValueError(f"The {side} are all healers, so they have lost before the battle starts.")
        if any(get_unit_type(group.unit).healer for group in self.allies) and sizes["allies"] > sizes["enemies"]:
            raise ValueError("A Medivac heals through the attack actions, so allies must not outnumber enemies.")
        for group in self.allies + self.enemies:
            cell = tuple(
                int(min(value, PLAYABLE[1] - 1)) for value in (group.x, group.y)
            )  # the edge is in the last cell
            if self.terrain_grid.ground[cell] != GROUND:
                raise ValueError(f"The {group.unit} group at ({group.x}, {group.y}) is not on walkable ground.")
        if self.enemy_types is not None and sorted(self.enemy_types) != list(self.types):
            raise ValueError(f"enemy_types must be an order of {list(self.types)}.")
        if self.enemy_order != "attack_move" and (self.enemy_goal or self.enemy_goal_end):
            raise ValueError(f"Enemies that {self.enemy_order} have no goal. Remove it, or use attack_move.")
        return self


def compute_json_digest(value: Any) -> str:
    """Return the SHA-256 of the canonical JSON of `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def is_smacv2_name(map_name: str) -> bool:
    """Whether `map_name` starts like a SMACv2 scenario and is not a file name."""
    return bool(re.fullmatch(r"(protoss|terran|zerg|10gen)_\w*", map_name.strip().lower()))


def list_map_names() -> list[str]:
    return list(load_data_file("scenarios"))


def get_scenario_path(map_name: str) -> Path | None:
    """Return the file that `map_name` names, or None for a shipped map."""
    return None if map_name in list_map_names() else Path(map_name).expanduser()


def load_scenario(map_name: str) -> Scenario:
    """Load a shipped map by its name, or a scenario file by its path."""
    if (path := get_scenario_path(map_name)) is None:
        return Scenario.parse(load_data_file("scenarios")[map_name])
    if is_smacv2_name(map_name):
        raise ConfigError(f"map_name={map_name!r} is a SMACv2 scenario. Use --env-config=sc2v2sim.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise make_unknown_name_error("map", map_name, list_map_names())
    if not path.is_file():
        raise ConfigError(f"There is no scenario file at {path}.")
    values = read_yaml(path)
    try:
        return Scenario.parse(values)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
