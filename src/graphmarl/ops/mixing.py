"""QMIX's mixing network (Rashid et al., 2018)."""

from collections.abc import Sequence

from torch import Tensor, nn

from graphmarl.ops.dispatch import define_operation
from graphmarl.ops.linear import linear


def mix_monotonically(values: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
    """Q_tot = ELU(values |w1| + b1) . |w2| + b2, as [step, 1].

    `values` is [step, agent], `w1` [step, agent * width], `b1` and `w2` [step, width], and `b2` [step, 1].
    """
    hidden = nn.functional.elu((values[:, :, None] * w1.abs().unflatten(1, (values.shape[1], -1))).sum(dim=1) + b1)
    return (hidden * w2.abs()).sum(dim=1, keepdim=True) + b2


@define_operation("cpu", "cuda")
def hypernetwork_mixing(
    values: Tensor, embedding: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> Tensor:
    """`mix_monotonically`, with w1, w2 and b2 from the second layers of two-layer hypernetworks.

    Args:
        values: [step, agent].
        embedding: [step, 2 * hidden + 2 * width], the first layers of w1, w2, b1 and b2, before any ReLU.
        weights: The second layers of w1, w2 and b2: [agent * width, hidden], [width, hidden] and [1, width].
        biases: The biases of those layers.
    """
    width, hidden_size = weights[1].shape
    w1_input, w2_input, b1, b2_input = embedding.split([hidden_size, hidden_size, width, width], dim=1)
    layers = zip((w1_input, w2_input, b2_input), weights, biases, strict=True)
    w1, w2, b2 = (linear(hidden.relu(), weight, bias) for hidden, weight, bias in layers)
    return mix_monotonically(values, w1, b1, w2, b2)
