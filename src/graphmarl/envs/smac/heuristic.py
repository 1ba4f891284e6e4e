"""smac's scripted team: each agent attacks the nearest enemy until it dies, or heals the nearest injured ally."""

import math

import numpy as np

from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.records import FIRST_MOVE, FIRST_TARGET, NO_OP, NO_TARGET
from graphmarl.jit import jit_inline, kernel


@kernel
def select_actions(
    n_allies: int, approach: bool, units: np.ndarray, avail_actions: np.ndarray, envs: np.ndarray, actions: np.ndarray
) -> None:
    """Fill the [len(envs), agent] `actions`. With `approach`, agents walk to targets that are out of range."""
    for row, env in enumerate(envs):
        for agent in range(n_allies):
            unit = units[env, agent]
            candidates = units[env, :n_allies] if unit.heals else units[env, n_allies:]
            if unit.heuristic_target == NO_TARGET or not _is_valid_target(unit, candidates[unit.heuristic_target]):
                _select_nearest_target(unit, candidates)
            action = NO_OP if unit.heuristic_target == NO_TARGET else FIRST_TARGET + unit.heuristic_target
            if approach and action != NO_OP and not avail_actions[env, agent, action]:
                dx, dy = candidates[unit.heuristic_target].x - unit.x, candidates[unit.heuristic_target].y - unit.y
                action = FIRST_MOVE + (2 + (dx <= 0) if abs(dx) > abs(dy) else 0 + (dy <= 0))
            actions[row, agent] = action


@jit_inline
def _is_valid_target(unit: Record, other: Record) -> bool:
    return other.health > 0 and not (unit.heals and (other.heals or other.health == other.max_health))


@jit_inline
def _select_nearest_target(unit: Record, candidates: np.ndarray) -> None:
    unit.heuristic_target, min_distance = NO_TARGET, math.inf
    for index in range(len(candidates)):
        other = candidates[index]
        distance = math.hypot(other.x - unit.x, other.y - unit.y)
        if _is_valid_target(unit, other) and distance < min_distance:
            unit.heuristic_target, min_distance = index, distance
