"""DGN's agent (Jiang et al., 2020)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings
from graphmarl.modules.layers.linear import Linear
from graphmarl.ops.attention import dot_attention


class DGNSettings(RNNSettings):
    comm_layers: int = Field(2, ge=0, le=32)
    """Layers of communication."""


class RelationKernel(nn.Module):
    """One head of attention, with a ReLU on its queries, keys and values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(Linear(width, width, relu=True) for _ in range(3))

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        queries, keys, values = (layer(x) for layer in self.projections)
        return dot_attention(queries, keys, values, adjacency)


class DGNAgent(RNNAgent):
    """The recurrent agent, whose head reads its own hidden state and every attention layer's output."""

    Settings = DGNSettings
    communicates = True

    def __init__(self, settings: DGNSettings, info: EnvInfo, input_size: int) -> None:
        width, depth = settings.rnn_hidden_dim, settings.comm_layers
        super().__init__(settings, info, input_size, feature_size=(depth + 1) * width)
        self.message_size = depth * width
        self.layers = nn.ModuleList(RelationKernel(width) for _ in range(depth))

    def communicate(self, hidden: Tensor, graph: Graph | None) -> Tensor:
        assert graph is not None
        states = [hidden]
        for layer in self.layers:
            states.append(graph.to_neighbours(layer, states[-1]))
        return torch.cat(states, dim=2)
