"""Unit types, as data/units.yaml describes them, and their conversion to UNIT records."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from graphmarl.envs.smac import records
from graphmarl.envs.smac.dtypes import UNIT
from graphmarl.envs.smac.records import ATTRIBUTE_BITS, LOOPS_PER_SECOND, NO_TARGET
from graphmarl.settings import Settings
from graphmarl.yaml_loader import read_yaml

Attribute = Literal["light", "armored", "biological", "mechanical", "structure"]


class Weapon(Settings):
    damage: float
    range: float
    period: float
    damage_point: float
    backswing: float
    range_slop: float = 1  # an attack in progress still lands this far beyond the range
    bonus: float = 0
    bonus_against: Attribute | None = None
    hits: int = 1
    hit_gap: float = 0
    hits_air: bool = False
    projectile_speed: float = 0  # 0 for an instant hit
    melee_range: float | None = None  # ground targets within this range are hit without a projectile
    melee_damage_point: float = 0
    beams: int = 0  # each sweeps a line through the target, perpendicular to the line of fire
    sweep_time: float = 0
    beam_delay: float = 0  # from the start of the sweep to the damage
    beam_reach: float = 0  # half the line's length
    splash_radius: float = 0  # around the beams' line, or with `explodes` around the unit
    has_turret: bool = False  # once it has had a target, it fires without an order while the unit is idle
    explodes: bool = False
    structure_damage: float = 0  # of the explosion


class Healer(Settings):
    rate: float
    cost: float
    range: float
    scan_range: float
    autocast_energy: float
    energy: float
    max_energy: float
    energy_regen: float


class UnitType(Settings):
    health: float
    radius: float
    speed: float
    attributes: tuple[Attribute, ...]
    cooldown_divisor: float
    shield: float = 0
    armor: float = 0
    health_regen: float = 0
    acceleration: float = 1000
    turn_rate: float = 999.8437
    moves: Literal["on_ground", "over_cliffs", "in_air"] = "on_ground"  # only units with equal values collide
    weapon: Weapon | None = None
    healer: Healer | None = None
    enemy_overrides: dict[str, float] = Field(default_factory=dict)  # values that differ for the enemy's units


@functools.cache
def load_data_file(name: str) -> dict[str, Any]:
    """Load `data/<name>.yaml`."""
    return read_yaml(Path(__file__).parent / "data" / f"{name}.yaml")


@functools.cache
def get_unit_type(name: str, is_enemy: bool = False) -> UnitType:
    unit_type = UnitType(**load_data_file("units")[name])
    return unit_type.model_copy(update=unit_type.enemy_overrides) if is_enemy else unit_type


def dump_unit_type(name: str, is_enemy: bool) -> dict[str, Any]:
    """Return a type's statistics as JSON values. Defaults are omitted, so that a new field changes no digest."""
    return get_unit_type(name, is_enemy).model_dump(mode="json", exclude={"enemy_overrides"}, exclude_defaults=True)


def create_units(names: Sequence[str], type_names: Sequence[str], is_enemy: bool) -> np.ndarray:
    """Return a new UNIT record for each of `names`, whose `type_bit` is its index in `type_names`."""
    units = np.zeros(len(names), UNIT)
    for unit, name in zip(units, names, strict=True):
        fields = get_unit_fields(get_unit_type(name, is_enemy))
        for field, value in (fields | {"is_enemy": is_enemy, "type_bit": type_names.index(name)}).items():
            unit[field] = value
    return units


def get_unit_fields(unit_type: UnitType) -> dict[str, float]:
    """Return the UNIT fields of a new unit, with seconds converted to loops."""
    second = LOOPS_PER_SECOND
    turn = math.radians(unit_type.turn_rate / second)
    fields = {
        **dict.fromkeys(("health", "max_health", "scored_health"), unit_type.health),
        **dict.fromkeys(("shield", "max_shield", "scored_shield"), unit_type.shield),
        **dict.fromkeys(("target", "shot_target", "heuristic_target", "ordered_target", "last_target"), NO_TARGET),
        "sight_range": records.SIGHT_RANGE,
        "shoot_range": records.SHOOT_RANGE,
        "facing_y": -1,
        "turn_cos": math.cos(turn),
        "turn_sin": math.sin(turn),
        "radius": unit_type.radius,
        "armor": unit_type.armor,
        "flying": unit_type.moves == "in_air",
        "terrain_mask": {"on_ground": records.GROUND, "over_cliffs": records.GROUND | records.CLIFF, "in_air": 0}[
            unit_type.moves
        ],
        "health_regen": unit_type.health_regen / second,
        "max_speed": unit_type.speed / second,
        "acceleration": unit_type.acceleration / second**2,
        "attributes": sum(ATTRIBUTE_BITS[name] for name in unit_type.attributes),
        "cooldown_divisor": unit_type.cooldown_divisor,
    }
    if weapon := unit_type.weapon:
        fields |= weapon.model_dump(exclude={"bonus_against"})
        for name in (
            "period",
            "damage_point",
            "backswing",
            "hit_gap",
            "melee_damage_point",
            "sweep_time",
            "beam_delay",
        ):
            fields[name] *= second
        scan_range = max(weapon.range + records.SCAN_MARGIN, records.MIN_SCAN_RANGE)
        fields["scan_range"] = scan_range if unit_type.speed else weapon.range
        fields["bonus_against"] = ATTRIBUTE_BITS[weapon.bonus_against] if weapon.bonus_against else 0
        fields["projectile_speed"] = weapon.projectile_speed / second
        fields["melee_range"] = -math.inf if weapon.melee_range is None else weapon.melee_range
    if healer := unit_type.healer:
        fields |= healer.model_dump(include={"range", "scan_range", "autocast_energy", "energy", "max_energy"})
        fields |= {"heals": True, "heal_rate": healer.rate / second, "heal_cost": healer.cost}
        fields["energy_regen"] = healer.energy_regen / second
    return fields
