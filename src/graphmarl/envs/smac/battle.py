"""The batched environment on the battle engine, which `sc2sim` and `sc2v2sim` share."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphmarl.envs.base import BatchedEnv, EnvInfo, Frame
from graphmarl.envs.scene import Scene
from graphmarl.envs.smac import engine, features, heuristic, observation_options, rewards
from graphmarl.envs.smac.dtypes import BATTLE, RULES, UNIT
from graphmarl.envs.smac.records import FIRST_TARGET, NO_OP
from graphmarl.envs.smac.scene_builder import build_battle_scene
from graphmarl.envs.smac.settings import SmacSettings
from graphmarl.envs.smac.terrain import Terrain
from graphmarl.splitmix import create_rng_states


class BattleSpec(NamedTuple):
    """The constants of a scenario."""

    agent_types: tuple[int, ...]  # as in EnvInfo
    n_enemies: int
    episode_limit: int
    max_reward: float  # the divisor of scaled rewards
    terrain: Terrain
    possible_units: np.ndarray  # UNIT records that include every type that can occur on each side
    type_names: tuple[tuple[str, ...], tuple[str, ...]]  # of the allies and of the enemies, indexed by `type_bit`
    type_bits: int  # the length of the type one-hot
    healer_types: tuple[int, ...]  # as in EntityLayout
    obs_own_pos: bool = False
    is_smacv2: bool = False


class BattleSimulator(BatchedEnv):
    """A batch of simulated battles. Subclasses create the units.

    Attributes:
        units: [env, unit] UNIT records, agents first.
        battles: [env] BATTLE records.
        rules: A RULES array of one element.
        orders: [len(envs), agent] actions that the last step executed.
    """

    orders: np.ndarray

    def __init__(self, settings: SmacSettings, n_envs: int, seed: int, spec: BattleSpec) -> None:
        n_agents = len(spec.agent_types)
        n_units = n_agents + spec.n_enemies
        self._settings, self._type_names = settings, spec.type_names
        self.task_name, self.terrain, self.max_reward = settings.map_name, spec.terrain, spec.max_reward
        self.rules = _build_rules(settings, spec)
        self.units = np.zeros((n_envs, n_units), UNIT)
        self.battles = np.zeros(n_envs, BATTLE)
        self.battles["rng_state"] = create_rng_states(seed, n_envs)
        self._workspace = np.zeros((n_units, n_units), np.uint16), np.zeros((math.comb(n_units, 2), 2), np.uint16)
        layout, state_size, agent_state_size = features.compute_feature_sizes(
            self.rules[0], spec.n_enemies, spec.healer_types
        )
        self.info = EnvInfo(
            n_agents,
            n_actions=int(self.rules[0]["n_actions"]),
            obs_size=layout.obs_size,
            state_size=state_size,
            episode_limit=spec.episode_limit,
            agent_types=spec.agent_types,
            agent_state_size=agent_state_size,
            n_episode_types=spec.type_bits if spec.is_smacv2 else 0,
            entity_layout=layout,
        )
        # The kernels write the standard layout. `frame` shares its arrays, except those that options change.
        self._standard_layout, self._has_options = layout, not observation_options.is_standard(settings)
        self.frame = self._standard_frame = Frame.zeros(n_envs, self.info)
        if self._has_options:
            self._resize_frame()

    def _resize_frame(self) -> None:
        """Set the sizes of `info` and `frame` to those of the observation options."""
        blocks, obs, state = self._apply_options(np.arange(1), np.full((1, self.info.n_agents), NO_OP))
        self.info = replace(
            self.info,
            obs_size=obs.shape[2],
            state_size=state.shape[1],
            agent_state_size=obs.shape[2] if self._settings.obs_instead_of_state else self.info.agent_state_size,
            entity_layout=observation_options.resize_layout(self._standard_layout, blocks),
        )
        resized = Frame.zeros(len(self.units), self.info)
        self.frame = self.frame._replace(obs=resized.obs, state=resized.state)

    @abstractmethod
    def _create_units(self, envs: np.ndarray) -> None:
        """Overwrite the `units` of `envs` with those of a new episode."""

    def _filter_orders(self, envs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return `actions`, with NO_OP for those that issue no order."""
        return actions

    def _restrict_observations(self, envs: np.ndarray) -> None:
        """Modify the standard frame of `envs` before the observation options are applied."""

    def reset(self, envs: np.ndarray) -> None:
        self.frame.terminated[envs] = self.frame.truncated[envs] = False
        self.frame.reward[envs] = 0
        self._create_units(envs)
        engine.start_battles(self.rules, self.battles, self.units, envs)
        # The game has run for one loop when the first state is read.
        no_ops = np.full((len(envs), self.info.n_agents), NO_OP)
        self.run_game_loops(envs, no_ops, n_loops=1)
        self.observe(envs, np.full_like(no_ops, -1))

    def step(self, envs: np.ndarray, actions: np.ndarray) -> None:
        settings, available = self._settings, self.frame.avail_actions
        if settings.heuristic_ai:  # the scripted team ignores `actions`, so smac accepts unavailable ones
            self.check_actions(envs, actions, np.ones_like(available))
            self.orders = np.empty_like(actions)
            heuristic.select_actions(
                self.info.n_agents, settings.heuristic_rest, self.units, available, envs, self.orders
            )
        else:
            self.check_actions(envs, actions)
            self.orders = self._filter_orders(envs, actions)
        self.run_game_loops(envs, self.orders, settings.step_mul)
        self.finalize_step(envs, actions)

    def run_game_loops(self, envs: np.ndarray, actions: np.ndarray, n_loops: int) -> None:
        """Issue the [len(envs), agent] `actions` and run `n_loops` game loops, without updating the frame."""
        terrain = self.terrain.ground, self.terrain.routes
        engine.run_game_loops(self.rules, self.battles, self.units, terrain, envs, actions, n_loops, self._workspace)

    def finalize_step(self, envs: np.ndarray, actions: np.ndarray) -> None:
        """Compute the reward and the termination flags from the current `units`, and fill the frame."""
        outputs = self.frame.reward, self.frame.terminated, self.frame.truncated
        rewards.compute_rewards(self.rules, self.battles, self.units, envs, *outputs)
        self.observe(envs, actions)

    def observe(self, envs: np.ndarray, last_actions: np.ndarray) -> None:
        """Fill the frame of `envs` from the current `units`. `last_actions` is [len(envs), agent], or -1 for none."""
        frame = self._standard_frame
        outputs = frame.obs, frame.state, frame.avail_actions, frame.adjacency, frame.alive
        features.write_observations(self.rules, self.units, self.terrain.ground, envs, last_actions, *outputs)
        self._restrict_observations(envs)
        if self._has_options:
            _, self.frame.obs[envs], self.frame.state[envs] = self._apply_options(envs, last_actions)

    def _apply_options(
        self, envs: np.ndarray, last_actions: np.ndarray
    ) -> tuple[observation_options.Blocks, np.ndarray, np.ndarray]:
        """Return the observation blocks, the observations and the state of `envs` with the options applied."""
        settings, frame, agents = self._settings, self._standard_frame, self.units[envs, : self.info.n_agents]
        elapsed = self.battles["steps"][envs, None] / self.info.episode_limit
        blocks = observation_options.apply_observation_options(
            settings, self.rules[0], self._standard_layout, frame.obs[envs], agents, self.terrain, last_actions, elapsed
        )
        obs = observation_options.join_blocks(blocks)
        return blocks, obs, observation_options.apply_state_options(settings, frame.state[envs], obs, elapsed)

    def episode_stats(self) -> dict[str, np.ndarray]:
        fields = {"battle_won": "won", "dead_allies": "dead_allies", "dead_enemies": "dead_enemies"}
        return {name: self.battles[field].astype(float) for name, field in fields.items()}

    def scene(self, env: int) -> Scene:
        return build_battle_scene(self.units[env], self._type_names, self.terrain, self._settings.step_mul)

    def state_dict(self) -> dict[str, Any]:
        return {"random": self.battles["rng_state"].copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.battles["rng_state"] = state["random"]


def _build_rules(settings: SmacSettings, spec: BattleSpec) -> np.ndarray:
    """Return the one-element RULES array."""
    units, n_allies = spec.possible_units, len(spec.agent_types)
    allies, enemies = units[~units["is_enemy"]], units[units["is_enemy"]]
    values = {
        "move_amount": settings.move_amount,
        "comm_range": settings.comm_range,
        "death_value": settings.reward_death_value,
        "win_reward": settings.reward_win,
        "defeat_reward": settings.reward_defeat,
        "negative_scale": settings.reward_negative_scale,
        "reward_factor": settings.reward_scale_rate / spec.max_reward if settings.reward_scale else 1,
        "n_allies": n_allies,
        "n_actions": FIRST_TARGET + max(spec.n_enemies, n_allies if spec.healer_types else 0),
        "episode_limit": spec.episode_limit,
        "type_bits": spec.type_bits,
        "ally_shields": allies["max_shield"].any(),
        "enemy_shields": enemies["max_shield"].any(),
        "has_healers": bool(spec.healer_types),
        "has_explosives": units["explodes"].any(),
        "state_last_action": settings.state_last_action,
        "continuing": settings.continuing_episode,
        "sparse": settings.reward_sparse,
        "only_positive": settings.reward_only_positive,
        "obs_own_pos": spec.obs_own_pos,
        "is_smacv2": spec.is_smacv2,
    }
    return np.array([tuple(values[field] for field in RULES.names or ())], RULES)
