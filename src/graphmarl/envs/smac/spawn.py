"""The start positions of a scenario's units."""

import functools
import math
import random
from collections.abc import Iterator

import numpy as np

from graphmarl.envs.smac.records import ALLOWED_OVERLAP, GROUND, MAP_SIZE, WALL_CLEARANCE
from graphmarl.envs.smac.scenario import Group, Scenario
from graphmarl.envs.smac.units import create_units, get_unit_type
from graphmarl.errors import ConfigError

N_LAYOUTS = 32
type UnitPosition = tuple[str, float, float]  # a unit's type, x and y


@functools.lru_cache(maxsize=32)
def generate_spawn_layouts(scenario: Scenario) -> np.ndarray:
    """Return [layout, unit] initial units: allies in smac's order, then enemies in order of creation.

    The game displaces a new unit from its neighbors in random order, so dense teams vary slightly between layouts.
    """
    rng, samples = random.Random(0), []
    n_allies = sum(group.size for group in scenario.allies)
    for _ in range(N_LAYOUTS):
        sample = _compute_spawn_positions(
            scenario.allies + scenario.enemies, scenario.terrain_grid.ground == GROUND, rng
        )
        samples.append(sorted(sample[:n_allies]) + sample[n_allies:])
    layouts = np.tile(_create_teams(scenario, [name for name, _, _ in samples[0]], n_allies), (N_LAYOUTS, 1))
    layouts["x"], layouts["y"] = np.array([[unit[1:] for unit in sample] for sample in samples]).transpose(2, 0, 1)
    if scenario.enemy_order == "attack_move":
        # A group order preserves the formation: each unit's goal has its own offset from the group's.
        enemies, goal = layouts[:, n_allies:], scenario.enemy_goal or scenario.allies[0][2:]
        enemies["has_goal"] = enemies["max_speed"] > 0
        goals = np.linspace(goal, scenario.enemy_goal_end or goal, 2 * N_LAYOUTS + 1)[1::2]
        for axis, centers in zip("xy", goals.T, strict=True):
            enemies[f"goal_{axis}"] = centers[:, None] + enemies[axis] - enemies[axis].mean(axis=1, keepdims=True)
    return layouts


def _create_teams(scenario: Scenario, names: list[str], n_allies: int) -> np.ndarray:
    allies = create_units(names[:n_allies], scenario.get_type_names(is_enemy=False), is_enemy=False)
    enemies = create_units(names[n_allies:], scenario.get_type_names(is_enemy=True), is_enemy=True)
    group_sizes = [group.size for group in scenario.enemies]
    enemies["group_size"][np.cumsum([0, *group_sizes[:-1]])] = group_sizes
    enemies["hunts"] = (scenario.enemy_order == "hunt") & (enemies["max_speed"] > 0)
    units = np.concatenate([allies, enemies])
    units["update_order"] = np.arange(len(units))
    return units


def _compute_spawn_positions(groups: tuple[Group, ...], walkable: np.ndarray, rng: random.Random) -> list[UnitPosition]:
    """Pack units as the game does: try candidates outward from the group's point, allowing a small displacement."""
    positions: list[UnitPosition] = []
    for group in groups:
        unit_type = get_unit_type(group.unit)
        others = [
            (x, y, unit_type.radius + get_unit_type(name).radius - ALLOWED_OVERLAP)
            for name, x, y in positions
            if get_unit_type(name).moves == unit_type.moves
        ]
        candidates = _iterate_candidate_positions(group)
        for _ in range(group.size):
            results = (_resolve_spawn_overlap(point, unit_type.radius, others, walkable, rng) for point in candidates)
            x, y = next(filter(None, results))
            positions.append((group.unit, x, y))
            others.append((x, y, 2 * unit_type.radius - ALLOWED_OVERLAP))
    return positions


def _iterate_candidate_positions(group: Group) -> Iterator[tuple[float, float]]:
    radius = get_unit_type(group.unit).radius
    for dx, dy in list_candidate_offsets(radius):
        yield group.x + dx * radius, group.y + dy * radius
    raise ConfigError(f"The terrain has no room for all of the {group.unit} group at ({group.x}, {group.y}).")


@functools.cache
def list_candidate_offsets(radius: float) -> list[tuple[int, int]]:
    """List the offsets from a requested point at which the game tries to create a unit, in multiples of `radius`.

    They are the point, eight points around it, then a grid of one unit per node that covers the map, nearest first.
    """
    grid = _list_grid_offsets(math.ceil(MAP_SIZE / (2 * radius)))
    return [*_list_grid_offsets(1), *((2 * x, 2 * y) for x, y in grid)]


def _list_grid_offsets(n_steps: int) -> list[tuple[int, int]]:
    """Each offset of the southeast quadrant is followed by its three counterclockwise rotations."""
    quadrant = [(x, -y) for x in range(n_steps + 1) for y in range(1, n_steps + 1)]
    quadrant.sort(key=lambda offset: math.hypot(*offset))
    return [(0, 0), *(rotated for x, y in quadrant for rotated in ((x, y), (-y, x), (-x, -y), (y, -x)))]


def _resolve_spawn_overlap(
    candidate: tuple[float, float],
    radius: float,
    others: list[tuple[float, float, float]],
    walkable: np.ndarray,
    rng: random.Random,
) -> tuple[float, float] | None:
    """Return the final position of a unit created at `candidate`, or None if it does not fit.

    Each of `others` is an x, a y and a contact distance.
    """
    x, y = candidate
    neighbors = [other for other in others if abs(x - other[0]) < other[2] + radius > abs(y - other[1])]
    for other_x, other_y, contact in rng.sample(neighbors, len(neighbors)):
        if 0 < (distance := math.hypot(x - other_x, y - other_y)) < contact:
            x, y = other_x + (x - other_x) * contact / distance, other_y + (y - other_y) * contact / distance
    overlaps = any(math.hypot(x - other_x, y - other_y) < contact - 1e-6 for other_x, other_y, contact in neighbors)
    if overlaps or math.dist(candidate, (x, y)) >= radius:
        return None
    west, east, south, north = (int(value + side) for value in (x, y) for side in (-WALL_CLEARANCE, WALL_CLEARANCE))
    is_on_map = min(west, south) >= 0 and max(east, north) < MAP_SIZE
    return (x, y) if is_on_map and walkable[west : east + 1, south : north + 1].all() else None
