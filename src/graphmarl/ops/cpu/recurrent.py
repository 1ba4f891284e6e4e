"""The GRU on the CPU, with its loop over time in one kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.data.packing import Packing
from graphmarl.data.sparse_tensor import get_sparse_form
from graphmarl.jit import Arrays
from graphmarl.ops.cpu.interop import KernelFunction, allocate_array, as_array, as_rows, supports_kernels
from graphmarl.ops.cpu.kernels import gru as kernel
from graphmarl.ops.cpu.linear import multiply_sparse_rows, supports_sparse_input
from graphmarl.ops.weight_cache import cache_by_weights


def gru(x: Tensor, packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> Tensor:
    if not _supports(x.shape, packing, initial, weights):
        return NotImplemented
    return _Recurrence.run(None, packing, torch.is_grad_enabled(), x, initial, *weights)


def encoded_gru(x: Tensor, table: Tensor, packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Repeated inputs are encoded and projected once."""
    if not (supports_sparse_input(x, table) and _supports((*x.shape[:2], table.shape[1]), packing, initial, weights)):
        return NotImplemented
    rows, row_indices = get_sparse_form(x)
    encoded = multiply_sparse_rows(rows, table, relu=True)
    return _Recurrence.run(row_indices, packing, torch.is_grad_enabled(), encoded, initial, *weights)


def _supports(input_shape: Sequence[int], packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> bool:
    """The kernel checks no bounds, so mismatched shapes are left to the reference, which raises."""
    (step_count, agent_count, feature_count), width = input_shape, weights[1].shape[1]
    return (
        packing.batch_sizes is not None
        and (step_count, feature_count) == (sum(packing.batch_sizes), weights[0].shape[1])
        and initial.shape == (packing.batch_sizes[0], agent_count, width)
        and supports_kernels(initial, feature_count, width)
    )


@cache_by_weights
def _prepare_parameters(input_weight: Tensor, state_weight: Tensor, input_bias: Tensor, state_bias: Tensor) -> Arrays:
    """Return the `parameters` of the forward kernel."""
    input_terms, state_terms = (as_array(bias).reshape(3, -1) for bias in (input_bias, state_bias))
    bias = np.concatenate([input_terms[:2] + state_terms[:2], input_terms[2:], state_terms[2:]]).reshape(1, -1)
    return as_array(input_weight.T), as_array(state_weight.T), bias


class _Recurrence(KernelFunction):
    @staticmethod
    def forward(
        ctx: Any, row_indices: np.ndarray | None, packing: Packing, save_gates: bool, *tensors: Tensor
    ) -> Tensor:
        inputs, initial, (_, agent_count, width) = as_rows(tensors[0]), as_rows(tensors[1]), tensors[1].shape
        row_indices = np.arange(len(inputs)) if row_indices is None else row_indices
        row_counts = np.array([size * agent_count for size in packing.batch_sizes or ()])
        ctx.layout = row_indices, row_counts, np.empty(len(row_counts) + 1, np.int64)
        masks = np.empty(sum(inputs.shape), np.uint64)
        ctx.workspace = allocate_array(len(inputs), 3 * width), allocate_array(len(initial), 3 * width), masks
        out = allocate_array(len(row_indices), width)
        ctx.gates = allocate_array(len(out) if save_gates else 0, 4 * width)
        kernel.forward(ctx.layout, inputs, initial, _prepare_parameters(*tensors[2:]), ctx.workspace, out, ctx.gates)
        states = torch.from_numpy(out.reshape(-1, agent_count, width))
        ctx.save_for_backward(*tensors[:4], states)
        return states

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs, initial, input_weight, state_weight, _ = saved_tensors = ctx.saved_tensors
        arrays, width = (*map(as_rows, saved_tensors), ctx.gates), d_out.shape[2]
        shapes = inputs.shape, initial.shape, input_weight.T.shape, state_weight.T.shape, (1, 4 * width)
        d_inputs, d_initial, *d_weights, d_bias = gradients = [torch.zeros(shape) for shape in shapes]
        has_gradient = np.zeros(len(arrays[0]), bool)
        kernel.backward(ctx.layout, arrays, as_rows(d_out), ctx.workspace, has_gradient, tuple(map(as_rows, gradients)))
        d_gates, *d_candidate_terms = d_bias[0].split([2 * width, width, width])
        d_biases = (torch.cat([d_gates, d_term]) for d_term in d_candidate_terms)
        return None, None, None, d_inputs, d_initial, *(d_weight.T.contiguous() for d_weight in d_weights), *d_biases
