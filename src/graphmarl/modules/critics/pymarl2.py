"""The critic of PyMARL2's IPPO."""

from dataclasses import replace

from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.data.batch import Batch
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.pymarl2_rnn import PyMARL2RNNAgent, PyMARL2RNNSettings
from graphmarl.ops.linear import build_agent_inputs


class AgentCriticSettings(PyMARL2RNNSettings):
    obs_last_action: bool = True
    obs_agent_id: bool = True


class AgentCritic(Component, nn.Module):
    """A second agent network with the same keys and inputs, and one output. Built as `Critic(settings, info)`."""

    Settings = AgentCriticSettings
    outer_layer_names = ("network.head",)

    def __init__(self, settings: AgentCriticSettings, info: EnvInfo) -> None:
        super().__init__()
        self._one_hot_options = (info.n_actions, settings.obs_last_action, settings.obs_agent_id)
        input_size = info.obs_size + settings.obs_last_action * info.n_actions + settings.obs_agent_id * info.n_agents
        self.network = PyMARL2RNNAgent(settings, replace(info, n_actions=1), input_size)

    def forward(self, batch: Batch) -> Tensor:
        """Return [step, agent] values."""
        observations = batch.observations
        features = build_agent_inputs(observations.obs, observations.last_actions, *self._one_hot_options)
        state = batch.state.new_zeros(len(batch.packing.lengths), observations.alive.shape[1], self.network.state_size)
        return self.network(AgentInputs(features, observations), state, None).scores.squeeze(2)
