"""MAPPO's recurrent actor (Yu et al., 2022)."""

from torch import Tensor

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import Agent, AgentOutputs
from graphmarl.modules.agents.rnn import RNNSettings
from graphmarl.modules.layers.normalized_gru import NormalizedGRU, create_orthogonal_linear
from graphmarl.modules.layers.orthogonal import POLICY_GAIN


class MAPPOAgent(Agent):
    """`NormalizedGRU` -> linear."""

    Settings = RNNSettings

    def __init__(self, settings: RNNSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__()
        self.feature_size = self.state_size = width = settings.rnn_hidden_dim
        self.body = NormalizedGRU(input_size, width)
        self.head = create_orthogonal_linear(width, info.n_actions, POLICY_GAIN)

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        features, state = self.body(inputs.features, inputs.packing, state)
        return AgentOutputs(self.head(features), features, state)
