"""A GRU over packed sequences of teams."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphmarl.data.packing import Packing
from graphmarl.ops.dispatch import define_operation
from graphmarl.ops.linear import sparse_input_linear


@define_operation("cpu", "cuda", "cuda_eager")
def gru(x: Tensor, packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Run `nn.GRU`'s recurrence for every agent of every sequence.

    Args:
        x: [step, agent, feature].
        packing: The layout of the `step` axis.
        initial: [sequence, agent, hidden], the state before each sequence's first step.
        weights: `nn.GRU`'s weight_ih, weight_hh, bias_ih and bias_hh.

    Returns:
        [step, agent, hidden], the state after each step. Filler rows have arbitrary finite values.
    """
    hidden, states = initial.flatten(0, 1), []
    for inputs in packing.split_by_time(x):
        rows = inputs.flatten(0, 1)
        hidden = torch.gru_cell(rows, hidden[: len(rows)], *weights)
        states.append(hidden.unflatten(0, inputs.shape[:2]))
    return packing.join_times(states)


@define_operation("cpu")
def encoded_gru(x: Tensor, table: Tensor, packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """`gru` over the ReLU of a `sparse_input_linear` layer with `table`."""
    return gru(sparse_input_linear(x, table, relu=True), packing, initial, weights)
