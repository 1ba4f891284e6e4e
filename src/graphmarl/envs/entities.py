"""The layout of observations that consist of one row of features for each enemy and each other agent."""

from dataclasses import dataclass
from typing import Any

type Array = Any  # a NumPy array or a torch tensor


@dataclass(frozen=True)
class EntityLayout:
    """An observation is `[leading features, enemy rows, ally rows, trailing features]`.

    The leading and trailing features are the agent's own. The row of a unit that the agent does not see is zero.
    Action `first_target_action + j` targets enemy `j`, or agent `j` if the acting agent is a healer. An action
    whose target does not exist is never available.

    Attributes:
        leading_size: Number of features before the first enemy row.
        n_enemies: Number of enemy rows. Row `j` describes enemy `j`.
        enemy_size: Number of features in an enemy row.
        n_allies: Number of ally rows, which is `n_agents - 1`. See `ally_indices`.
        ally_size: Number of features in an ally row.
        trailing_size: Number of features after the last ally row.
        first_target_action: Index of the first action that has a target. All later actions have one too.
        healer_types: The values of `Frame.agent_types` that denote healers.
    """

    leading_size: int
    n_enemies: int
    enemy_size: int
    n_allies: int
    ally_size: int
    trailing_size: int
    first_target_action: int
    healer_types: tuple[int, ...] = ()

    @property
    def enemy_features(self) -> slice:
        """The range of the enemy rows in an observation."""
        return slice(self.leading_size, self.leading_size + self.n_enemies * self.enemy_size)

    @property
    def ally_features(self) -> slice:
        """The range of the ally rows in an observation."""
        start = self.enemy_features.stop
        return slice(start, start + self.n_allies * self.ally_size)

    @property
    def obs_size(self) -> int:
        """The length of an observation."""
        return self.ally_features.stop + self.trailing_size

    @property
    def own_size(self) -> int:
        """The number of leading and trailing features."""
        return self.leading_size + self.trailing_size

    @property
    def ally_indices(self) -> list[list[int]]:
        """[agent, row]: the index of the agent that each ally row describes. Rows skip the observer."""
        return [[row + (row >= agent) for row in range(self.n_allies)] for agent in range(self.n_allies + 1)]

    def split_obs(self, obs: Array) -> tuple[Array, Array, Array, Array]:
        """Split `obs` [..., obs_size] by slicing and reshaping only.

        Returns:
            The leading features [..., leading_size], the enemy rows [..., n_enemies, enemy_size], the ally rows
            [..., n_allies, ally_size] and the trailing features [..., trailing_size].
        """
        batch_shape = obs.shape[:-1]
        return (
            obs[..., : self.leading_size],
            obs[..., self.enemy_features].reshape(*batch_shape, self.n_enemies, self.enemy_size),
            obs[..., self.ally_features].reshape(*batch_shape, self.n_allies, self.ally_size),
            obs[..., self.ally_features.stop : self.obs_size],
        )
