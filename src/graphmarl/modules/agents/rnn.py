"""PyMARL's recurrent agent."""

from typing import ClassVar

from torch import Tensor

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import Agent, AgentOutputs
from graphmarl.modules.layers.gru import PackedGRU
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.ops.recurrent import encoded_gru
from graphmarl.settings import Settings, Width


class RNNSettings(Settings):
    rnn_hidden_dim: Width = 64
    """Width of the encoder and the GRU. Multiples of 64 are fastest."""


class RNNAgent(Agent):
    """linear, ReLU -> GRU -> `communicate` -> linear.

    A subclass whose `communicate` returns another width than `rnn_hidden_dim` passes that as `feature_size`.
    """

    Settings: type[RNNSettings] = RNNSettings
    renamed_members: ClassVar = {"encode": "compute_hidden"}

    def __init__(self, settings: RNNSettings, info: EnvInfo, input_size: int, feature_size: int | None = None) -> None:
        super().__init__()
        self.state_size = width = settings.rnn_hidden_dim
        self.feature_size = feature_size or width
        self.encoder = SparseLinear(input_size, width, relu=True)
        self.rnn = PackedGRU(width, width)
        self.head = Linear(self.feature_size, info.n_actions)

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        hidden = self.compute_hidden(inputs, state, graph)
        features = self.communicate(hidden, graph)
        return AgentOutputs(self.head(features), features, inputs.packing.select_last(hidden))

    def compute_hidden(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> Tensor:
        """Return the GRU's [step, agent, rnn_hidden_dim] states. The arguments are those of `forward`."""
        return encoded_gru(inputs.features, self.encoder.table, inputs.packing, state, self.rnn.weights)

    def communicate(self, hidden: Tensor, graph: Graph | None) -> Tensor:
        """Map the GRU's [step, agent, rnn_hidden_dim] states to the head's [step, agent, feature_size] input."""
        return hidden
