"""The replay buffer."""

import copy
from collections import deque
from typing import Any

import numpy as np

from graphmarl.data.episode import Episode


class ReplayBuffer:
    """The latest episodes, each at its real length, so memory grows only as they arrive."""

    def __init__(self, capacity: int | None, seed: int) -> None:
        self.capacity = capacity
        self.episodes: deque[Episode] = deque()
        self.nbytes = self.n_added = 0
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self.episodes)

    def add(self, episode: Episode) -> None:
        if len(self) == self.capacity:
            self.nbytes -= self.episodes.popleft().nbytes
        self.episodes.append(episode)
        self.nbytes += episode.nbytes
        self.n_added += 1

    def sample(self, count: int) -> list[Episode]:
        """Sample `count` different episodes uniformly."""
        return [self.episodes[index] for index in self.rng.choice(len(self), count, replace=False)]

    def partition_randomly(self, episodes: list[Episode], count: int) -> list[list[Episode]]:
        """Split `episodes` into `count` random subsets of nearly equal size, each in the original order."""
        subsets = np.array_split(self.rng.permutation(len(episodes)), count)
        return [[episodes[index] for index in np.sort(indices)] for indices in subsets]

    def clone(self) -> ReplayBuffer:
        """Return an independent buffer that samples as this one would."""
        clone = copy.copy(self)
        clone.episodes, clone.rng = self.episodes.copy(), copy.deepcopy(self.rng)
        return clone

    def pop_all(self) -> list[Episode]:
        """Remove and return every episode."""
        episodes, self.episodes, self.nbytes = list(self.episodes), deque(), 0
        return episodes

    def state_dict(self) -> dict[str, Any]:
        """The episodes are shared, not copied: they never change."""
        return {"episodes": list(self.episodes), "n_added": self.n_added, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pop_all()
        for episode in state["episodes"]:
            self.add(episode)
        self.n_added, self.rng.bit_generator.state = state["n_added"], state["rng"]
