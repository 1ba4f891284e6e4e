"""A trained team that acts on arrays, for scripts and notebooks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from graphmarl.config.schema import Config
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import NO_ACTION, Observations
from graphmarl.data.packing import Packing
from graphmarl.data.randomness import SeededCaller
from graphmarl.envs.base import EnvInfo
from graphmarl.envs.entities import EntityLayout
from graphmarl.errors import ConfigError
from graphmarl.ops.attention import record_attention
from graphmarl.ops.cpu.actions import compute_masked_argmax
from graphmarl.tracking.run_directory import Run
from graphmarl.training.migrations import migrate_weights
from graphmarl.training.plugins import import_plugins
from graphmarl.training.stored_config import load_stored_config, read_run_metadata
from graphmarl.training.weights import open_checkpoint

_CONTROLLER_PREFIX = "controller."


class Policy:
    """Acts in one episode at a time, as the run's tests do.

    Attributes:
        info: The sizes of the environment that it was trained on.
        scores: The [agent, action] Q-values or logits of the latest `act`, or None before it.
        attention: The [receiver, sender] weights of the latest `act`, averaged over layers and heads, with zeros in a
            dead agent's row. None before it, and if the agent has no attention.
    """

    def __init__(self, config: Config, info: EnvInfo, controller: BasicController, t_env: int) -> None:
        self.info, self._controller, self._t_env = info, controller, t_env
        controller.set_testing(True)
        selector_spec, is_greedy = config.runner.subcomponents["action_selector"], config.run.test_greedy
        assert selector_spec is not None
        selector = selector_spec.build()
        self._selector = selector.create_test_selector(is_greedy) or (None if is_greedy else selector)
        self._rng, self._call_seeded = np.random.default_rng(config.run.seed), SeededCaller()
        self.reset()

    def reset(self) -> None:
        """Start a new episode: clear the recurrent state, the last actions and the messages in transit."""
        self._state: Tensor | None = None
        self._last_actions = torch.full((1, self.info.n_agents), NO_ACTION)
        self.scores: np.ndarray | None = None
        self.attention: np.ndarray | None = None

    @torch.no_grad()
    def act(
        self,
        obs: ArrayLike,
        avail_actions: ArrayLike | None = None,
        adjacency: ArrayLike | None = None,
        *,
        alive: ArrayLike | None = None,
        agent_types: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return the [agent] int64 actions of one time step. Invalid arguments raise ValueError and change nothing.

        Args:
            obs: [agent, obs_size].
            avail_actions: [agent, action] flags. By default, every action is available.
            adjacency: [receiver, sender] flags, whose diagonal is ignored. An agent that communicates needs it.
            alive: [agent] flags. By default, an agent is dead if only action 0 is available to it, as in SMAC.
            agent_types: [agent] integers. Required where each episode has its own unit types, as in SMACv2.
        """
        shape = self.info.n_agents, self.info.n_actions
        available = _convert_flags("avail_actions", np.ones(shape) if avail_actions is None else avail_actions, shape)
        if not available.any(axis=1).all():
            raise ValueError(f"avail_actions gives agent {available.any(axis=1).argmin()} no action.")
        living = available[:, 1:].any(axis=1) if alive is None else _convert_flags("alive", alive, shape[:1])
        observations = self._build_observations(obs, adjacency, living, agent_types)
        with record_attention() as layers:
            outputs = self._call_seeded(int(self._rng.integers(2**32)), self._controller, observations, self._state)
        scores = outputs.scores.numpy()
        if self._selector is None:
            actions = compute_masked_argmax(scores, available[None])
        else:
            actions = self._selector.select(scores, available[None], self._t_env, self._rng)
        self._state, self._last_actions = outputs.state, torch.tensor(actions, dtype=torch.int64)
        self.scores, self.attention = scores[0], average_attention(layers, living) if layers else None
        return actions[0]

    def _build_observations(
        self, obs: ArrayLike, adjacency: ArrayLike | None, alive: np.ndarray, agent_types: ArrayLike | None
    ) -> Observations:
        info, n_agents = self.info, self.info.n_agents
        features = _convert_array("obs", obs, (n_agents, info.obs_size))
        if adjacency is None and self._controller.agent.communicates:
            raise ValueError("This policy communicates, so act needs adjacency, such as SMACSim.get_adjacency().")
        edges = np.zeros((n_agents, n_agents), bool)
        if adjacency is not None:
            edges = _convert_flags("adjacency", adjacency, edges.shape) & ~np.eye(n_agents, dtype=bool)
        types = None
        if info.n_episode_types:
            if agent_types is None:
                raise ValueError("This policy's unit types vary, so act needs agent_types=SMACSim.get_agent_types().")
            types = _convert_array("agent_types", agent_types, (n_agents,), info.n_episode_types).astype(np.int64)
        edges &= alive & alive[:, None]
        if (delivery_mask := self._controller.sample_delivery_mask(edges.shape, self._rng)) is not None:
            edges &= delivery_mask
        arrays = features, edges, alive, delivery_mask, types
        tensors: list[Any] = [None if array is None else torch.tensor(array)[None] for array in arrays]
        packing = Packing.for_single_step(1, torch.device("cpu"))
        return Observations(packing, tensors[0], self._last_actions, *tensors[1:])


def _convert_array(name: str, values: ArrayLike, shape: tuple[int, ...], limit: int | None = None) -> np.ndarray:
    """Return `values` as finite float32 of `shape`. With a `limit`, they must be integers from 0 to below it."""
    try:
        array = np.array(values, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers with shape {shape}: {error}") from None
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, with a row for each agent, but has shape {array.shape}.")
    is_valid = np.isfinite(array) if limit is None else np.isin(array, range(limit))
    if not is_valid.all():
        expected = "finite numbers" if limit is None else f"integers from 0 to {limit - 1}"
        raise ValueError(f"{name} must hold {expected}, but has {array[~is_valid][0]}.")
    return array


def _convert_flags(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    return _convert_array(name, values, shape, limit=2).astype(bool)


def average_attention(layers: Sequence[Tensor], alive: np.ndarray) -> np.ndarray:
    """Reduce the `layers` of `record_attention` for one step to [receiver, sender]. Rows not `alive` are zeros."""
    n_agents = len(alive)
    # Delayed messages come from a second copy of the team.
    means = [layer[0, :n_agents].mean(dim=2).view(n_agents, -1, n_agents).sum(dim=1) for layer in layers]
    return torch.stack(means).mean(dim=0).numpy(force=True) * alive[:, None]


def load_policy(
    run: Run | Path | str | int, overrides: Mapping[str, Any] | None = None, *, plugins: Sequence[str | Path] = ()
) -> Policy:
    """Load a run's latest weights on the CPU. It starts no environment, and imports nothing that the run names.

    Args:
        run: The run, its directory, or its number under `results`. For an evaluation, the weights that it tested.
        overrides: Changes to the run's settings, such as `load_step`, `message_delay`, `test_greedy` or `seed`.
        plugins: What `--plugin` would name, for the run's agent and learner.
    """
    import_plugins(plugins)
    run = Run.find(run)
    metadata, stored = read_run_metadata(run), run.config
    if not stored.get("evaluate"):
        stored |= {"checkpoint_path": run.folder, "load_step": 0}
    # The environment's class, modules and files may be absent here, so a built-in one takes its place in the config.
    stored |= {"env": "formation", "env_args": {}}
    config = load_stored_config(stored, metadata | {"environment": {}}, None, overrides)
    checkpoint = open_checkpoint(config.run.checkpoint_path, config.run.load_step)
    layout = checkpoint["env_info"].get("entity_layout")
    info = EnvInfo(**checkpoint["env_info"] | {"entity_layout": layout and EntityLayout(**layout)})
    controller = SeededCaller()(0, config.mac.build, info)  # leaves the caller's random generator unchanged
    expected = controller.state_dict(prefix=_CONTROLLER_PREFIX)
    weights = {
        key.removeprefix(_CONTROLLER_PREFIX): value
        for key, value in migrate_weights(checkpoint["weights"], expected).items()
        if key.startswith(_CONTROLLER_PREFIX)
    }
    try:
        controller.load_state_dict(weights)
    except RuntimeError as error:
        raise ConfigError(f"The weights in {config.run.checkpoint_path} do not fit these settings. {error}") from None
    return Policy(config, info, controller, checkpoint["t_env"])
