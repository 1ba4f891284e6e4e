"""The first layer of a network, which reads observations or states."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphmarl.ops.linear import sparse_input_linear


class SparseLinear(nn.Module):
    """`nn.Linear` for inputs that are mostly zeros, followed by a ReLU if `relu`. On the CPU it skips the zeros.

    `table` is [in_features + 1, out_features]: a row for each feature, then the bias.
    """

    def __init__(self, in_features: int, out_features: int, relu: bool = False) -> None:
        super().__init__()
        self.relu = relu
        bound = in_features**-0.5
        self.table = nn.Parameter(torch.empty(in_features + 1, out_features).uniform_(-bound, bound))

    @torch.no_grad()
    def scale_input_weights(self, gains: Sequence[float]) -> None:
        """Multiply the weights of the first `len(gains)` features, each by its gain."""
        self.table[: len(gains)] *= self.table.new_tensor(gains)[:, None]

    def forward(self, x: Tensor) -> Tensor:
        """Map [..., in_features] to [..., out_features]."""
        return sparse_input_linear(x, self.table, self.relu)
