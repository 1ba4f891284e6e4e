"""QMIX's mixing network on a GPU, with the hypernetworks' second layers in the same kernel."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor

from graphmarl.ops.cuda.interop import (
    MAX_TILE_SIZE,
    allocate_partial_sums,
    get_block_size,
    get_dot_precision,
    reduce_partial_sums,
    supports_kernels,
)
from graphmarl.ops.cuda.kernels import mixing as kernel

BLOCK_ROWS = 32


def hypernetwork_mixing(
    values: Tensor, embedding: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> Tensor:
    width, hidden_size = weights[1].shape
    expected_shapes = (len(embedding), len(weights[0]) // width), (len(values), 2 * (hidden_size + width))
    if (values.shape, embedding.shape) != expected_shapes:
        return NotImplemented
    tile_size = get_block_size(width) * get_block_size(hidden_size)
    if tile_size > MAX_TILE_SIZE or not supports_kernels(values, width, hidden_size):
        return NotImplemented
    return _Mixing.apply(*(tensor.contiguous() for tensor in (values, embedding, *weights, *biases)))


class _Mixing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        values, (width, hidden_size) = tensors[0], tensors[3].shape
        ctx.grid = (triton.cdiv(len(values), BLOCK_ROWS),)
        ctx.sizes = *values.shape, width, hidden_size, BLOCK_ROWS, get_block_size(width), get_block_size(hidden_size)
        mixed, out = values.new_empty(len(values), width), values.new_empty(len(values), 1)
        kernel.forward[ctx.grid](*tensors, mixed, out, *ctx.sizes, get_dot_precision(), num_stages=2)
        ctx.save_for_backward(mixed, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        mixed, values, embedding, *parameters = ctx.saved_tensors
        d_inputs = torch.empty_like(values), torch.empty_like(embedding)
        partial_sums = allocate_partial_sums(ctx.grid[0], parameters)
        tensors = values, embedding, *parameters[:-1], mixed, d_out.contiguous(), *d_inputs, partial_sums
        kernel.backward[ctx.grid](*tensors, *ctx.sizes, get_dot_precision(), num_stages=2)
        return *d_inputs, *reduce_partial_sums(partial_sums, parameters)
