"""smac's reward and termination rules."""

import numpy as np

from graphmarl.envs.smac.dtypes import Record
from graphmarl.jit import jit_inline, kernel


@kernel
def compute_rewards(
    rules: np.ndarray,
    battles: np.ndarray,
    units: np.ndarray,
    envs: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    """For each of `envs`, reward the changes since the last call, count the step and set the termination flags."""
    rule = rules[0]
    for env in envs:
        battle, allies, enemies = battles[env], units[env, : rule.n_allies], units[env, rule.n_allies :]
        ally_loss, battle.dead_allies, ally_fighters = _update_team_totals(rule, allies)
        enemy_loss, battle.dead_enemies, enemy_fighters = _update_team_totals(rule, enemies)
        # A team with only healers left is defeated. Maps with healers have no draws: smac tests for defeat first.
        is_defeat = ally_fighters == 0 and (enemy_fighters > 0 or rule.has_healers)
        battle.won = enemy_fighters == 0 and ally_fighters > 0
        if rule.sparse:
            points = 1.0 * battle.won - 1.0 * is_defeat
        else:
            if not rule.only_positive:
                points = enemy_loss - ally_loss * rule.negative_scale
            elif rule.is_smacv2:
                points = max(enemy_loss, 0.0)
            else:
                points = abs(enemy_loss)
            points += battle.won * rule.win_reward + is_defeat * rule.defeat_reward
        battle.steps += 1
        is_decided = ally_fighters == 0 or enemy_fighters == 0
        reward[env, 0] = points * rule.reward_factor
        truncated[env] = not is_decided and battle.steps >= rule.episode_limit
        terminated[env] = is_decided or (truncated[env] and not rule.continuing)


@jit_inline
def _update_team_totals(rules: Record, team: np.ndarray) -> tuple[float, int, int]:
    """Return the team's loss of points since the last call, its dead units, and its living units that can attack."""
    loss, n_dead, n_fighters = 0.0, 0, 0
    for index in range(len(team)):
        unit = team[index]
        if unit.health > 0:
            loss += unit.scored_health + unit.scored_shield - unit.health - unit.shield
            n_fighters += not unit.heals
        else:
            if unit.scored_health > 0:
                loss += unit.scored_health + unit.scored_shield + rules.death_value
            n_dead += 1
        unit.scored_health, unit.scored_shield = unit.health, unit.shield
    return loss, n_dead, n_fighters
