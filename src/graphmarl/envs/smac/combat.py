"""Attacks, projectiles, damage, healing and regeneration."""

import math

import numpy as np

from graphmarl.envs.smac import records
from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.movement import compute_norm, get_edge_distance
from graphmarl.envs.smac.records import BIOLOGICAL, NO_TARGET, STRUCTURE
from graphmarl.jit import jit_inline


@jit_inline
def can_target(unit: Record, other: Record) -> bool:
    """Whether the game would accept an order to attack, or for a healer to heal, `other`."""
    if unit.heals:
        return 0 < other.health < other.max_health and other.attributes & BIOLOGICAL != 0 and unit.energy > 0
    return (other.health > 0) & (unit.hits_air | (not other.flying))


@jit_inline
def regenerate_unit(unit: Record) -> None:
    if unit.health_regen + unit.energy_regen > 0:
        unit.health = min(unit.health + unit.health_regen, unit.max_health)
        unit.energy = min(unit.energy + unit.energy_regen, unit.max_energy)
    if unit.shield_delay <= 0:
        unit.shield = min(unit.shield + records.SHIELD_REGEN, unit.max_shield)


@jit_inline
def decrement_timers(unit: Record) -> None:
    # The fractional remainder of a cooldown carries over if the next attack starts immediately.
    unit.cooldown = unit.cooldown - 1 if unit.cooldown > 0 else 0.0
    unit.hit_delay -= 1
    unit.recovery -= 1
    unit.shield_delay -= 1
    unit.help_delay -= 1
    unit.scan_delay -= 1


@jit_inline
def apply_healing(unit: Record, heal_target: Record) -> None:
    points = min(unit.heal_rate, unit.energy / unit.heal_cost, heal_target.max_health - heal_target.health)
    heal_target.health = min(heal_target.health + points, heal_target.max_health)
    unit.energy = max(unit.energy - points * unit.heal_cost, 0.0)
    if points < unit.heal_rate:
        unit.target = NO_TARGET


@jit_inline
def start_attack(unit: Record, target: Record, uniform_sample: float) -> None:
    """Start an attack. `uniform_sample`, in [0, 1), determines the random delay of this period."""
    min_jitter, max_jitter = records.PERIOD_JITTER
    unit.cooldown += unit.period + min_jitter + uniform_sample * (max_jitter - min_jitter)
    unit.in_melee = not target.flying and get_edge_distance(unit, target) <= unit.melee_range
    unit.hit_delay = unit.melee_damage_point if unit.in_melee else unit.damage_point
    unit.recovery = unit.hit_delay + unit.backswing
    unit.hits_left = unit.hits


@jit_inline
def cancel_attack(unit: Record) -> None:
    """Clear the target and cancel the current attack. An attack that has not hit yet incurs no cooldown."""
    if unit.hits_left == unit.hits:
        unit.cooldown = 0.0
    if unit.beams and unit.shot_target != NO_TARGET:
        unit.beam_fraction = min(unit.beam_fraction, (unit.beam_delay - unit.shot_delay) / unit.sweep_time)
    unit.hits_left = 0
    unit.recovery = 0.0
    unit.target = NO_TARGET


@jit_inline
def resolve_attack(units: np.ndarray, index: int) -> None:
    """Apply the hit that is due, or launch its projectile."""
    unit = units[index]
    target = units[unit.target]
    if get_edge_distance(unit, target) > (unit.melee_range if unit.in_melee else unit.range) + unit.range_slop:
        cancel_attack(unit)
        return
    unit.hits_left -= 1
    unit.hit_delay = unit.hit_gap
    if unit.explodes:
        unit.health = 0.0
    elif unit.beams or (unit.projectile_speed > 0 and not unit.in_melee):
        # One projectile per unit suffices: every shot lands before its weapon is ready again.
        unit.shot_target, unit.shot_x, unit.shot_y, unit.shot_delay = unit.target, unit.x, unit.y, unit.beam_delay
        unit.beam_fraction = 1.0
    else:
        _apply_damage(units, index, unit.target)


@jit_inline
def advance_projectile(units: np.ndarray, index: int) -> None:
    """Move a unit's homing projectile, which persists after the unit's death and does nothing to a dead target."""
    unit = units[index]
    if unit.beams:
        unit.shot_delay -= 1
        if unit.shot_delay < 1:
            _apply_beam_damage(units, index)
        return
    target = units[unit.shot_target]
    dx, dy = target.x - unit.shot_x, target.y - unit.shot_y
    distance = compute_norm(dx, dy)
    if distance - target.radius > unit.projectile_speed:
        unit.shot_x += dx / distance * unit.projectile_speed
        unit.shot_y += dy / distance * unit.projectile_speed
        return
    if target.health > 0:
        _apply_damage(units, index, unit.shot_target)
    unit.shot_target = NO_TARGET


@jit_inline
def _apply_beam_damage(units: np.ndarray, index: int) -> None:
    """Damage the opponents on a line through the target, perpendicular to the line of fire."""
    unit = units[index]
    x, y = units[unit.shot_target].x, units[unit.shot_target].y
    angle = math.atan2(y - unit.shot_y, x - unit.shot_x)
    fire_x, fire_y = math.cos(angle), math.sin(angle)
    for victim_index in range(len(units)):
        victim = units[victim_index]
        dx, dy = victim.x - x, victim.y - y
        for beam in range(unit.beams):  # they start from opposite ends
            along = (dx * fire_y - dy * fire_x) * (-1) ** beam + unit.beam_reach
            off_line = along - min(max(along, 0.0), 2 * unit.beam_reach * unit.beam_fraction)
            if _is_splashed(unit, victim, compute_norm(off_line, dx * fire_x + dy * fire_y)):
                _apply_damage(units, index, victim_index)
    unit.shot_target = NO_TARGET


@jit_inline
def detonate_dead_units(units: np.ndarray) -> None:
    """Detonate the explosive units that have died by any cause, including those that the explosions kill."""
    index = 0
    while index < len(units):
        unit = units[index]
        if unit.explodes and unit.health <= 0:
            for victim_index in range(len(units)):
                victim = units[victim_index]
                if _is_splashed(unit, victim, compute_norm(victim.x - unit.x, victim.y - unit.y)):
                    _apply_damage(units, index, victim_index)
            unit.explodes, index = False, 0
        else:
            index += 1


@jit_inline
def _is_splashed(unit: Record, victim: Record, distance: float) -> bool:
    return (
        victim.is_enemy != unit.is_enemy and can_target(unit, victim) and distance <= unit.splash_radius + victim.radius
    )


@jit_inline
def _apply_damage(units: np.ndarray, attacker_index: int, victim_index: int) -> None:
    attacker, victim = units[attacker_index], units[victim_index]
    damage = attacker.damage + (attacker.bonus if victim.attributes & attacker.bonus_against else 0.0)
    if attacker.explodes and victim.attributes & STRUCTURE:
        damage = attacker.structure_damage + victim.armor  # this damage ignores armor
    absorbed = min(victim.shield, damage)
    victim.shield -= absorbed
    if damage > absorbed:
        min_damage = max(records.MINIMUM_DAMAGE - absorbed, 0.0)
        victim.health = max(victim.health - max(damage - absorbed - victim.armor, min_damage), 0.0)
    victim.shield_delay = records.SHIELD_REGEN_DELAY
    if victim.is_enemy:
        _alert_nearby_units(units, attacker_index, victim_index)


@jit_inline
def _alert_nearby_units(units: np.ndarray, attacker_index: int, victim_index: int) -> None:
    """Make an idle victim target its attacker. Once per HELP_PERIOD, its idle teammates nearby do so too."""
    victim = units[victim_index]
    calls_for_help = victim.help_delay <= 0
    if calls_for_help:
        victim.help_delay = records.HELP_PERIOD
    for index in range(len(units)):
        unit = units[index]
        is_alerted = index == victim_index or (
            calls_for_help and unit.is_enemy and get_edge_distance(unit, victim) <= records.HELP_RADIUS
        )
        if (
            is_alerted
            and unit.target == NO_TARGET
            and not unit.heals
            and unit.max_speed > 0
            and can_target(unit, units[attacker_index])
        ):
            acquire_target(unit, attacker_index)


@jit_inline
def acquire_target(unit: Record, target_index: int) -> None:
    """Set a target without an order. The leash is measured from the position of the first acquisition."""
    if unit.target == NO_TARGET:
        unit.leash_x, unit.leash_y = unit.x, unit.y
    unit.target = target_index
