"""The structured dtypes that the kernels operate on. Times are in game loops, distances in cells, rates per loop."""

from typing import Any

import numpy as np

Record = Any  # one element of an array of the dtypes below, which numba passes by reference


def _make_dtype(
    float64: str = "", uint64: str = "", int32: str = "", uint32: str = "", flags: str = ""
) -> np.dtype[np.void]:
    """Build an aligned dtype from whitespace-separated field names."""
    groups = ((float64, np.float64), (uint64, np.uint64), (int32, np.int32), (uint32, np.uint32), (flags, np.bool_))
    return np.dtype([(name, dtype) for names, dtype in groups for name in names.split()], align=True)


UNIT = _make_dtype(
    float64="""
        x y radius health shield energy cooldown
        facing_x facing_y heading_x heading_y push_x push_y speed goal_x goal_y leash_x leash_y
        shot_x shot_y shot_delay beam_fraction hit_delay recovery shield_delay help_delay scan_delay avoidance_side
        scored_health scored_shield
        max_health max_shield max_energy armor health_regen energy_regen max_speed acceleration turn_cos turn_sin
        damage bonus range range_slop scan_range period damage_point backswing hit_gap projectile_speed
        melee_range melee_damage_point heal_rate heal_cost autocast_energy cooldown_divisor
        sweep_time beam_delay beam_reach splash_radius structure_damage sight_range shoot_range
    """,
    int32="""
        target shot_target hits_left hits attributes bonus_against type_bit terrain_mask beams heuristic_target
        group_size ordered_target last_target
    """,
    uint32="update_order n_neighbors",  # unsigned, so that numba omits its check for negative indices
    flags="is_enemy flying hits_air heals has_goal walking was_pushed in_melee explodes hunts has_turret",
)
"""A unit's state and the statistics of its type.

hit_delay: Loops until the next hit of the current attack.
recovery: Loops of backswing left.
avoidance_side: +1 or -1 while passing obstacles on the left or right.
shot_*: The unit's projectile in flight.
scored_*: The values when the last reward was computed.
update_order: The index of the unit that is updated at this position in the sequence.
terrain_mask: The cell types that the unit can stand on.
heuristic_target: The scripted team's target.
ordered_target: The target of the current attack order, as opposed to one that the unit acquired by itself.
last_target: The most recent target of a turret.
explodes: Whether the unit's explosion is still to come.
beam_fraction: The fraction of their line that the unit's beams sweep.
push_*: The displacement from this loop's collisions.
group_size: For the first unit of a group that was created together, the group's size.
sight_range, shoot_range: The center-to-center ranges for observations and available actions.
"""

BATTLE = _make_dtype(uint64="rng_state", int32="steps dead_allies dead_enemies trigger_delay", flags="won")

RULES = _make_dtype(
    float64="move_amount comm_range death_value win_reward defeat_reward negative_scale reward_factor",
    int32="n_allies n_actions episode_limit type_bits",
    flags="""
        ally_shields enemy_shields has_healers has_explosives state_last_action continuing sparse only_positive
        obs_own_pos is_smacv2
    """,
)
"""The constants of one environment. `is_smacv2` selects SMACv2's enemy script and its reward floor."""
