"""TRANSFER's agent (Agarwal et al., 2019)."""

from pydantic import Field
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import Agent, AgentOutputs
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.orthogonal import init_network_orthogonal
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.ops.attention import attention_update
from graphmarl.settings import Settings, Width


class TransferSettings(Settings):
    hidden_dim: Width = 128
    """Width of the agent."""
    comm_layers: int = Field(3, ge=0, le=32)
    """Rounds of messages, all with the same weights."""


class TransferAgent(Agent):
    """h = ReLU(linear), then in each round h = ReLU(linear [h, attention over the neighbours' h])."""

    Settings = TransferSettings
    communicates = True

    def __init__(self, settings: TransferSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__()
        self.feature_size = width = settings.hidden_dim
        self.rounds, self.message_size = settings.comm_layers, settings.comm_layers * width
        self.encoder, self.update = SparseLinear(input_size, width, relu=True), nn.Linear(2 * width, width)
        policy_layer = Linear(width, info.n_actions)
        self.head = nn.Sequential(Linear(width, width, relu=True), policy_layer)
        init_network_orthogonal(self, policy_layer, info.obs_gains)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        assert graph is not None
        hidden = self.encoder(inputs.features)
        for _ in range(self.rounds):
            hidden = graph.to_neighbours(self._update_hidden, hidden)
        return AgentOutputs(self.head(hidden), hidden, state)

    def _update_hidden(self, hidden: Tensor, adjacency: Tensor) -> Tensor:
        projections = [layer.weight for layer in (self.query, self.key, self.value, self.output)]
        return attention_update(hidden, adjacency, projections, self.update.weight, self.update.bias)
