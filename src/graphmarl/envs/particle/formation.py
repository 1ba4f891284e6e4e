"""`formation`: a batch of SGA-RL's formation episodes."""

from typing import Any

import numpy as np

from graphmarl.envs.base import BatchedEnv, EnvInfo, Frame
from graphmarl.envs.particle import observations, physics, rewards
from graphmarl.envs.particle.matching import COLUMN
from graphmarl.envs.particle.settings import SCENARIOS, FormationSettings
from graphmarl.envs.scene import Body, Scene
from graphmarl.splitmix import create_rng_states

RULES_VERSION = 1  # raise it with any change that alters episodes


class Formation(BatchedEnv):
    """Agents must spread evenly over a ring without colliding. docs/formation.md has the rules."""

    Settings = FormationSettings

    def __init__(self, settings: FormationSettings, n_envs: int, seed: int) -> None:
        values = settings.resolve_defaults()
        n_agents, n_obstacles = values["n_agents"], values["n_obstacles"]
        self.task_name, self._ramp, self._penalty_scale = settings.scenario, settings.penalty_ramp, 1.0
        self.info = EnvInfo(
            n_agents,
            n_actions=len(physics.THRUST_X),
            obs_size=observations.OWN_FEATURES + n_obstacles * observations.OBSTACLE_FEATURES,
            state_size=(n_agents + n_obstacles) * observations.BODY_FEATURES + 2,
            episode_limit=values["episode_limit"],
            agent_types=(0,) * n_agents,
            reward_size=n_agents,
            agent_state_size=observations.BODY_FEATURES,
            obs_gains=observations.OWN_GAINS + observations.OBSTACLE_GAINS * n_obstacles,
        )
        self.frame = Frame.zeros(n_envs, self.info)
        self.frame.avail_actions[:] = self.frame.alive[:] = True
        self.rules = np.array([tuple(values[name] for name in physics.RULES.names or ())], physics.RULES)
        self.episodes = np.zeros(n_envs, physics.EPISODE)
        self.episodes["rng_state"] = create_rng_states(seed, n_envs)
        self.agents, self.obstacles = (np.zeros((n_envs, count), physics.BODY) for count in (n_agents, n_obstacles))
        self._records = self.episodes, self.agents, self.obstacles
        self._matching_workspace = np.empty((n_agents, n_agents)), np.empty((2, n_agents)), np.empty(n_agents, COLUMN)
        self._distances = np.empty(max(n_agents, n_obstacles))

    @classmethod
    def default_t_max(cls, settings: FormationSettings) -> int:
        return SCENARIOS[settings.scenario].t_max

    def set_progress(self, progress: float) -> None:
        self._penalty_scale = (progress / self._ramp) ** 2 if progress < self._ramp else 1.0

    def reset(self, envs: np.ndarray) -> None:
        self.frame.terminated[envs] = self.frame.truncated[envs] = False
        self.frame.reward[envs] = 0
        physics.reset_positions(self.rules, *self._records, envs)
        self.observe(envs)

    def step(self, envs: np.ndarray, actions: np.ndarray) -> None:
        self.check_actions(envs, actions)
        physics.step_physics(self.rules, self.agents, self.obstacles, envs, actions)
        self.finalize_step(envs)

    def finalize_step(self, envs: np.ndarray) -> None:
        """Compute the rewards and the termination flags from the current positions, and fill the frame."""
        outputs = self.frame.reward, self.frame.terminated, self.frame.truncated
        rewards.compute_rewards(self.rules, self._records, envs, self._penalty_scale, self._matching_workspace, outputs)
        self.observe(envs)

    def observe(self, envs: np.ndarray) -> None:
        outputs = self.frame.obs, self.frame.state, self.frame.adjacency
        observations.write_observations(self.rules, self._records, envs, self._distances, outputs)

    def episode_stats(self) -> dict[str, np.ndarray]:
        episodes = self.episodes.copy()
        step_reward = episodes["full_return"] / episodes["steps"].clip(min=1)
        return {"success": episodes["success"], "collision": episodes["collision"], "step_reward": step_reward}

    def scene(self, env: int) -> Scene:
        agents = self.agents[env]
        bodies = [Body("agent", body["x"], body["y"], physics.AGENT_RADIUS) for body in agents]
        bodies += [Body("obstacle", body["x"], body["y"], physics.OBSTACLE_RADIUS) for body in self.obstacles[env]]
        if self.episodes["steps"][env]:  # slots are matched at the end of a step
            bodies += [Body("slot", body["slot_x"], body["slot_y"], rewards.SUCCESS_DISTANCE) for body in agents]
        return Scene(bodies)

    def provenance(self) -> dict[str, Any]:
        return {"backend": "formation", "rules_version": RULES_VERSION}

    def state_dict(self) -> dict[str, Any]:
        return {"random": self.episodes["rng_state"].copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes["rng_state"] = state["random"]
