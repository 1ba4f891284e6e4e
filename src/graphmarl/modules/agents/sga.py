"""SGA-RL's agent (Wang et al., IEEE CASE 2020)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.mlp import MLPAgent, MLPSettings
from graphmarl.modules.layers.gat import GraphAttention
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.orthogonal import init_network_orthogonal, init_orthogonal_
from graphmarl.modules.layers.soft_gate import SoftGate


class SGASettings(MLPSettings):
    comm_layers: int = Field(3, ge=0, le=32)
    """Layers of communication: how many hops a message can travel in a step."""
    attention_heads: int = Field(3, ge=1, le=32)
    """Heads in a layer, each `hidden_dim` wide."""
    soft_gate: bool = True
    """Whether the soft gate weighs the heads. Without it they are averaged."""


class CommunicationLayer(nn.Module):
    """The paper's communication enhanced network: multi-head graph attention, then the gate over its heads."""

    def __init__(self, settings: SGASettings) -> None:
        super().__init__()
        self.attention = GraphAttention(settings.hidden_dim, settings.attention_heads, settings.hidden_dim)
        self.gate = SoftGate(settings.hidden_dim) if settings.soft_gate else None
        init_orthogonal_(self.attention.weight)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        heads = self.attention(x, adjacency).unflatten(2, (-1, x.shape[2]))
        return heads.relu().mean(dim=2) if self.gate is None else self.gate(x, heads)


class SGAAgent(MLPAgent):
    """The head reads one more layer over the encoder's output and every communication layer's."""

    Settings = SGASettings
    communicates = True

    def __init__(self, settings: SGASettings, info: EnvInfo, input_size: int) -> None:
        super().__init__(settings, info, input_size)
        width = settings.hidden_dim
        self.message_size = settings.comm_layers * width
        self.layers = nn.ModuleList(CommunicationLayer(settings) for _ in range(settings.comm_layers))
        self.fusion = Linear(self.message_size + width, width, relu=True)
        init_network_orthogonal(self, self.head, info.obs_gains)

    def communicate(self, encoded: Tensor, graph: Graph | None) -> Tensor:
        assert graph is not None
        states = [encoded]
        for layer in self.layers:
            states.append(graph.to_neighbours(layer, states[-1]))
        return self.fusion(torch.cat(states, dim=2))
