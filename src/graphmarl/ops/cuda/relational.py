"""Relational graph convolution by agent type on a GPU."""

from typing import Any

import torch
from torch import Tensor

from graphmarl.ops.cuda.interop import (
    MAX_AGENTS,
    MAX_TILE_SIZE,
    allocate_partial_sums,
    count_splits,
    count_team_blocks,
    get_block_size,
    get_dot_precision,
    get_strided_steps,
    get_team_block_rows,
    reduce_partial_sums,
    supports_kernels,
)
from graphmarl.ops.cuda.kernels import relational as kernel


def type_convolution(
    x: Tensor, alive: Tensor, agent_types: Tensor, weight: Tensor, root: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    expected_shapes = (*alive.shape, len(root)), (len(weight), len(weight), *root.shape), root.shape[1:]
    if (x.shape, weight.shape, bias.shape) != expected_shapes or x.shape[1] > MAX_AGENTS:
        return NotImplemented
    block_rows, block_width = get_team_block_rows(x.shape[1]), get_block_size(max(root.shape))
    if block_rows * block_width > MAX_TILE_SIZE or not supports_kernels(x, *root.shape):
        return NotImplemented
    teams = *get_strided_steps(alive), *get_strided_steps(agent_types.expand_as(alive)), *alive.shape, len(weight)
    sizes = *teams, *root.shape, block_rows, block_width
    return _Convolution.apply(sizes, relu, *(tensor.contiguous() for tensor in (x, weight, root, bias)))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sizes: tuple[Any, ...], relu: bool, *tensors: Tensor) -> Tensor:
        (x, *_, bias), (block_rows, block_width) = tensors, sizes[-2:]
        ctx.grid, ctx.sizes = (count_team_blocks(x, block_rows),), sizes
        ctx.options = {"num_warps": 4 if block_width <= 64 else 8, "num_stages": 2 if block_width <= 64 else 1}
        out = x.new_empty(*x.shape[:2], len(bias))
        kernel.forward[ctx.grid](*tensors, out, relu, *ctx.sizes, get_dot_precision(), **ctx.options)
        ctx.save_for_backward(out if relu else None, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        relu_out, x, *parameters = ctx.saved_tensors
        weight, root, _ = parameters
        d_out, d_x, precision = d_out.contiguous(), torch.empty_like(x), get_dot_precision()
        kernel.backward[ctx.grid](weight, root, relu_out, d_out, d_x, *ctx.sizes, precision, **ctx.options)
        partial_sums = allocate_partial_sums(count_splits(len(x) * x.shape[1], rows_per_split=512), parameters)
        kernel.compute_parameter_gradients[len(weight) ** 2 + 1, len(partial_sums)](
            x, relu_out, d_out, partial_sums, *ctx.sizes, precision, **ctx.options
        )
        return None, None, d_x, *reduce_partial_sums(partial_sums, parameters)
