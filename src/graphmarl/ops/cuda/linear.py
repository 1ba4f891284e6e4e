"""Linear layers on a GPU, with the bias, the ReLU and their gradients fused into the matrix multiplications."""

from typing import Any

import torch
import triton
from torch import Tensor

from graphmarl.ops.cuda.interop import (
    count_splits,
    get_block_size,
    get_dot_precision,
    get_strided_steps,
    supports_kernels,
)
from graphmarl.ops.cuda.kernels import agent_inputs
from graphmarl.ops.cuda.kernels import linear as kernel

BLOCK_SIZE = 64
MAX_MEMORY_BOUND_WIDTH = 256  # A layer with more inputs and more outputs is compute-bound, and is left to cuBLAS.


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    if not _supports(x, *weight.shape) or (bias is not None and bias.shape != (len(weight),)):
        return NotImplemented
    return _Linear.apply(_as_rows(x), weight, bias, relu).view(*x.shape[:-1], -1)


def sparse_input_linear(x: Tensor, table: Tensor, relu: bool = False) -> Tensor:
    """The multiplication is dense. The gradient of `table` is computed whole, rather than assembled from slices."""
    if not _supports(x, table.shape[1], len(table) - 1):
        return NotImplemented
    return _TableLinear.apply(_as_rows(x), table.contiguous(), relu).view(*x.shape[:-1], -1)


def build_agent_inputs(
    obs: Tensor, last_actions: Tensor, n_actions: int, with_last_action: bool, with_id: bool
) -> Tensor:
    if not (with_last_action or with_id):
        return obs
    if not supports_kernels(obs) or obs.requires_grad or obs.shape[:2] != last_actions.shape:
        return NotImplemented
    step_count, agent_count, obs_size = obs.shape
    row_count, id_column = step_count * agent_count, obs_size + with_last_action * n_actions
    width = id_column + with_id * agent_count
    out, block_rows = obs.new_empty(step_count, agent_count, width), 16
    inputs = *get_strided_steps(obs), *get_strided_steps(last_actions)
    agent_inputs.assemble[triton.cdiv(row_count, block_rows), triton.cdiv(width, BLOCK_SIZE)](
        *inputs, out, row_count, agent_count, obs_size, id_column, width, block_rows, BLOCK_SIZE
    )
    return out


def backpropagate_linear(
    x: Tensor, weight: Tensor, relu_out: Tensor | None, d_out: Tensor, needs_d_x: bool, is_table: bool = False
) -> tuple[Tensor | None, Tensor]:
    """Return the gradient of [row, feature] `x` if `needs_d_x`, and the flattened gradients of `weight` and a bias.

    Args:
        x: The layer's input.
        weight: [out, feature].
        relu_out: The layer's output if it has a ReLU, otherwise None.
        d_out: [row, out].
        needs_d_x: Whether to compute the first result.
        is_table: Whether the weight's gradient is laid out as [feature, out] rather than as [out, feature].
    """
    (row_count, feature_count), width, d_out = x.shape, len(weight), d_out.contiguous()
    partial_sums = x.new_empty(count_splits(row_count), (feature_count + 1) * width)
    block_width, strides = _get_block_width(width), (1, width) if is_table else (feature_count, 1)
    grid = triton.cdiv(width, block_width) * triton.cdiv(feature_count, BLOCK_SIZE), len(partial_sums)
    sizes = row_count, feature_count, width, x.stride(0), *strides
    kernel.compute_parameter_gradients[grid](
        x, d_out, relu_out, partial_sums, *sizes, block_width, BLOCK_SIZE, get_dot_precision()
    )
    return _multiply(d_out, weight.T, relu_out=relu_out) if needs_d_x else None, partial_sums.sum(dim=0)


def _supports(x: Tensor, width: int, feature_count: int) -> bool:
    return (
        supports_kernels(x) and x.shape[-1] == feature_count and 0 < min(width, feature_count) <= MAX_MEMORY_BOUND_WIDTH
    )


def _as_rows(x: Tensor) -> Tensor:
    return get_strided_steps(x.reshape(-1, x.shape[-1]))[0]


def _get_block_width(width: int) -> int:
    return min(get_block_size(width), BLOCK_SIZE)


def _multiply(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False, relu_out: Tensor | None = None
) -> Tensor:
    (row_count, feature_count), width = x.shape, len(weight)
    out, block_width = x.new_empty(row_count, width), _get_block_width(width)
    sizes = row_count, feature_count, width, x.stride(0), *weight.stride()
    kernel.multiply[(triton.cdiv(row_count, BLOCK_SIZE) * triton.cdiv(width, block_width),)](
        x, relu_out, weight, bias, out, *sizes, relu, BLOCK_SIZE, block_width, get_dot_precision()
    )
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        out = _multiply(x, weight, None if bias is None else bias.contiguous(), relu)
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, relu_out = ctx.saved_tensors
        d_x, d_parameters = backpropagate_linear(x, weight, relu_out, d_out, ctx.needs_input_grad[0])
        d_weight, d_bias = d_parameters.split([weight.numel(), len(weight)])
        return d_x, d_weight.view_as(weight), d_bias if ctx.needs_input_grad[2] else None, None


class _TableLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, relu: bool) -> Tensor:
        out = _multiply(x, table[:-1].T, table[-1], relu)
        ctx.save_for_backward(x, table, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, table, relu_out = ctx.saved_tensors
        d_x, d_table = backpropagate_linear(x, table[:-1].T, relu_out, d_out, ctx.needs_input_grad[0], is_table=True)
        return d_x, d_table.view_as(table), None
