"""SGA-RL's soft attention gate over the heads of an attention layer."""

from torch import Tensor, nn

from graphmarl.modules.layers.orthogonal import init_orthogonal_
from graphmarl.ops.attention import soft_gate


class SoftGate(nn.Module):
    """ReLU(sum over heads m of a_m V(h_m)), with h_m = ReLU(head m) and a = softmax(Q(x) . K(h_m) / sqrt(width))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        for layer, gain in ((self.query, 1), (self.key, 1), (self.value, 2**0.5)):
            init_orthogonal_(layer.weight, gain)

    def forward(self, x: Tensor, heads: Tensor) -> Tensor:
        """`x` is [step, agent, feature] and `heads` [step, agent, head, feature]."""
        return soft_gate(x, heads, self.query.weight, self.key.weight, self.value.weight)
