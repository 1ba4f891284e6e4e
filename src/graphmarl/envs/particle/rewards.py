"""The formation task's slots, rewards and success condition."""

import math

import numpy as np

from graphmarl.envs.particle.matching import solve_assignment
from graphmarl.envs.particle.physics import Record, detect_collisions
from graphmarl.jit import Arrays, jit_inline, kernel

SUCCESS_DISTANCE = 0.05
DISTANCE_CLIP = 2.0


@kernel
def compute_rewards(
    rules: np.ndarray, records: Arrays, envs: np.ndarray, penalty_scale: float, workspace: Arrays, outputs: Arrays
) -> None:
    """For each of `envs`, assign agents to slots, compute their rewards and set the termination flags."""
    (episodes, agents, obstacles), (reward, terminated, truncated) = records, outputs
    for env in envs:
        episode: Record = episodes[env]
        team = agents[env]
        _assign_slots(rules[0].ring_radius, episode, team, workspace)
        mean_distance = max_distance = 0.0
        for agent in team:
            mean_distance += min(agent.slot_distance, DISTANCE_CLIP) / len(team)
            max_distance = max(max_distance, agent.slot_distance)
        for index in range(len(team)):
            hits_agent, hits_obstacle = detect_collisions(team, obstacles[env], index)
            penalty = hits_agent * rules[0].agent_penalty + hits_obstacle * rules[0].obstacle_penalty
            distance_cost = (min(team[index].slot_distance, DISTANCE_CLIP) + mean_distance) / 2
            reward[env, index] = -distance_cost - penalty * penalty_scale
            episode.full_return -= (distance_cost + penalty) / len(team)
            episode.collision = max(episode.collision, hits_agent | hits_obstacle)
        episode.steps += 1
        episode.success = terminated[env] = max_distance < SUCCESS_DISTANCE
        truncated[env] = episode.steps >= rules[0].episode_limit and not terminated[env]


@jit_inline
def _assign_slots(radius: float, episode: Record, agents: np.ndarray, workspace: Arrays) -> None:
    """Space the slots evenly from the agent with the smallest bearing, and assign one to each agent."""
    costs, slots, columns = workspace
    first, min_bearing = 0, math.inf
    for index in range(len(agents)):
        dx, dy = agents[index].x - episode.center_x, agents[index].y - episode.center_y
        slope = dx / (abs(dx) + abs(dy) + 1e-300)
        bearing = 1 - slope if dy >= 0 else 3 + slope  # increases with the angle, and needs no arctangent
        first, min_bearing = index if bearing < min_bearing else first, min(bearing, min_bearing)
    dx, dy = agents[first].x - episode.center_x, agents[first].y - episode.center_y
    length = math.sqrt(dx * dx + dy * dy)
    x, y = (radius * dx / length, radius * dy / length) if length > 0 else (radius, 0.0)
    cosine, sine = math.cos(2 * math.pi / len(agents)), math.sin(2 * math.pi / len(agents))
    for slot in range(len(agents)):
        slots[0, slot], slots[1, slot] = episode.center_x + x, episode.center_y + y
        x, y = x * cosine - y * sine, x * sine + y * cosine
    for index in range(len(agents)):
        x, y = agents[index].x, agents[index].y
        for slot in range(len(agents)):
            costs[index, slot] = math.sqrt((slots[0, slot] - x) ** 2 + (slots[1, slot] - y) ** 2)
    solve_assignment(costs, columns)
    for slot in range(len(agents)):
        agent = agents[columns[slot].row]
        agent.slot_x, agent.slot_y, agent.slot_distance = slots[0, slot], slots[1, slot], costs[columns[slot].row, slot]
