"""The movement of one unit: turning, following a route, walking and stopping at walls."""

import math

import numpy as np

from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.records import ARC_SLOP, DIRECT, GROUND, MAP_SIZE, PLAYABLE, WALL_CLEARANCE
from graphmarl.jit import jit_inline

CORNER_SPREAD = 0.25  # extra distance from a corner for each neighbor, so that a group does not jam there
_ARC_COS = math.cos(math.radians(ARC_SLOP))
EPSILON = 1e-6


@jit_inline
def compute_norm(dx: float, dy: float) -> float:
    return math.sqrt(dx * dx + dy * dy)


@jit_inline
def get_squared_distance(unit: Record, other: Record) -> float:
    return (other.x - unit.x) ** 2 + (other.y - unit.y) ** 2


@jit_inline
def get_edge_distance(unit: Record, other: Record) -> float:
    """The distance from edge to edge, which weapon ranges refer to."""
    return compute_norm(other.x - unit.x, other.y - unit.y) - unit.radius - other.radius


@jit_inline
def is_in_range(unit: Record, other: Record, distance: float) -> bool:
    """Whether the edge distance is at most `distance`, without a square root."""
    return get_squared_distance(unit, other) <= (distance + unit.radius + other.radius) ** 2


@jit_inline
def turn_toward(unit: Record, x: float, y: float) -> None:
    """Turn for one loop toward the unit vector (x, y)."""
    facing_x, facing_y = unit.facing_x, unit.facing_y
    if facing_x * x + facing_y * y >= unit.turn_cos:
        unit.facing_x, unit.facing_y = x, y
        return
    sine = math.copysign(unit.turn_sin, facing_x * y - facing_y * x)
    unit.facing_x = facing_x * unit.turn_cos - facing_y * sine
    unit.facing_y = facing_x * sine + facing_y * unit.turn_cos


@jit_inline
def turn_to_target(unit: Record, other: Record) -> bool:
    """Turn for one loop toward `other`. Returns whether the unit can now fire at it."""
    dx, dy = other.x - unit.x, other.y - unit.y
    distance = compute_norm(dx, dy)
    if distance > EPSILON:
        turn_toward(unit, dx / distance, dy / distance)
    return unit.facing_x * dx + unit.facing_y * dy >= _ARC_COS * distance


@jit_inline
def get_waypoint(unit: Record, x: float, y: float, routes: np.ndarray) -> tuple[float, float]:
    """Return the next point on the shortest path to (x, y)."""
    if len(routes) and unit.terrain_mask == GROUND:
        corner = routes[_get_cell_index(unit.x, unit.y), _get_cell_index(x, y)]
        if corner != DIRECT:
            corner_x, corner_y = corner // MAP_SIZE + 0.5, corner % MAP_SIZE + 0.5
            dx, dy = corner_x - unit.x, corner_y - unit.y
            turning_left = dx * (y - corner_y) - dy * (x - corner_x)
            spread = math.copysign(CORNER_SPREAD * unit.n_neighbors, turning_left) / (compute_norm(dx, dy) + EPSILON)
            return corner_x + dy * spread, corner_y - dx * spread
    return x, y


@jit_inline
def find_nearest_ground(x: float, y: float, ground: np.ndarray) -> tuple[float, float]:
    """Return the ground point nearest to (x, y) in its own or an adjacent cell, or (x, y) if there is none.

    The route table has one entry per cell, so it cannot tell which side of a cliff a point on the cliff is nearer to.
    """
    if ground[int(x), int(y)] == GROUND:
        return x, y
    nearest_x, nearest_y, min_distance = x, y, math.inf
    for cell_x in range(int(x) - 1, int(x) + 2):
        for cell_y in range(int(y) - 1, int(y) + 2):
            point_x = min(max(x, cell_x + WALL_CLEARANCE), cell_x + 1 - WALL_CLEARANCE)
            point_y = min(max(y, cell_y + WALL_CLEARANCE), cell_y + 1 - WALL_CLEARANCE)
            distance = (point_x - x) ** 2 + (point_y - y) ** 2
            if ground[cell_x, cell_y] == GROUND and distance < min_distance:
                nearest_x, nearest_y, min_distance = point_x, point_y, distance
    return nearest_x, nearest_y


@jit_inline
def _get_cell_index(x: float, y: float) -> int:
    return min(max(int(x), 0), MAP_SIZE - 1) * MAP_SIZE + min(max(int(y), 0), MAP_SIZE - 1)


@jit_inline
def walk_unit(unit: Record, heading_x: float, heading_y: float, distance: float, ground: np.ndarray) -> None:
    """Move for one loop along a unit vector, by `distance` at most."""
    turn_toward(unit, heading_x, heading_y)
    unit.speed = min(unit.speed + unit.acceleration, unit.max_speed, distance)
    if unit.flying:  # flying units decelerate before their goal and move in the direction that they face
        unit.speed = min(unit.speed, math.sqrt(2 * unit.acceleration * distance))
        heading_x, heading_y = unit.facing_x, unit.facing_y
    unit.walking, unit.heading_x, unit.heading_y = True, heading_x, heading_y
    translate_unit(unit, heading_x * unit.speed, heading_y * unit.speed, ground)


@jit_inline
def decelerate(unit: Record, ground: np.ndarray) -> None:
    """Decelerate for one loop. Ground units stop immediately."""
    unit.speed = max(unit.speed - unit.acceleration, 0.0)
    if unit.speed > 0:
        translate_unit(unit, unit.facing_x * unit.speed, unit.facing_y * unit.speed, ground)


@jit_inline
def translate_unit(unit: Record, dx: float, dy: float, ground: np.ndarray) -> None:
    """Displace a unit by less than a cell, one axis at a time so that it slides along walls."""
    if unit.flying:
        unit.x = min(max(unit.x + dx, PLAYABLE[0]), PLAYABLE[1])
        unit.y = min(max(unit.y + dy, PLAYABLE[0]), PLAYABLE[1])
        return
    cell = int(unit.x + dx + math.copysign(WALL_CLEARANCE, dx))
    unit.x = unit.x + dx if ground[cell, int(unit.y)] & unit.terrain_mask else _clamp_to_wall(unit.x, dx, cell)
    cell = int(unit.y + dy + math.copysign(WALL_CLEARANCE, dy))
    unit.y = unit.y + dy if ground[int(unit.x), cell] & unit.terrain_mask else _clamp_to_wall(unit.y, dy, cell)


@jit_inline
def _clamp_to_wall(position: float, displacement: float, blocked_cell: int) -> float:
    if displacement > 0:
        return max(position, blocked_cell - WALL_CLEARANCE)
    return min(position, blocked_cell + 1 + WALL_CLEARANCE) if displacement < 0 else position
