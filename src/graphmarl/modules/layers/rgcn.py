"""Relational graph convolution (Schlichtkrull et al., 2018) between all living agents."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.ops.relational import get_type_relations, relational_convolution, type_convolution


class _RelationalWeights(nn.Module):
    def __init__(self, in_features: int, out_features: int, relation_shape: tuple[int, ...], relu: bool) -> None:
        super().__init__()
        self.relu = relu
        self.root = nn.Parameter(torch.empty(in_features, out_features))
        self.weight = nn.Parameter(torch.empty(*relation_shape, in_features, out_features))
        self.bias = nn.Parameter(torch.zeros(out_features))
        for matrix in (self.root, *self.weight.data.flatten(0, -3)):
            nn.init.xavier_uniform_(matrix)

    def _convolve(self, x: Tensor, graph: Graph, relations: Tensor) -> Tensor:
        weight = self.weight.flatten(0, -3)
        return relational_convolution(x, graph.send(x), relations, weight, self.root, self.bias, self.relu)


class RelationalConv(_RelationalWeights):
    """out_i = x_i W_0 + b + the sum over relations r of (the mean message of i's living senders under r) W_r.

    `relations` is [receiver][sender], with -1 for no edge. Its diagonal is ignored. A ReLU follows if `relu`.
    """

    relations: Tensor

    def __init__(
        self, in_features: int, out_features: int, relations: Sequence[Sequence[int]], relu: bool = False
    ) -> None:
        table = torch.tensor(relations).fill_diagonal_(-1)
        super().__init__(in_features, out_features, (max(int(table.max()), 0) + 1,), relu)
        self.register_buffer("relations", table, persistent=False)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        """`x` and the result are [step, agent, feature]."""
        return self._convolve(x, graph, torch.where(graph.broadcast_adjacency, self.relations, -1))


class TypeRelationalConv(_RelationalWeights):
    """`RelationalConv` in which the relation is the pair of the sender's and the receiver's type."""

    def __init__(self, in_features: int, out_features: int, n_types: int, relu: bool = False) -> None:
        super().__init__(in_features, out_features, (n_types, n_types), relu)

    def forward(self, x: Tensor, graph: Graph, agent_types: Tensor) -> Tensor:
        """`x` and the result are [step, agent, feature]. `agent_types` is [agent] or [step, agent] int64."""
        if graph.delay is None and graph.delivery_mask is None:
            return type_convolution(x, graph.alive, agent_types, self.weight, self.root, self.bias, self.relu)
        return self._convolve(x, graph, get_type_relations(agent_types, len(self.weight), graph.broadcast_adjacency))
