"""The physics of the particle environment, with the constants of TRANSFER's formation task (Agarwal et al., 2019)."""

import math
from typing import Any

import numpy as np

from graphmarl.jit import jit_inline, kernel
from graphmarl.splitmix import sample_uniform

Record = Any  # one element of an array of the dtypes below

AGENT_RADIUS, OBSTACLE_RADIUS = 0.05, 0.1
AGENT_SPACING, OBSTACLE_SPACING = 0.2, 0.4  # the minimum distances from an agent at the start
THRUST_X, THRUST_Y = (0.0, -5.0, 5.0, 0.0, 0.0), (0.0, 0.0, 0.0, -5.0, 5.0)  # by action
TIME_STEP, DAMPING = 0.1, 0.25
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 0.001
_CONTACT_REACH = 40 * CONTACT_MARGIN  # beyond this edge distance the force is under 1e-18


def _make_float_fields(names: str) -> list[tuple[str, type]]:
    return [(name, np.float64) for name in names.split()]


# slot_*: the position of an agent's slot. Obstacles use only the first four fields.
BODY = np.dtype(_make_float_fields("x y vx vy force_x force_y slot_x slot_y slot_distance"))
EPISODE = np.dtype(
    [("rng_state", np.uint64), *_make_float_fields("center_x center_y steps success collision full_return")]
)
RULES = np.dtype(
    [
        *_make_float_fields(
            "agent_penalty obstacle_penalty comm_range sight_range obstacle_speed ring_radius arena_size"
        ),
        *((name, np.int64) for name in ("episode_limit", "max_neighbours")),
    ]
)


@jit_inline
def get_squared_distance(body: Record, other: Record) -> float:
    return (other.x - body.x) ** 2 + (other.y - body.y) ** 2


@kernel
def reset_positions(
    rules: np.ndarray, episodes: np.ndarray, agents: np.ndarray, obstacles: np.ndarray, envs: np.ndarray
) -> None:
    """Start an episode in each of `envs`."""
    size, speed = rules[0].arena_size, rules[0].obstacle_speed
    for env in envs:
        episode = episodes[env]
        episode.steps = episode.success = episode.collision = episode.full_return = 0.0
        episode.center_x, episode.center_y = (
            (sample_uniform(episode) - 0.5) * size,
            (sample_uniform(episode) - 0.5) * size,
        )
        for obstacle in obstacles[env]:
            _sample_position(obstacle, episode, size)
            bearing = 2 * math.pi * sample_uniform(episode)
            obstacle.vx, obstacle.vy = speed * math.cos(bearing), speed * math.sin(bearing)
        for index, agent in enumerate(agents[env]):
            _sample_position(agent, episode, size)
            while _is_near(agent, agents[env, :index], AGENT_SPACING) or _is_near(
                agent, obstacles[env], OBSTACLE_SPACING
            ):
                _sample_position(agent, episode, size)


@jit_inline
def _sample_position(body: Record, episode: Record, size: float) -> None:
    body.x, body.y = (2 * sample_uniform(episode) - 1) * size, (2 * sample_uniform(episode) - 1) * size
    body.vx = body.vy = 0.0


@jit_inline
def _is_near(body: Record, others: np.ndarray, distance: float) -> bool:
    count = 0
    for index in range(len(others)):
        count += get_squared_distance(body, others[index]) < distance * distance
    return count > 0


@jit_inline
def detect_collisions(agents: np.ndarray, obstacles: np.ndarray, index: int) -> tuple[bool, bool]:
    """Whether an agent overlaps another agent, and whether it overlaps an obstacle."""
    agent, width = agents[index], 2 * AGENT_RADIUS
    hits_agent = _is_near(agent, agents[:index], width) | _is_near(agent, agents[index + 1 :], width)
    return hits_agent, _is_near(agent, obstacles, AGENT_RADIUS + OBSTACLE_RADIUS)


@kernel
def step_physics(
    rules: np.ndarray, agents: np.ndarray, obstacles: np.ndarray, envs: np.ndarray, actions: np.ndarray
) -> None:
    """Accelerate, then move. `actions` is [len(envs), agent]."""
    for row, env in enumerate(envs):
        for index in range(agents.shape[1]):
            agent = agents[env, index]
            agent.force_x, agent.force_y = THRUST_X[actions[row, index]], THRUST_Y[actions[row, index]]
            for other in range(index):
                _add_contact_force(agent, agents[env, other], 2 * AGENT_RADIUS)
            for other in range(obstacles.shape[1]):
                _add_contact_force(agent, obstacles[env, other], AGENT_RADIUS + OBSTACLE_RADIUS)
        for agent in agents[env]:
            agent.vx = (1 - DAMPING) * agent.vx + TIME_STEP * agent.force_x
            agent.vy = (1 - DAMPING) * agent.vy + TIME_STEP * agent.force_y
            agent.x += TIME_STEP * agent.vx
            agent.y += TIME_STEP * agent.vy
        for obstacle in obstacles[env]:
            obstacle.x, obstacle.vx = _reflect_at_wall(obstacle.x + obstacle.vx, obstacle.vx, rules[0].arena_size)
            obstacle.y, obstacle.vy = _reflect_at_wall(obstacle.y + obstacle.vy, obstacle.vy, rules[0].arena_size)


@jit_inline
def _add_contact_force(body: Record, other: Record, contact: float) -> None:
    """Add the contact force to both. Obstacles ignore theirs."""
    if 0 < get_squared_distance(body, other) < (contact + _CONTACT_REACH) ** 2:
        distance = math.sqrt(get_squared_distance(body, other))
        push = CONTACT_FORCE * CONTACT_MARGIN * np.logaddexp(0.0, (contact - distance) / CONTACT_MARGIN) / distance
        force_x, force_y = push * (body.x - other.x), push * (body.y - other.y)
        body.force_x, body.force_y = body.force_x + force_x, body.force_y + force_y
        other.force_x, other.force_y = other.force_x - force_x, other.force_y - force_y


@jit_inline
def _reflect_at_wall(position: float, velocity: float, wall: float) -> tuple[float, float]:
    if abs(position) > wall:
        return math.copysign(2 * wall, position) - position, -velocity
    return position, velocity
