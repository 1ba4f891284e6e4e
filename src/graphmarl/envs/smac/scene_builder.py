"""Conversion of a simulated battle to a Scene."""

import numpy as np

from graphmarl.envs.scene import Body, Scene
from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.records import GROUND, NO_TARGET
from graphmarl.envs.smac.terrain import Terrain

_RANGE_TOLERANCE = 0.01


def build_battle_scene(
    units: np.ndarray, type_names: tuple[tuple[str, ...], tuple[str, ...]], terrain: Terrain, n_loops: int
) -> Scene:
    """Describe one battle. A unit has a target if it fired within the last `n_loops`.

    `type_names` holds the allies' and the enemies' unit names, indexed by `type_bit`.
    """
    bodies = [
        Body(
            "enemy" if unit["is_enemy"] else "agent",
            x=float(unit["x"]),
            y=float(unit["y"]),
            radius=float(unit["radius"]),
            kind=type_names[int(unit["is_enemy"])][unit["type_bit"]],
            health=unit["health"] / unit["max_health"],
            shield=unit["shield"] / unit["max_shield"] if unit["max_shield"] else None,
            target=int(unit["target"]) if _is_firing(unit, units, n_loops) else None,
        )
        for unit in units
    ]
    return Scene(bodies, terrain.ground != GROUND)


def _is_firing(unit: Record, units: np.ndarray, n_loops: int) -> bool:
    if unit["target"] == NO_TARGET or unit["health"] <= 0:
        return False
    if unit["heals"]:
        target = units[unit["target"]]
        distance = np.hypot(target["x"] - unit["x"], target["y"] - unit["y"]) - target["radius"] - unit["radius"]
        return distance <= unit["range"] + _RANGE_TOLERANCE
    return unit["cooldown"] > max(unit["period"] - n_loops, 0)
