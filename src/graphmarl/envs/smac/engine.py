"""The game loop."""

import numpy as np

from graphmarl.envs.smac import collision, combat, movement, orders
from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.records import CLIFF, GROUND, NO_TARGET, SCAN_PERIOD, TRIGGER_PERIOD
from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.splitmix import sample_uniform


@kernel
def reset_units(battles: np.ndarray, units: np.ndarray, envs: np.ndarray, layouts: np.ndarray) -> None:
    """Copy a random one of the [layout, unit] `layouts` into the `units` of each of `envs`."""
    for env in envs:
        battle = battles[env]
        layout = layouts[int(sample_uniform(battle) * len(layouts))]
        front = back = 0
        for source in range(len(layout)):
            if front == back:
                front, back = source, source + max(layout[source].group_size, 1)
            # The game lists the enemies of a group as if each in turn took a random end of the remaining indices.
            at_front = sample_uniform(battle) < 0.5
            index = front if at_front else back - 1
            front, back = front + at_front, back - (not at_front)
            units[env, index] = layout[source]
            units[env, index].scan_delay = 0 if layout[source].hunts else int(sample_uniform(battle) * SCAN_PERIOD)


@kernel
def start_battles(rules: np.ndarray, battles: np.ndarray, units: np.ndarray, envs: np.ndarray) -> None:
    """Reset the counters of each of `envs`. For SMACv2, also sample the phases of the trigger and of the scans."""
    for env in envs:
        battle = battles[env]
        battle.steps = battle.dead_allies = battle.dead_enemies = 0
        battle.won = False
        if rules[0].is_smacv2:
            battle.trigger_delay = int(sample_uniform(battle) * TRIGGER_PERIOD)
            for index in range(rules[0].n_allies, units.shape[1]):
                units[env, index].scan_delay = int(sample_uniform(battle) * SCAN_PERIOD)


@kernel
def run_game_loops(
    rules: np.ndarray,
    battles: np.ndarray,
    units: np.ndarray,
    terrain: Arrays,
    envs: np.ndarray,
    actions: np.ndarray,
    n_loops: int,
    workspace: Arrays,
) -> None:
    """Issue the [len(envs), agent] `actions` as orders, then run the game for `n_loops` loops.

    `terrain` is the ground grid and the route table. `workspace` is a [unit, unit] and a [pair, 2] scratch array.
    """
    (neighbors, pairs), n_pairs = workspace, 0
    for row, env in enumerate(envs):
        battle, army = battles[env], units[env]
        for agent in range(rules[0].n_allies):
            orders.issue_order(rules[0], army, agent, actions[row, agent])
        _shuffle_update_order(battle, army)
        for loop in range(n_loops):
            if loop % collision.NEIGHBOR_PERIOD == 0:
                n_pairs = collision.find_neighbors(army, neighbors, pairs)
            if rules[0].is_smacv2:
                orders.run_attack_trigger(rules[0], battle, army)
            for position in range(len(army)):
                index = army[position].update_order
                _update_unit(rules[0], battle, army, index, neighbors[index, : army[index].n_neighbors], terrain)
            collision.resolve_overlaps(army, pairs[:n_pairs], terrain[0])
            if rules[0].has_explosives:
                combat.detonate_dead_units(army)


@jit_inline
def _update_unit(
    rules: Record, battle: Record, units: np.ndarray, index: int, neighbors: np.ndarray, terrain: Arrays
) -> None:
    """Advance `units[index]` by one loop."""
    unit = units[index]
    if unit.shot_target != NO_TARGET:
        combat.advance_projectile(units, index)
    if unit.health <= 0:
        return
    combat.regenerate_unit(unit)
    combat.decrement_timers(unit)
    if unit.target != NO_TARGET and not combat.can_target(unit, units[unit.target]):
        if unit.hits_left == unit.hits:
            combat.cancel_attack(unit)
        unit.target, unit.hits_left, unit.scan_delay = NO_TARGET, 0, 0
    if not unit.is_enemy:
        if unit.has_turret:
            orders.select_turret_target(rules, units, index)
    else:
        if unit.ordered_target != NO_TARGET:
            orders.follow_attack_order(unit, units[unit.ordered_target])
        if unit.heals:
            orders.select_heal_target(rules, units, index)
        elif unit.ordered_target == NO_TARGET:
            orders.select_attack_target(rules, units, index)
    _execute_order(battle, units, index, neighbors, terrain)
    if not unit.walking:
        movement.decelerate(unit, terrain[0])


@jit_inline
def _execute_order(battle: Record, units: np.ndarray, index: int, neighbors: np.ndarray, terrain: Arrays) -> None:
    """Use the weapon if the target is in range; otherwise walk toward the target or the goal."""
    unit = units[index]
    unit.walking = False
    x, y = unit.goal_x, unit.goal_y
    if unit.target != NO_TARGET:
        target = units[unit.target]
        if unit.hits_left > 0 or movement.is_in_range(unit, target, unit.range):
            if unit.heals:
                combat.apply_healing(unit, target)
            elif movement.turn_to_target(unit, target) and unit.hits_left == 0 and unit.cooldown <= 0:
                combat.start_attack(unit, target, sample_uniform(battle))
            if unit.hits_left > 0 and unit.hit_delay <= 0:
                combat.resolve_attack(units, index)
            return
        x, y = target.x, target.y
        if target.terrain_mask & CLIFF and unit.terrain_mask == GROUND:
            x, y = movement.find_nearest_ground(x, y, terrain[0])
    elif not unit.has_goal:
        return
    if unit.recovery <= 0:  # only a new order cancels a backswing
        _move_toward(units, unit, neighbors, x, y, terrain)


@jit_inline
def _move_toward(units: np.ndarray, unit: Record, neighbors: np.ndarray, x: float, y: float, terrain: Arrays) -> None:
    ground, routes = terrain
    x, y = movement.get_waypoint(unit, x, y, routes)
    distance = movement.compute_norm(x - unit.x, y - unit.y)
    if distance > movement.EPSILON:
        scale = 1 / distance
        x, y = collision.avoid_obstacles(units, unit, neighbors, (x - unit.x) * scale, (y - unit.y) * scale, distance)
        movement.walk_unit(unit, x, y, distance, ground)
    if distance <= unit.speed + movement.EPSILON and unit.target == NO_TARGET:
        unit.has_goal = False


@jit_inline
def _shuffle_update_order(battle: Record, units: np.ndarray) -> None:
    """Shuffle the order in which units are updated, so that neither side always fires first."""
    for index in range(len(units) - 1, 0, -1):
        unit, other = units[index], units[int(sample_uniform(battle) * (index + 1))]
        unit.update_order, other.update_order = other.update_order, unit.update_order
