"""SMACv2's distributions of teams and start positions."""

from typing import Any

import numpy as np

from graphmarl.envs.smac.dtypes import BATTLE, Record
from graphmarl.envs.smac.records import MAP_SIZE
from graphmarl.envs.smacv2.scenarios import REFLECT_PROBABILITY, TYPE_WEIGHTS, SmacV2Scenario
from graphmarl.jit import jit_inline, kernel
from graphmarl.splitmix import create_rng_states, sample_uniform

# A unit's type bit and its requested position, which can be occupied or outside the playable area.
SPAWN_REQUEST = np.dtype([("x", np.float64), ("y", np.float64), ("type_bit", np.int64)])

_CENTER = MAP_SIZE / 2
_REFLECT_MARGIN = 1  # between the agents' half and the center line
_MIN_GROUP_OFFSET = 2  # of a surrounding group from the center, on each axis
_N_DIAGONALS = 4


def get_exception_mask(scenario: SmacV2Scenario) -> np.ndarray:
    """Return [type] bool: the unit types that cannot form a team alone."""
    return np.array([spec.is_exception for spec in scenario.unit_specs])


def sample_episode_config(scenario: SmacV2Scenario, seed: int) -> dict[str, Any]:
    """Sample the teams and start positions of one episode, as the argument of `reset` in smacv2's `StarCraft2Env`."""
    n_agents = scenario.n_agents
    battles = np.zeros(1, BATTLE)
    battles["rng_state"] = create_rng_states(seed, 1)
    requests = np.zeros((1, n_agents + scenario.n_enemies), SPAWN_REQUEST)
    sample_spawn_requests(n_agents, get_exception_mask(scenario), battles, np.arange(1), requests)
    names = [scenario.unit_names[type_bit] for type_bit in requests["type_bit"][0]]
    positions = np.stack([requests["x"][0], requests["y"][0]], axis=1)
    return {
        "team_gen": {"ally_team": names[:n_agents], "enemy_team": names[n_agents:]},
        "ally_start_positions": {"item": positions[:n_agents]},
        "enemy_start_positions": {"item": positions[n_agents:]},
    }


@kernel
def sample_spawn_requests(
    n_agents: int, is_exception: np.ndarray, battles: np.ndarray, envs: np.ndarray, requests: np.ndarray
) -> None:
    """Fill the [env, unit] `requests` of each of `envs`, agents first, with the generator of its battle."""
    for env in envs:
        rng, agents, enemies = battles[env], requests[env, :n_agents], requests[env, n_agents:]
        _sample_team(rng, is_exception, agents)
        for index in range(min(len(agents), len(enemies))):
            enemies[index].type_bit = agents[index].type_bit
        if len(enemies) > len(agents):
            _sample_team(rng, is_exception, enemies[len(agents) :])
        if sample_uniform(rng) < REFLECT_PROBABILITY:
            _sample_reflected_positions(rng, agents, enemies)
        else:
            _sample_surrounded_positions(rng, agents, enemies)


@jit_inline
def _sample_team(rng: Record, is_exception: np.ndarray, team: np.ndarray) -> None:
    """Sample types independently, and reject teams that consist of exception types alone."""
    is_valid = False
    while not is_valid:
        for index in range(len(team)):
            remainder, type_bit = sample_uniform(rng) - TYPE_WEIGHTS[0], 0
            while remainder >= 0 and type_bit < len(TYPE_WEIGHTS) - 1:
                type_bit += 1
                remainder -= TYPE_WEIGHTS[type_bit]
            team[index].type_bit = type_bit
            is_valid |= not is_exception[type_bit]


@jit_inline
def _sample_reflected_positions(rng: Record, agents: np.ndarray, enemies: np.ndarray) -> None:
    """Agents are uniform in the west half. Each enemy mirrors its agent, or is uniform in the east half."""
    for index in range(len(agents)):
        agents[index].x, agents[index].y = (
            sample_uniform(rng) * (_CENTER - _REFLECT_MARGIN),
            sample_uniform(rng) * MAP_SIZE,
        )
    for index in range(len(enemies)):
        if index < len(agents):
            enemies[index].x, enemies[index].y = MAP_SIZE - agents[index].x, agents[index].y
        else:
            enemies[index].x, enemies[index].y = _CENTER + sample_uniform(rng) * _CENTER, sample_uniform(rng) * MAP_SIZE


@jit_inline
def _sample_surrounded_positions(rng: Record, agents: np.ndarray, enemies: np.ndarray) -> None:
    """Agents are at the center. Enemies form 1 to 4 groups of multinomial sizes, each on its own diagonal."""
    for index in range(len(agents)):
        agents[index].x = agents[index].y = _CENTER
    n_groups = 1 + int(sample_uniform(rng) * _N_DIAGONALS)
    start, used_diagonals = 0, 0  # a bit for each diagonal
    for group in range(n_groups):
        size = 0  # a multinomial sample, as a sequence of conditional binomial samples
        for _ in range(len(enemies) - start):
            size += sample_uniform(rng) * (n_groups - group) < 1
        diagonal = int(sample_uniform(rng) * _N_DIAGONALS)
        while used_diagonals >> diagonal & 1:
            diagonal = int(sample_uniform(rng) * _N_DIAGONALS)
        used_diagonals |= 1 << diagonal
        offset = _CENTER - sample_uniform(rng) * (_CENTER - _MIN_GROUP_OFFSET)
        for index in range(start, start + size):
            enemies[index].x = _CENTER + (offset if diagonal & 1 else -offset)
            enemies[index].y = _CENTER + (offset if diagonal & 2 else -offset)
        start += size
