"""The simulator with the interface of smac's StarCraft2Env."""

import secrets
from collections.abc import Iterable
from typing import Any, SupportsInt

import numpy as np

from graphmarl.envs.smac.scenario import is_smacv2_name
from graphmarl.envs.smac.simulator import SmacSimulator
from graphmarl.envs.smacv2.simulator import SmacV2Simulator
from graphmarl.errors import GraphMarlError
from graphmarl.settings import Seed, Settings

_FIRST_ENV = np.zeros(1, np.int64)


class _SeedSettings(Settings):
    seed: Seed | None


def get_simulator_class(map_name: str) -> Any:
    """Return the subclass of BattleSimulator that implements `map_name`."""
    return SmacV2Simulator if is_smacv2_name(map_name) else SmacSimulator


class SMACSim:
    """One simulated battle: a replacement for `smac.env.StarCraft2Env` that takes PyMARL's `env_args`.

    Args:
        map_name: One of SMAC's maps, a scenario file, or a SMACv2 scenario such as `protoss_5_vs_5`.
        seed: The seed of all episodes. If None, it is random.
        **env_args: The other keys of `sc2sim`, or for SMACv2 of `sc2v2sim`.
    """

    def __init__(self, map_name: str = "3m", seed: int | None = None, **env_args: Any) -> None:
        simulator_class = get_simulator_class(str(map_name))
        self._settings = simulator_class.Settings.parse({"map_name": map_name, **env_args})
        self._seed = seed = _SeedSettings.parse({"seed": seed}).seed
        self._simulator = simulator_class(self._settings, 1, secrets.randbits(32) if seed is None else seed)
        self._frame, info = self._simulator.frame, self._simulator.info
        self.map_name, self.max_reward = map_name, self._simulator.max_reward
        self.n_agents, self.n_actions, self.episode_limit = info.n_agents, info.n_actions, info.episode_limit
        self.n_enemies = self._simulator.units.shape[1] - info.n_agents
        self.battles_won = self.battles_game = self.timeouts = 0
        self._is_running = False

    def reset(self) -> tuple[list[np.ndarray], np.ndarray]:
        self._simulator.reset(_FIRST_ENV)
        self._is_running = True
        return self.get_obs(), self.get_state()

    def step(self, actions: Iterable[SupportsInt]) -> tuple[float, bool, dict[str, Any]]:
        """Take one action per agent. Returns the reward, whether the episode is over, and smac's `info`."""
        if not self._is_running:
            raise GraphMarlError("No episode is running. Call reset() first.")
        self._simulator.step(_FIRST_ENV, np.array([[int(action) for action in actions]], np.int64))
        if self._settings.heuristic_ai and hasattr(actions, "__setitem__"):  # smac overwrites the caller's list
            for agent, action in enumerate(self._simulator.orders[0].tolist()):
                actions[agent] = action
        won, dead_allies, dead_enemies = self._simulator.battles[["won", "dead_allies", "dead_enemies"]].item()
        info = {"battle_won": won, "dead_allies": dead_allies, "dead_enemies": dead_enemies}
        timed_out = self._frame.truncated.item()
        if timed_out and self._settings.continuing_episode:
            info["episode_limit"] = True
        self._is_running = not (timed_out or self._frame.terminated.item())
        self.battles_game += not self._is_running
        self.battles_won += won
        self.timeouts += timed_out
        return self._frame.reward.item(), not self._is_running, info

    def get_obs(self) -> list[np.ndarray]:
        return list(self._frame.obs[0].copy())

    def get_obs_agent(self, agent_id: int) -> np.ndarray:
        return self._frame.obs[0, agent_id].copy()

    def get_state(self) -> np.ndarray:
        return self._frame.state[0].copy()

    def get_avail_actions(self) -> list[list[int]]:
        return self._frame.avail_actions[0].view(np.uint8).tolist()

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        return self._frame.avail_actions[0, agent_id].view(np.uint8).tolist()

    def get_visibility_matrix(self) -> np.ndarray:
        """Return [agent, unit] bool: the allies, then the enemies, in each agent's sight range.

        As in smacv2, a pair of agents uses the range of the lower index, and `prob_obs_enemy` has no effect.
        """
        units = self._simulator.units[0]
        agents, (observers, observed) = units[: self.n_agents, None], np.indices((self.n_agents, len(units)))
        sight_ranges = units["sight_range"][np.minimum(observers, observed)]
        in_sight = np.hypot(agents["x"] - units["x"], agents["y"] - units["y"]) < sight_ranges
        return in_sight & (agents["health"] > 0) & (units["health"] > 0) & (observers != observed)

    def get_adjacency(self) -> np.ndarray:
        """Return [receiver, sender] bool: the pairs of living agents within `comm_range`. smac has no such method."""
        return self._frame.adjacency[0].copy()

    def get_agent_types(self) -> np.ndarray:
        """Return each agent's unit type in this episode. smac has no such method."""
        return self._frame.agent_types[0].copy()

    def get_obs_size(self) -> int:
        return self._simulator.info.obs_size

    def get_state_size(self) -> int:
        return self._simulator.info.state_size

    def get_total_actions(self) -> int:
        return self.n_actions

    def get_env_info(self) -> dict[str, Any]:
        rules = self._simulator.rules[0]
        types = [f"type_{bit}" for bit in range(rules["type_bits"])]
        return {
            "state_shape": self.get_state_size(),
            "obs_shape": self.get_obs_size(),
            "n_actions": self.n_actions,
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
            "agent_features": [
                "health",
                "energy/cooldown",
                "rel_x",
                "rel_y",
                *["shield"] * int(rules["ally_shields"]),
                *types,
            ],
            "enemy_features": ["health", "rel_x", "rel_y", *["shield"] * int(rules["enemy_shields"]), *types],
        }

    def get_stats(self) -> dict[str, float]:
        return {
            "battles_won": self.battles_won,
            "battles_game": self.battles_game,
            "battles_draw": self.timeouts,
            "win_rate": self.battles_won / max(self.battles_game, 1),
            "timeouts": self.timeouts,
            "restarts": 0,
        }

    def seed(self) -> int | None:
        return self._seed

    def save_replay(self) -> None:
        raise GraphMarlError("The simulator cannot write StarCraft II replays.")

    def close(self) -> None:
        self._is_running = False
