"""A linear layer with an optional ReLU."""

from torch import Tensor, nn

from graphmarl.ops.linear import linear


class Linear(nn.Linear):
    """`nn.Linear`, followed by a ReLU if `relu`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, relu: bool = False) -> None:
        super().__init__(in_features, out_features, bias)
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias, self.relu)
