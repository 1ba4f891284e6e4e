"""An environment: agents on a line must meet. Each sees only its own place, and hears everyone.

./run.sh --plugin examples/rendezvous_env.py --config=graphcomm --env-config=examples/rendezvous.yaml
"""

import numpy as np

from graphmarl.envs.base import BatchedEnv, EnvInfo, Frame
from graphmarl.registry import ENVIRONMENTS
from graphmarl.settings import Count, Settings


class RendezvousSettings(Settings):
    n_agents: Count = 3
    length: Count = 7


@ENVIRONMENTS.register("rendezvous")
class Rendezvous(BatchedEnv):
    Settings = RendezvousSettings

    def __init__(self, settings: RendezvousSettings, n_envs: int, seed: int) -> None:
        n, size = settings.n_agents, settings.length
        self.info = EnvInfo(n, 3, size, n * size, episode_limit=size, agent_types=(0,) * n, agent_state_size=size)
        self.frame, self.rng = Frame.zeros(n_envs, self.info), np.random.default_rng(seed)
        self.frame.avail_actions[:] = self.frame.alive[:] = True
        self.frame.adjacency[:] = ~np.eye(n, dtype=bool)
        self.steps = np.zeros(n_envs, int)

    def reset(self, envs: np.ndarray) -> None:
        self.steps[envs] = self.frame.terminated[envs] = self.frame.truncated[envs] = 0
        self._show(envs, self.rng.integers(self.info.obs_size, size=(len(envs), self.info.n_agents)))

    def step(self, envs: np.ndarray, actions: np.ndarray) -> None:
        places = (self.frame.obs[envs].argmax(axis=2) + actions - 1).clip(0, self.info.obs_size - 1)
        self._show(envs, places)
        self.steps[envs] += 1
        self.frame.reward[envs, 0] = self.frame.terminated[envs] = np.ptp(places, axis=1) == 0
        self.frame.truncated[envs] = self.steps[envs] == self.info.episode_limit

    def _show(self, envs: np.ndarray, places: np.ndarray) -> None:
        self.frame.obs[envs] = np.eye(self.info.obs_size)[places]
        self.frame.state[envs] = self.frame.obs[envs].reshape(len(envs), -1)
