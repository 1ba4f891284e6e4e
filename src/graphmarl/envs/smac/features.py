"""smac's observations, state and available actions, and the communication graph."""

import math

import numpy as np

from graphmarl.envs.entities import EntityLayout
from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.movement import get_squared_distance
from graphmarl.envs.smac.records import (
    FIRST_MOVE,
    FIRST_TARGET,
    GROUND,
    MAP_SIZE,
    MOVE_X,
    MOVE_Y,
    NO_OP,
    PLAYABLE,
    STOP,
)
from graphmarl.jit import jit_inline, kernel

N_MOVES = len(MOVE_X)
POSITION_FEATURES = 4  # a row about another unit starts with a flag, the distance, dx and dy
_CENTER = (PLAYABLE[0] + PLAYABLE[1]) / 2
_SPAN = PLAYABLE[1] - PLAYABLE[0]


def compute_feature_sizes(
    rules: Record, n_enemies: int, healer_types: tuple[int, ...]
) -> tuple[EntityLayout, int, int]:
    """Return the observation's layout, the length of the state, and the length of an agent's row in the state."""
    n_allies = int(rules["n_allies"])
    # The number of health, shield and type features of a unit.
    ally_size, enemy_size = (1 + int(rules[f"{side}_shields"]) + int(rules["type_bits"]) for side in ("ally", "enemy"))
    layout = EntityLayout(
        leading_size=N_MOVES,
        n_enemies=n_enemies,
        enemy_size=POSITION_FEATURES + enemy_size,
        n_allies=n_allies - 1,
        ally_size=POSITION_FEATURES + ally_size,
        trailing_size=ally_size + 2 * int(rules["obs_own_pos"]),
        first_target_action=FIRST_TARGET,
        healer_types=healer_types,
    )
    last_action_size = n_allies * int(rules["n_actions"]) if rules["state_last_action"] else 0
    return layout, n_allies * (3 + ally_size) + n_enemies * (2 + enemy_size) + last_action_size, 3 + ally_size


@kernel
def write_observations(
    rules: np.ndarray,
    units: np.ndarray,
    ground: np.ndarray,
    envs: np.ndarray,
    last_actions: np.ndarray,
    obs: np.ndarray,
    state: np.ndarray,
    avail_actions: np.ndarray,
    adjacency: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Fill the frame of each of `envs`. `last_actions` is [len(envs), agent], negative for none."""
    for row, env in enumerate(envs):
        obs[env] = 0
        state[env] = 0
        avail_actions[env] = False
        adjacency[env] = False
        for agent in range(rules[0].n_allies):
            alive[env, agent] = units[env, agent].health > 0
            avail_actions[env, agent, STOP if alive[env, agent] else NO_OP] = True
            if alive[env, agent]:
                _mark_available(rules[0], units[env], agent, ground, avail_actions[env, agent])
                _write_obs(rules[0], units[env], agent, avail_actions[env, agent], obs[env, agent])
                for other in range(rules[0].n_allies):
                    adjacency[env, agent, other] = (other != agent) & _is_within_range(
                        units[env, agent], units[env, other], rules[0].comm_range
                    )
        _write_state(rules[0], units[env], last_actions[row], state[env])


@jit_inline
def _is_within_range(unit: Record, other: Record, distance: float) -> bool:
    return (other.health > 0) & (get_squared_distance(unit, other) < distance * distance)


@jit_inline
def _mark_available(rules: Record, units: np.ndarray, agent: int, ground: np.ndarray, available: np.ndarray) -> None:
    unit = units[agent]
    for move in range(N_MOVES):
        x = int(unit.x + MOVE_X[move] * rules.move_amount / 2)
        y = int(unit.y + MOVE_Y[move] * rules.move_amount / 2)
        available[FIRST_MOVE + move] = 0 <= x < MAP_SIZE and 0 <= y < MAP_SIZE and ground[x, y] == GROUND
    start, stop = (0, rules.n_allies) if unit.heals else (rules.n_allies, len(units))
    squared_range = unit.shoot_range**2
    for index in range(start, stop):
        other = units[index]
        in_range = (other.health > 0) & (get_squared_distance(unit, other) <= squared_range)
        available[FIRST_TARGET + index - start] = in_range & (not (unit.heals & other.heals))


@jit_inline
def _has_shield_feature(rules: Record, unit: Record) -> bool:
    return rules.enemy_shields if unit.is_enemy else rules.ally_shields


@jit_inline
def _get_shield_and_type_size(rules: Record, unit: Record) -> int:
    return _has_shield_feature(rules, unit) + rules.type_bits


@jit_inline
def _write_shield_and_type(rules: Record, unit: Record, out: np.ndarray, offset: int, padding: int) -> None:
    """Write the shield, skip `padding` features, and write the type one-hot, where the map has them."""
    if _has_shield_feature(rules, unit):
        out[offset] = unit.shield / unit.max_shield if unit.max_shield else 0.0
        offset += 1
    if rules.type_bits:
        out[offset + padding + unit.type_bit] = 1


@jit_inline
def _write_obs(rules: Record, units: np.ndarray, agent: int, available: np.ndarray, out: np.ndarray) -> None:
    unit = units[agent]
    for move in range(N_MOVES):
        out[move] = available[FIRST_MOVE + move]
    offset, n_enemies = N_MOVES, len(units) - rules.n_allies
    sight_range, scale = unit.sight_range, 1 / unit.sight_range
    for position in range(len(units)):  # enemies, then allies
        index = position + rules.n_allies if position < n_enemies else position - n_enemies
        if index == agent:
            continue
        other = units[index]
        if _is_within_range(unit, other, sight_range):
            row = out[offset:]
            row[0] = available[FIRST_TARGET + position] if other.is_enemy else True
            row[1] = math.sqrt(get_squared_distance(unit, other)) * scale
            row[2] = (other.x - unit.x) * scale
            row[3] = (other.y - unit.y) * scale
            row[4] = other.health / other.max_health
            _write_shield_and_type(rules, other, row, POSITION_FEATURES + 1, 0)
        offset += POSITION_FEATURES + 1 + _get_shield_and_type_size(rules, other)
    out[offset] = unit.health / unit.max_health
    _write_shield_and_type(rules, unit, out, offset + 1, 2 * rules.obs_own_pos)
    if rules.obs_own_pos:
        offset += 1 + rules.ally_shields
        out[offset], out[offset + 1] = unit.x / MAP_SIZE, unit.y / MAP_SIZE


@jit_inline
def get_reported_cooldown(unit: Record) -> float:
    """The game reports a weapon as ready until its hit has landed."""
    return 0.0 if unit.hits_left == unit.hits else max(unit.cooldown, 0.0)


@jit_inline
def _write_state(rules: Record, units: np.ndarray, last_actions: np.ndarray, out: np.ndarray) -> None:
    offset = 0
    for index in range(len(units)):
        unit = units[index]
        x_offset = offset + (1 if unit.is_enemy else 2)
        if unit.health > 0:
            out[offset] = unit.health / unit.max_health
            if not unit.is_enemy:
                out[offset + 1] = (unit.energy if unit.heals else get_reported_cooldown(unit)) / unit.cooldown_divisor
            out[x_offset] = (unit.x - _CENTER) / _SPAN
            out[x_offset + 1] = (unit.y - _CENTER) / _SPAN
            _write_shield_and_type(rules, unit, out, x_offset + 2, 0)
        offset = x_offset + 2 + _get_shield_and_type_size(rules, unit)
    for agent in range(rules.n_allies):
        if rules.state_last_action and last_actions[agent] >= 0:
            out[offset + agent * rules.n_actions + last_actions[agent]] = 1
