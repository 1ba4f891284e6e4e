"""The controller for agents that do not communicate."""

from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from graphmarl.components import Component, ComponentSpec
from graphmarl.data.batch import Observations
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError
from graphmarl.modules.agents.base import Agent, AgentOutputs
from graphmarl.ops.attention import recorded_attention
from graphmarl.ops.linear import build_agent_inputs
from graphmarl.registry import AGENTS
from graphmarl.settings import Settings


class ControllerSettings(Settings):
    agent: str = "rnn"
    """The agent network."""
    obs_last_action: bool = True
    """Whether an agent's input includes its last action."""
    obs_agent_id: bool = True
    """Whether an agent's input includes its index."""


class BasicController(Component, nn.Module):
    """Runs one shared network for the whole team. The recurrent state is passed in and returned."""

    Settings = ControllerSettings
    supports_communication: ClassVar[bool] = False
    renamed_members: ClassVar = {"draw_deliveries": "sample_delivery_mask"}

    def __init__(self, settings: ControllerSettings, info: EnvInfo, agent: ComponentSpec) -> None:
        super().__init__()
        self.is_testing = False
        self._one_hot_options = (info.n_actions, settings.obs_last_action, settings.obs_agent_id)
        input_size = info.obs_size + settings.obs_last_action * info.n_actions + settings.obs_agent_id * info.n_agents
        self.input_size, self.n_actions = input_size, info.n_actions
        self.agent: Agent = agent.build(info, input_size)

    @classmethod
    def check(cls, settings: Any) -> None:
        if AGENTS[settings.agent].communicates and not cls.supports_communication:
            raise ConfigError(
                f"agent={settings.agent} communicates, but this controller carries no messages. Use mac=graph_mac."
            )

    def set_testing(self, is_testing: bool) -> None:
        """Switch between training and tests, which use `eval()` mode and the `test_` settings."""
        self.is_testing = is_testing
        self.train(not is_testing)

    def forward(self, observations: Observations, state: Tensor | None = None) -> AgentOutputs:
        """Run the agent on `observations`, from the `state` of an earlier result or from the start of the episodes."""
        features = build_agent_inputs(observations.obs, observations.last_actions, *self._one_hot_options)
        outputs = self._run_agent(AgentInputs(features, observations), state)
        if outputs.scores.shape != (expected_shape := (*observations.alive.shape, self.n_actions)):
            raise ConfigError(
                f"{type(self.agent).__name__} returns scores of shape {tuple(outputs.scores.shape)}, but they must be "
                f"[step, agent, action]: {expected_shape}."
            )
        outputs.validate_rows(expected_shape[0])
        if outputs.attention is not None and (recorded := recorded_attention.get()) is not None:
            recorded[:] = [outputs.attention[..., None]]
        return outputs

    def sample_delivery_mask(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray | None:
        """Sample which [env, receiver, sender] messages of a step arrive. None means all."""
        return None

    def _run_agent(self, inputs: AgentInputs, state: Tensor | None) -> AgentOutputs:
        if state is None:
            state = self._create_initial_state(inputs.observations, self.agent.state_size)
        return self.agent(inputs, state, None)

    def _create_initial_state(self, observations: Observations, size: int) -> Tensor:
        return next(self.parameters()).new_zeros(len(observations.packing.lengths), observations.alive.shape[1], size)
