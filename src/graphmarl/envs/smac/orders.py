"""Orders and target selection: the agents' actions, the enemy's script, and automatic targeting."""

import math

import numpy as np

from graphmarl.envs.smac.combat import acquire_target, can_target, cancel_attack
from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.movement import get_edge_distance, get_squared_distance, is_in_range
from graphmarl.envs.smac.records import (
    CHASE_SCAN_PERIOD,
    FIRST_MOVE,
    FIRST_TARGET,
    LEASH,
    MOVE_X,
    MOVE_Y,
    NO_OP,
    NO_TARGET,
    SCAN_PERIOD,
    TRIGGER_PERIOD,
)
from graphmarl.jit import jit_inline

_PRIORITY_WEIGHT = 64  # greater than any distance


@jit_inline
def issue_order(rules: Record, units: np.ndarray, index: int, action: int) -> None:
    """Convert the `action` of agent `index` to an order. A rejected or repeated order changes nothing."""
    unit = units[index]
    if action >= FIRST_TARGET:
        target = action - FIRST_TARGET + (0 if unit.heals else rules.n_allies)
        if can_target(unit, units[target]):
            unit.ordered_target = target
            if target != unit.target:
                cancel_attack(unit)
                unit.target, unit.has_goal = target, False
    elif action != NO_OP:
        cancel_attack(unit)
        unit.ordered_target, unit.has_goal = NO_TARGET, action >= FIRST_MOVE
        if unit.has_goal:
            unit.goal_x = unit.x + MOVE_X[action - FIRST_MOVE] * rules.move_amount
            unit.goal_y = unit.y + MOVE_Y[action - FIRST_MOVE] * rules.move_amount


@jit_inline
def run_attack_trigger(rules: Record, battle: Record, units: np.ndarray) -> None:
    """SMACv2's script: every TRIGGER_PERIOD loops, order each idle enemy to attack the nearest agent.

    The game rejects the order if the enemy's weapon cannot hit that agent.
    """
    battle.trigger_delay -= 1
    if battle.trigger_delay >= 0:
        return
    battle.trigger_delay = TRIGGER_PERIOD - 1
    for index in range(rules.n_allies, len(units)):
        unit = units[index]
        if unit.health <= 0 or unit.target != NO_TARGET or unit.ordered_target != NO_TARGET:
            continue
        nearest, min_distance = NO_TARGET, math.inf
        for agent in range(rules.n_allies):
            distance = get_squared_distance(unit, units[agent])
            if (units[agent].health > 0) & (distance < min_distance):
                nearest, min_distance = agent, distance
        if nearest != NO_TARGET and (unit.heals or can_target(unit, units[nearest])):
            unit.ordered_target = nearest


@jit_inline
def follow_attack_order(unit: Record, target: Record) -> None:
    """Keep an enemy on its ordered `target` until that dies. A healer follows it, and stops to heal teammates."""
    if target.health <= 0:
        unit.ordered_target, unit.has_goal = NO_TARGET, False
    elif unit.heals:
        unit.goal_x, unit.goal_y, unit.has_goal = target.x, target.y, True
    else:
        unit.target = unit.ordered_target


@jit_inline
def select_attack_target(rules: Record, units: np.ndarray, index: int) -> None:
    """Run an enemy's periodic scan. It prefers threats, then its current target if in range, then the nearest."""
    unit = units[index]
    if unit.scan_delay > SCAN_PERIOD - CHASE_SCAN_PERIOD or unit.hits_left > 0:
        return
    is_chasing = unit.target != NO_TARGET and not is_in_range(unit, units[unit.target], unit.range)
    if unit.scan_delay > 0 and not is_chasing:
        return
    unit.scan_delay = SCAN_PERIOD
    if (unit.x - unit.leash_x) ** 2 + (unit.y - unit.leash_y) ** 2 > LEASH**2 or unit.max_speed == 0:
        unit.target = NO_TARGET
    best_index, best_rank = NO_TARGET, math.inf
    for other_index in range(rules.n_allies):
        other = units[other_index]
        if (is_in_range(unit, other, unit.scan_range) | unit.hunts) & can_target(unit, other):
            is_threat = other.heals | (other.target == index)
            is_engaged = (other_index == unit.target) & (not is_chasing)
            rank = get_edge_distance(unit, other) + _PRIORITY_WEIGHT * (2 * (not is_threat) + (not is_engaged))
            best_index, best_rank = other_index if rank < best_rank else best_index, min(rank, best_rank)
    if best_index != NO_TARGET:
        acquire_target(unit, best_index)


@jit_inline
def select_heal_target(rules: Record, units: np.ndarray, index: int) -> None:
    """Autocast on the teammate in scan range with the lowest fraction of its health, then the nearest."""
    unit = units[index]
    if unit.target != NO_TARGET or unit.energy < unit.autocast_energy:
        return
    best_rank = (math.inf, math.inf)
    for other_index in range(rules.n_allies, len(units)):
        other = units[other_index]
        if can_target(unit, other):
            rank = (other.health / other.max_health, get_edge_distance(unit, other))
            if rank[1] <= unit.scan_range and rank < best_rank:
                unit.target, best_rank = other_index, rank


@jit_inline
def select_turret_target(rules: Record, units: np.ndarray, index: int) -> None:
    """Let an idle agent's turret fire at the enemy in range that is nearest to its last target. It never chases."""
    unit = units[index]
    if unit.target != NO_TARGET:
        unit.last_target = unit.target
        if unit.target == unit.ordered_target or unit.hits_left > 0:
            return
    unit.target = unit.ordered_target = NO_TARGET
    if unit.has_goal or unit.cooldown > 0 or unit.last_target == NO_TARGET:
        return
    min_distance = math.inf
    for other_index in range(rules.n_allies, len(units)):
        other = units[other_index]
        distance = get_squared_distance(units[unit.last_target], other)
        if can_target(unit, other) & is_in_range(unit, other, unit.range) & (distance < min_distance):
            unit.target, min_distance = other_index, distance
