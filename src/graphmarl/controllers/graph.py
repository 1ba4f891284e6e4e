"""The controller for agents that communicate."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController, ControllerSettings
from graphmarl.data.batch import NO_ACTION, Observations
from graphmarl.data.graph import DelayLine, Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.data.packing import Packing
from graphmarl.data.randomness import SeededCaller
from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError
from graphmarl.modules.agents.base import AgentOutputs
from graphmarl.settings import Fraction

Delay = Annotated[int, Field(ge=0, le=100)]


class GraphControllerSettings(ControllerSettings):
    message_drop: Fraction = 0.0
    """Probability that all that one agent sends another in a step is dropped."""
    message_delay: Delay = 0
    """Steps that a message takes over each hop."""
    test_message_drop: Fraction | None = None
    """`message_drop` in tests. With none, as in training."""
    test_message_delay: Delay | None = None
    """`message_delay` in tests. With none, as in training."""


class GraphController(BasicController):
    """Also gives the agent network the environment's graph. Messages in transit are part of the state."""

    Settings = GraphControllerSettings
    supports_communication = True

    def __init__(self, settings: GraphControllerSettings, info: EnvInfo, agent: ComponentSpec) -> None:
        super().__init__(settings, info, agent)
        self._settings = settings
        for is_testing in (True, False):
            self.set_testing(is_testing)
            self._check_graph_is_used(info, agent.name)

    def sample_delivery_mask(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray | None:
        drop, _ = self._get_drop_and_delay()
        return rng.random(shape, np.float32) >= drop if drop else None

    def _get_drop_and_delay(self) -> tuple[float, int]:
        settings = self._settings
        drop, delay = (settings.test_message_drop, settings.test_message_delay) if self.is_testing else (None, None)
        return settings.message_drop if drop is None else drop, settings.message_delay if delay is None else delay

    def _run_agent(self, inputs: AgentInputs, state: Tensor | None) -> AgentOutputs:
        observations, agent, (_, delay) = inputs.observations, self.agent, self._get_drop_and_delay()
        adjacency, alive, mask = observations.adjacency, observations.alive, observations.delivery_mask
        if state is None:
            graph_size = 1 + alive.shape[1] * (1 if mask is None else 2)
            state_size = agent.state_size + delay * (graph_size + agent.message_size)
            state = self._create_initial_state(observations, state_size)
        if not delay:
            return agent(inputs, state, Graph(adjacency, alive, mask, observations.agent_types))
        line = DelayLine(observations.packing, state[..., agent.state_size :].unflatten(2, (delay, -1)))
        delayed = line(adjacency), line(alive[..., None])[..., 0], None if mask is None else line(mask)
        outputs = agent(inputs, state[..., : agent.state_size], Graph(*delayed, observations.agent_types, line))
        return outputs._replace(state=torch.cat([outputs.state, line.get_next_history().flatten(2)], dim=2))

    @torch.no_grad()
    def _check_graph_is_used(self, info: EnvInfo, agent_name: str) -> None:
        """Perturb one agent's observations, and reject the network if that reaches another despite drop or delay."""
        drop, delay = self._get_drop_and_delay()
        for key, is_set, first_step, length in (("drop", drop, 0, 3), ("delay", delay, delay, 2 * delay)):
            if not is_set:
                continue
            shape, generator = (length, info.n_agents), torch.Generator().manual_seed(0)
            edges = ~torch.eye(info.n_agents, dtype=torch.bool).repeat(length, 1, 1)
            edges[:, :, 0] &= key == "delay"  # the others stay connected, since a message may leak into their weights
            original = Observations(
                Packing.from_lengths([length]),
                obs=torch.rand(*shape, info.obs_size, generator=generator),
                last_actions=torch.full(shape, NO_ACTION),
                adjacency=edges,
                alive=torch.ones(shape, dtype=torch.bool),
                delivery_mask=edges if drop else None,
                agent_types=torch.zeros(shape, dtype=torch.int64) if info.n_episode_types else None,
            )
            perturbed = replace(original, obs=original.obs.clone())
            perturbed.obs[first_step:, 0] += 1
            expected, actual = (SeededCaller()(0, self, inputs).scores[:, 1:] for inputs in (original, perturbed))
            if not torch.allclose(actual, expected, rtol=1e-5, atol=1e-7):
                raise ConfigError(
                    f"message_{key} cannot apply to agent={agent_name}: its agents exchange information outside the "
                    "graph. Pass every message through graph.send, to_neighbours or attend, and mask it by the edges."
                )
