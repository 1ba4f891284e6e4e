"""Graph attention (Velickovic et al., 2018) on dense adjacency."""

import torch
from torch import Tensor, nn

from graphmarl.ops.attention import graph_attention


class GraphAttention(nn.Module):
    """Multi-head attention over each agent's neighbours and itself, with concatenated heads and a ReLU if `relu`."""

    def __init__(self, in_features: int, heads: int, head_features: int, relu: bool = False) -> None:
        super().__init__()
        self.relu = relu
        self.weight = nn.Parameter(torch.empty(heads * head_features, in_features))
        self.attention_vectors = nn.Parameter(torch.empty(2, heads, head_features))  # the sender's, the receiver's
        self.bias = nn.Parameter(torch.zeros(heads * head_features))
        for matrix in (self.weight, *self.attention_vectors.data):
            nn.init.xavier_uniform_(matrix)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """`x` is [step, agent, feature] and `adjacency` [step, receiver, sender]."""
        return graph_attention(x, adjacency, self.weight, self.attention_vectors, self.bias, self.relu)
