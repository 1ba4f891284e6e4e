"""One step of a GRU."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphmarl.ops.dispatch import define_operation


@define_operation("cpu")
def gru_cell(x: Tensor, state: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Map [step, agent, feature] `x` and the [step, agent, hidden] `state` to the next state.

    `weights` are `nn.GRUCell`'s weight_ih, weight_hh, bias_ih and bias_hh.
    """
    return torch.gru_cell(x.flatten(0, 1), state.flatten(0, 1), *weights).view(state.shape)
