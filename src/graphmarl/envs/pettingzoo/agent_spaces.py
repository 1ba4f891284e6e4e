"""Per-agent Gymnasium spaces as the fixed-size arrays of a Frame. Only worker processes import this."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError


def _has_action_mask(space: spaces.Space[Any]) -> bool:
    """Return whether `space` follows PettingZoo's convention of a dictionary with an action mask."""
    return isinstance(space, spaces.Dict) and {"observation", "action_mask"} <= set(space.keys())


class AgentSpaces:
    """Pads observations with zeros and actions as unavailable. The state is the concatenated observations.

    `agent_names`, `observation_spaces` and `action_spaces` have one entry for each agent. Agents share a type if their
    names, without a trailing number, and their observation sizes are equal. `task_name` is for error messages.
    """

    def __init__(
        self,
        task_name: str,
        agent_names: Sequence[Any],
        observation_spaces: Sequence[Any],
        action_spaces: Sequence[Any],
    ) -> None:
        if not agent_names:
            raise ConfigError(f"{task_name} has no agents.")
        for space in action_spaces:
            if not isinstance(space, spaces.Discrete):
                raise ConfigError(f"{task_name} has the action space {space}. Only Discrete actions are supported.")
        self._observation_spaces, self._action_spaces = observation_spaces, action_spaces
        sizes = [
            spaces.flatdim(space["observation"] if _has_action_mask(space) else space) for space in observation_spaces
        ]
        type_names = [f"{str(name).rstrip('0123456789')} {size}" for name, size in zip(agent_names, sizes, strict=True)]
        self._agent_types = tuple(np.unique(type_names, return_inverse=True)[1].tolist())
        self._n_agents, self._obs_size = len(agent_names), int(max(sizes))
        self._n_actions = int(max(space.n for space in action_spaces))

    def build_env_info(self, episode_limit: int, reward_size: int) -> EnvInfo:
        return EnvInfo(
            n_agents=self._n_agents,
            n_actions=self._n_actions,
            obs_size=self._obs_size,
            state_size=self._n_agents * self._obs_size,
            episode_limit=episode_limit,
            agent_types=self._agent_types,
            reward_size=reward_size,
            agent_state_size=self._obs_size,
        )

    def convert_actions(self, action_indices: list[int]) -> list[int]:
        """Map each agent's action index to the value in its space, which need not start at 0."""
        return [int(space.start) + index for space, index in zip(self._action_spaces, action_indices, strict=True)]

    def build_frame(self, observations: Mapping[int, Any], action_masks: Mapping[int, Any]) -> dict[str, Any]:
        """Return Frame rows in which the agents whose indices key `observations` are alive and fully connected.

        `action_masks` is keyed by agent index too. An agent without a mask has all of its actions available.
        """
        obs = np.zeros((self._n_agents, self._obs_size), np.float32)
        avail_actions, alive = np.zeros((self._n_agents, self._n_actions), bool), np.zeros(self._n_agents, bool)
        for agent in observations:
            space, observation = self._observation_spaces[agent], observations[agent]
            mask = action_masks.get(agent)
            if _has_action_mask(space):
                space, observation, mask = space["observation"], observation["observation"], observation["action_mask"]
            features = np.asarray(spaces.flatten(space, observation))
            obs[agent, : len(features)], alive[agent] = features, True
            avail_actions[agent, : self._action_spaces[agent].n] = True if mask is None else mask
        avail_actions[:, 0] |= ~avail_actions.any(axis=1)
        adjacency = alive & alive[:, None] & ~np.eye(self._n_agents, dtype=bool)
        state = obs.ravel()
        return {"obs": obs, "state": state, "avail_actions": avail_actions, "adjacency": adjacency, "alive": alive}
