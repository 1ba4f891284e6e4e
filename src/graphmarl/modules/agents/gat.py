"""COMA-GAT's actor (Su et al., 2020), which communicates before its GRU."""

from typing import Self

from pydantic import model_validator
from torch import Tensor

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings
from graphmarl.modules.layers.gat import GraphAttention
from graphmarl.settings import Count


class GATSettings(RNNSettings):
    attention_heads: Count = 4
    """Heads of the attention layer. They share `rnn_hidden_dim` equally."""

    @model_validator(mode="after")
    def _validate_attention_heads(self) -> Self:
        width, heads = self.rnn_hidden_dim, self.attention_heads
        if width % heads:
            closest = min(
                (count for count in range(1, width + 1) if width % count == 0), key=lambda count: abs(count - heads)
            )
            raise ValueError(
                f"attention_heads={heads} does not divide rnn_hidden_dim={width}. The nearest that does is {closest}."
            )
        return self

    def build_attention_layer(self) -> GraphAttention:
        width, heads = self.rnn_hidden_dim, self.attention_heads
        return GraphAttention(width, heads, width // heads, relu=True)


class GATAgent(RNNAgent):
    """The GRU reads x + ReLU(attention(x)), where x is the encoder's output."""

    Settings = GATSettings
    communicates = True

    def __init__(self, settings: GATSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__(settings, info, input_size)
        self.message_size, self.attention = settings.rnn_hidden_dim, settings.build_attention_layer()

    def compute_hidden(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> Tensor:
        assert graph is not None
        encoded = self.encoder(inputs.features)
        return self.rnn(encoded + graph.to_neighbours(self.attention, encoded), inputs.packing, state)
