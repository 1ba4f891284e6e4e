"""The formation task's observations, state and communication graph."""

import math

import numpy as np

from graphmarl.envs.particle.physics import Record, get_squared_distance
from graphmarl.jit import Arrays, jit_inline, kernel

OWN_FEATURES, OBSTACLE_FEATURES = 6, 3  # of an observation
# Offsets to slots and obstacles must be resolved to a few hundredths, so their initial weights are the largest.
OWN_GAINS, OBSTACLE_GAINS = (0.5, 0.5, 2.0, 2.0, 2.0, 2.0), (0.5, 4.0, 4.0)
BODY_FEATURES = 4  # of the state


@kernel
def write_observations(
    rules: np.ndarray, records: Arrays, envs: np.ndarray, distances: np.ndarray, outputs: Arrays
) -> None:
    """Fill the observations, state and adjacency of each of `envs`. `distances` is a scratch array."""
    (episodes, agents, obstacles), (obs, state, adjacency) = records, outputs
    n_agents = agents.shape[1]
    for env in envs:
        episode: Record = episodes[env]
        for index in range(n_agents):
            agent, row = agents[env, index], obs[env, index]
            row[0], row[1], row[2], row[3] = agent.vx, agent.vy, agent.x, agent.y
            row[4], row[5] = episode.center_x - agent.x, episode.center_y - agent.y
            _write_obstacle_features(agent, obstacles[env], rules[0].sight_range, distances, row[OWN_FEATURES:])
            _write_adjacency_row(rules[0], agents[env], index, distances, adjacency[env, index])
            _write_body_state(agent, episode, state[env, index * BODY_FEATURES :])
        for index in range(obstacles.shape[1]):
            _write_body_state(obstacles[env, index], episode, state[env, (n_agents + index) * BODY_FEATURES :])
        state[env, -2], state[env, -1] = episode.center_x, episode.center_y


@jit_inline
def _write_obstacle_features(
    agent: Record, obstacles: np.ndarray, sight_range: float, distances: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(obstacles)):
        distances[index] = get_squared_distance(agent, obstacles[index])
    for offset in range(0, len(out), OBSTACLE_FEATURES):
        out[offset] = out[offset + 1] = out[offset + 2] = 0
        nearest = _pop_nearest(distances[: len(obstacles)], sight_range)
        if nearest >= 0:
            out[offset] = 1
            out[offset + 1], out[offset + 2] = obstacles[nearest].x - agent.x, obstacles[nearest].y - agent.y


@jit_inline
def _write_adjacency_row(
    rules: Record, agents: np.ndarray, index: int, distances: np.ndarray, senders: np.ndarray
) -> None:
    for other in range(len(agents)):
        distances[other], senders[other] = get_squared_distance(agents[index], agents[other]), False
    distances[index] = math.inf
    for _ in range(rules.max_neighbours):
        nearest = _pop_nearest(distances[: len(agents)], rules.comm_range)
        if nearest < 0:
            break
        senders[nearest] = True


@jit_inline
def _pop_nearest(squared_distances: np.ndarray, max_distance: float) -> int:
    """Return the index of the smallest entry and set it to infinity, or -1 if none is within `max_distance`."""
    nearest, min_distance = -1, max_distance * max_distance
    for index in range(len(squared_distances)):
        nearest, min_distance = (
            index if squared_distances[index] <= min_distance else nearest,
            min(squared_distances[index], min_distance),
        )
    if nearest >= 0:
        squared_distances[nearest] = math.inf
    return nearest


@jit_inline
def _write_body_state(body: Record, episode: Record, out: np.ndarray) -> None:
    out[0], out[1], out[2], out[3] = body.vx, body.vy, body.x - episode.center_x, body.y - episode.center_y
