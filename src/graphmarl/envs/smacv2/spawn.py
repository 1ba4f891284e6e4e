"""Creation of units at requested positions, by the procedure of `smac.spawn`, compiled because every reset runs it."""

import math

import numpy as np

from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.records import ALLOWED_OVERLAP, PLAYABLE, WALL_CLEARANCE
from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.splitmix import sample_uniform

# The lowest and highest coordinate of a unit, and the allowed overlap. The kernel takes them as an argument, because
# its cache is not invalidated by changes in another package.
GEOMETRY = (PLAYABLE[0] + WALL_CLEARANCE, PLAYABLE[1] - WALL_CLEARANCE, ALLOWED_OVERLAP)
type Geometry = tuple[float, float, float]
_EPSILON = 1e-6


@kernel
def spawn_units(
    n_agents: int,
    tables: Arrays,
    geometry: Geometry,
    battles: np.ndarray,
    requests: np.ndarray,
    envs: np.ndarray,
    created: np.ndarray,
    units: np.ndarray,
) -> None:
    """Create the [env, unit] `requests` of each of `envs` in `units`, with agents sorted by (type name, x, y).

    `tables` holds the [is_enemy, type] unit templates, the [type] ranks of the names in alphabetical order, and the
    [candidate, 2] offsets of `list_candidate_offsets`. `created` is a [unit] scratch array of UNIT records.
    """
    templates, name_ranks, offsets = tables
    for env in envs:
        for index in range(len(created)):
            request = requests[env, index]
            created[index] = templates[int(index >= n_agents), request.type_bit]
            _find_free_position(battles[env], geometry, offsets, request, created[:index], created[index])
        for index in range(len(created)):
            rank = _get_agent_rank(name_ranks, created[:n_agents], index) if index < n_agents else index
            units[env, rank] = created[index]
            units[env, rank].update_order = rank


@jit_inline
def _find_free_position(
    battle: Record, geometry: Geometry, offsets: np.ndarray, request: Record, others: np.ndarray, unit: Record
) -> None:
    """Move `unit` to the first candidate position that fits. On a full map it overlaps `others` until it is pushed."""
    low, high, overlap = geometry
    x, y = min(max(request.x, low), high), min(max(request.y, low), high)
    for candidate in range(len(offsets)):
        unit.x = candidate_x = x + offsets[candidate, 0] * unit.radius
        unit.y = candidate_y = y + offsets[candidate, 1] * unit.radius
        if not (low <= min(unit.x, unit.y) and max(unit.x, unit.y) <= high):
            continue
        start = int(sample_uniform(battle) * len(others))
        for position in range(len(others)):
            _displace_unit(unit, others[(start + position) % len(others)], overlap)
        fits = (unit.x - candidate_x) ** 2 + (unit.y - candidate_y) ** 2 < unit.radius**2
        fits &= low <= min(unit.x, unit.y) and max(unit.x, unit.y) <= high
        for position in range(len(others)):
            fits = fits and _get_penetration(unit, others[position], overlap) <= _EPSILON
        if fits:
            return
    unit.x, unit.y = x, y


@jit_inline
def _get_penetration(unit: Record, other: Record, overlap: float) -> float:
    """Return the distance by which two units exceed the allowed `overlap`, or 0 if they do not collide."""
    contact, squared_distance = unit.radius + other.radius - overlap, (unit.x - other.x) ** 2 + (unit.y - other.y) ** 2
    if unit.terrain_mask != other.terrain_mask or squared_distance >= contact**2:
        return 0.0
    return contact - math.sqrt(squared_distance)


@jit_inline
def _displace_unit(unit: Record, other: Record, overlap: float) -> None:
    """Move `unit` directly away from `other` until they touch, unless their centers coincide."""
    penetration = _get_penetration(unit, other, overlap)
    distance = unit.radius + other.radius - overlap - penetration
    if penetration > 0 and distance > _EPSILON:
        unit.x += (unit.x - other.x) * penetration / distance
        unit.y += (unit.y - other.y) * penetration / distance


@jit_inline
def _get_agent_rank(name_ranks: np.ndarray, agents: np.ndarray, index: int) -> int:
    key, rank = (name_ranks[agents[index].type_bit], agents[index].x, agents[index].y, index), 0
    for other in range(len(agents)):
        rank += (name_ranks[agents[other].type_bit], agents[other].x, agents[other].y, other) < key
    return rank
