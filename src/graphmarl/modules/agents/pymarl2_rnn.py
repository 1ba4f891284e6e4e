"""PyMARL2's `n_rnn` agent."""

from pydantic import Field
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings


class PyMARL2RNNSettings(RNNSettings):
    use_layer_norm: bool = False
    """Whether a LayerNorm follows the GRU."""
    use_orthogonal: bool = False
    """Whether the first and last layers start with orthogonal weights and zero biases."""
    gain: float = Field(0.01, gt=0, le=1000)
    """The gain of the last layer's orthogonal weights."""


class PyMARL2RNNAgent(RNNAgent):
    """`RNNAgent` with optional layer normalization and orthogonal initialization."""

    Settings = PyMARL2RNNSettings

    def __init__(self, settings: PyMARL2RNNSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__(settings, info, input_size)
        self.layer_norm = nn.LayerNorm(settings.rnn_hidden_dim) if settings.use_layer_norm else nn.Identity()
        if settings.use_orthogonal:
            table = self.encoder.table.data
            for weight, bias, gain in ((table[:-1], table[-1], 1), (self.head.weight, self.head.bias, settings.gain)):
                nn.init.orthogonal_(weight, gain)
                nn.init.zeros_(bias)

    def communicate(self, hidden: Tensor, graph: Graph | None) -> Tensor:
        return self.layer_norm(hidden)
