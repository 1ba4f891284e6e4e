"""TarMAC's agent (Das et al., 2019)."""

import torch
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import AgentOutputs, StepAgent
from graphmarl.modules.agents.rnn import RNNSettings
from graphmarl.modules.layers.gru import GRUCell
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.settings import Width


class TarMACSettings(RNNSettings):
    signature_dim: Width = 16
    """Width of the queries and the signatures."""
    message_dim: Width = 32
    """Width of the values."""


class TarMACAgent(StepAgent):
    """The GRU also reads attention over the living agents, with queries, keys and values from the previous states."""

    Settings = TarMACSettings
    communicates = True

    def __init__(self, settings: TarMACSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__()
        self.feature_size = self.state_size = width = settings.rnn_hidden_dim
        self.sizes = [settings.signature_dim, settings.signature_dim, settings.message_dim]
        self.message_size = settings.signature_dim + settings.message_dim
        self.encoder = SparseLinear(input_size, width, relu=True)
        self.projection = nn.Linear(width, sum(self.sizes))
        self.rnn = GRUCell(width + settings.message_dim, width)
        self.head = Linear(width, info.n_actions)

    def encode(self, inputs: AgentInputs) -> Tensor:
        return self.encoder(inputs.features)

    def step(self, inputs: Tensor, state: Tensor, graph: Graph | None) -> AgentOutputs:
        assert graph is not None
        messages, attention = graph.attend(*self.projection(state).split(self.sizes, dim=2))
        hidden = self.rnn(torch.cat([inputs, messages], dim=2), state)
        return AgentOutputs(hidden, hidden, hidden, attention=attention)

    def decode(self, scores: Tensor) -> Tensor:
        return self.head(scores)
