"""Collisions between units: neighbor search, obstacle avoidance and pushing."""

import math

import numpy as np

from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.movement import EPSILON, compute_norm, translate_unit
from graphmarl.envs.smac.records import ALLOWED_OVERLAP, NO_TARGET
from graphmarl.jit import jit_inline

# Fitted to recordings of the real game.
LOOKAHEAD = 0.2  # the distance before contact at which a unit starts to avoid an obstacle
ONCOMING_COSINE = 0.7  # the cosine above which a walking unit counts as oncoming
ONCOMING_WIDTH = 0.8  # the fraction of the full clearance kept from an oncoming unit, which also steers aside
DEPARTING_COSINE = 0.3  # the cosine above which a walking unit counts as departing
LINE_RADIUS = 3.0  # attacking teammates within this distance determine the side on which to pass

NEIGHBOR_PERIOD = 2  # loops between searches for neighbors
NEIGHBOR_MARGIN = 0.4  # few pairs close this distance between two searches
MAX_AVOIDANCE_STEPS = 4  # obstacles considered in one loop


@jit_inline
def find_neighbors(units: np.ndarray, neighbors: np.ndarray, pairs: np.ndarray) -> int:
    """List the ground units that could collide soon, in `neighbors` and in `pairs`. Returns the number of pairs."""
    n_pairs = 0
    for index in range(len(units)):
        unit = units[index]
        unit.n_neighbors = 0
        if unit.health <= 0 or unit.flying:
            continue
        x, y, search_radius = unit.x, unit.y, unit.radius - ALLOWED_OVERLAP + NEIGHBOR_MARGIN
        for other_index in range(index):
            other = units[other_index]
            near = (other.x - x) ** 2 + (other.y - y) ** 2 < (search_radius + other.radius) ** 2
            if near & (other.health > 0) & (other.terrain_mask == unit.terrain_mask):
                neighbors[index, unit.n_neighbors] = other_index
                neighbors[other_index, other.n_neighbors] = index
                unit.n_neighbors += 1
                other.n_neighbors += 1
                pairs[n_pairs, 0], pairs[n_pairs, 1] = index, other_index
                n_pairs += 1
    return n_pairs


@jit_inline
def avoid_obstacles(
    units: np.ndarray, unit: Record, neighbors: np.ndarray, x: float, y: float, distance: float
) -> tuple[float, float]:
    """Return the heading nearest to (x, y) that clears the obstacles ahead.

    A unit keeps to one side until its path is free; otherwise it would oscillate in front of a line of units.
    """
    for iteration in range(MAX_AVOIDANCE_STEPS):
        obstacle = _find_obstacle(units, unit, neighbors, x, y, distance)
        if obstacle == NO_TARGET:
            if iteration == 0:
                unit.avoidance_side = 0
            break
        other = units[obstacle]
        dx, dy = other.x - unit.x, other.y - unit.y
        separation = compute_norm(dx, dy)
        if unit.avoidance_side == 0:
            leftward = (0.0 if other.walking else _sum_lateral_offsets(units, unit, x, y)) or x * dy - y * dx
            unit.avoidance_side = -1 if leftward > -EPSILON else 1  # an obstacle directly ahead is passed on the right
        sine = min(_get_clearance(unit, other) / separation, 1.0) * unit.avoidance_side
        cosine = math.sqrt(1 - sine * sine)
        x, y = (dx * cosine - dy * sine) / separation, (dx * sine + dy * cosine) / separation
    return x, y


@jit_inline
def _sum_lateral_offsets(units: np.ndarray, unit: Record, x: float, y: float) -> float:
    """Sum the offsets of nearby attacking teammates to the left of the heading (x, y)."""
    offset = 0.0
    for index in range(len(units)):
        other = units[index]
        dx, dy = other.x - unit.x, other.y - unit.y
        is_attacking = (other.health > 0) & (other.target != NO_TARGET) & (not other.walking)
        if is_attacking & (other.is_enemy == unit.is_enemy) & (dx * dx + dy * dy < LINE_RADIUS**2):
            offset += x * dy - y * dx
    return offset


@jit_inline
def _find_obstacle(units: np.ndarray, unit: Record, neighbors: np.ndarray, x: float, y: float, distance: float) -> int:
    """Return the nearest unit on the path that cannot be pushed or is oncoming, or NO_TARGET."""
    nearest, nearest_ahead = NO_TARGET, distance
    for other_index in neighbors:
        other = units[other_index]
        blocks = (
            other.facing_x * x + other.facing_y * y < -ONCOMING_COSINE
            if other.walking
            else not _can_be_pushed(other, unit)
        )
        if blocks & (other_index != unit.target):
            dx, dy = other.x - unit.x, other.y - unit.y
            ahead = dx * x + dy * y
            in_lane = abs(x * dy - y * dx) < _get_clearance(unit, other) - EPSILON
            is_near = dx * dx + dy * dy < (_get_contact_distance(unit, other) + LOOKAHEAD) ** 2
            if in_lane & is_near & (ahead > EPSILON) & (ahead < nearest_ahead):
                nearest, nearest_ahead = other_index, ahead
    return nearest


@jit_inline
def resolve_overlaps(units: np.ndarray, pairs: np.ndarray, ground: np.ndarray) -> None:
    """Separate the units that overlap after this loop's movement, without exceeding any unit's `max_speed`."""
    for pair in range(len(pairs)):
        unit, other = units[pairs[pair, 0]], units[pairs[pair, 1]]
        dx, dy, contact = other.x - unit.x, other.y - unit.y, _get_contact_distance(unit, other)
        if dx * dx + dy * dy < (contact - EPSILON) ** 2:
            distance = compute_norm(dx, dy)
            x, y = (dx / distance, dy / distance) if distance > EPSILON else (1.0, 0.0)
            _add_push(unit, other, -x, -y, contact - distance)
            _add_push(other, unit, x, y, contact - distance)
    for index in range(len(units)):
        unit = units[index]
        if unit.was_pushed:
            step_length = unit.speed * unit.walking
            walked_x, walked_y = unit.heading_x * step_length, unit.heading_y * step_length
            x, y = walked_x + unit.push_x, walked_y + unit.push_y
            scale = unit.max_speed / max(compute_norm(x, y), unit.max_speed)
            translate_unit(unit, x * scale - walked_x, y * scale - walked_y, ground)
            unit.push_x, unit.push_y, unit.was_pushed = 0.0, 0.0, False


@jit_inline
def _add_push(unit: Record, other: Record, x: float, y: float, overlap: float) -> None:
    """Add the fraction of `overlap` that `unit` resolves, along the unit vector (x, y) away from `other`."""
    if not unit.walking:
        fraction = 0.5 * _can_be_pushed(unit, other)
    elif not other.walking:
        fraction = 1.0 if unit.is_enemy != other.is_enemy else 0.5 * (not _can_be_pushed(other, unit))
    else:  # a unit that follows the other resolves the whole overlap
        leads = unit.heading_x * x + unit.heading_y * y > DEPARTING_COSINE
        follows = other.heading_x * x + other.heading_y * y < -DEPARTING_COSINE
        fraction = 0.5 + 0.5 * follows - 0.5 * leads
    if fraction > 0:
        unit.push_x += x * overlap * fraction
        unit.push_y += y * overlap * fraction
        unit.was_pushed = True


@jit_inline
def _get_contact_distance(unit: Record, other: Record) -> float:
    return unit.radius + other.radius - ALLOWED_OVERLAP


@jit_inline
def _get_clearance(unit: Record, other: Record) -> float:
    return _get_contact_distance(unit, other) * (ONCOMING_WIDTH if other.walking else 1.0)


@jit_inline
def _can_be_pushed(other: Record, unit: Record) -> bool:
    """Whether `unit` can push `other`, which holds for idle, mobile teammates."""
    return (
        (other.is_enemy == unit.is_enemy) & (other.target == NO_TARGET) & (not other.has_goal) & (other.max_speed > 0)
    )
