"""SMACv2's extended partial observability: which agents may observe which enemies, and unmasked target actions."""

import numpy as np

from graphmarl.envs.smac.dtypes import Record
from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.splitmix import sample_uniform

NO_SPOTTER = -1


@kernel
def shuffle_agents(battles: np.ndarray, envs: np.ndarray, agent_order: np.ndarray) -> None:
    """Fill the row of the [env, agent] `agent_order` of each of `envs` with a uniformly random permutation."""
    for env in envs:
        for agent in range(agent_order.shape[1]):
            position = int(sample_uniform(battles[env]) * (agent + 1))
            agent_order[env, agent] = agent_order[env, position]
            agent_order[env, position] = agent


@kernel
def hide_enemies(
    prob_obs_enemy: float,
    wipe_enemy_rows: bool,
    battles: np.ndarray,
    units: np.ndarray,
    envs: np.ndarray,
    tables: Arrays,
    enemy_rows: np.ndarray,
) -> None:
    """Update the spotters of each of `envs`, and zero the [env, agent, enemy, feature] rows that are not granted.

    The first agent to see an enemy becomes its spotter and is granted. Each other agent is granted with probability
    `prob_obs_enemy`. `tables` holds the [env, agent] order in which agents observe, the [env, enemy] spotters and the
    [env, enemy, agent] grants.
    """
    agent_order, spotters, granted = tables
    n_agents = agent_order.shape[1]
    for env in envs:
        agents, enemies = units[env, :n_agents], units[env, n_agents:]
        for enemy in range(len(enemies)):
            spotter = spotters[env, enemy]
            if spotter != NO_SPOTTER and (enemies[enemy].health <= 0 or agents[spotter].health <= 0):
                spotters[env, enemy] = NO_SPOTTER
                granted[env, enemy] = False
        for agent in agent_order[env]:
            if agents[agent].health <= 0:
                continue
            n_wiped = 0
            for enemy in range(len(enemies)):
                # As in smacv2, a dead enemy is spotted at its last position. This matters only for the wipe.
                if spotters[env, enemy] == NO_SPOTTER and _is_in_sight(agents[agent], enemies[enemy]):
                    spotters[env, enemy] = agent
                    for other in range(n_agents):
                        granted[env, enemy, other] = other == agent or sample_uniform(battles[env]) < prob_obs_enemy
                if not granted[env, enemy, agent]:
                    enemy_rows[env, agent, enemy] = 0
                    n_wiped = enemy if wipe_enemy_rows else 0
            enemy_rows[env, agent, :n_wiped] = 0


@jit_inline
def _is_in_sight(agent: Record, enemy: Record) -> bool:
    return (enemy.x - agent.x) ** 2 + (enemy.y - agent.y) ** 2 < agent.sight_range**2


@kernel
def unmask_targets(
    first_target_action: int, units: np.ndarray, envs: np.ndarray, masked: np.ndarray, unmasked: np.ndarray
) -> None:
    """Copy the [env, agent, action] availability `masked` to `unmasked`, with targets available at any distance."""
    n_agents = masked.shape[1]
    for env in envs:
        for agent in range(n_agents):
            unit = units[env, agent]
            for action in range(masked.shape[2]):
                unmasked[env, agent, action] = masked[env, agent, action]
            targets = units[env, :n_agents] if unit.heals else units[env, n_agents:]
            for index in range(len(targets)):
                is_valid = targets[index].health > 0 and not (unit.heals and targets[index].heals)
                unmasked[env, agent, first_target_action + index] = is_valid and unit.health > 0
