"""An agent without recurrence or messages."""

from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import Agent, AgentOutputs
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.settings import Settings, Width


class MLPSettings(Settings):
    hidden_dim: Width = 64
    """Width of the agent. Multiples of 64 are fastest."""


class MLPAgent(Agent):
    """linear, ReLU -> linear, ReLU -> linear."""

    Settings: type[MLPSettings] = MLPSettings

    def __init__(self, settings: MLPSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__()
        self.feature_size = width = settings.hidden_dim
        first_layer = SparseLinear(input_size, width)
        first_layer.scale_input_weights(info.obs_gains)
        self.encoder = nn.Sequential(first_layer, nn.ReLU(), Linear(width, width, relu=True))
        self.head = Linear(width, info.n_actions)

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        features = self.communicate(self.encoder(inputs.features), graph)
        return AgentOutputs(self.head(features), features, state)

    def communicate(self, encoded: Tensor, graph: Graph | None) -> Tensor:
        """Map the encoder's [step, agent, hidden_dim] output to the head's input, of the same shape."""
        return encoded
