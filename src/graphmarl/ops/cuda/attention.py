"""Attention on a GPU. The kernels do not expose their weights, so recording them selects the reference."""

from typing import Any

import torch
import triton
from torch import Tensor

from graphmarl.ops import folded
from graphmarl.ops.attention import check_adjacency, recorded_attention
from graphmarl.ops.cuda.interop import (
    MAX_AGENTS,
    allocate_partial_sums,
    count_team_blocks,
    get_block_size,
    get_dot_precision,
    get_strided_steps,
    get_team_block_rows,
    reduce_partial_sums,
    supports_kernels,
)
from graphmarl.ops.cuda.kernels import attention as kernel
from graphmarl.ops.cuda.kernels import soft_gate as soft_gate_kernel
from graphmarl.ops.cuda.linear import backpropagate_linear

SOFT_GATE_TILE_SIZE = 2048

attention_update = folded.attention_update


def graph_attention(
    x: Tensor, adjacency: Tensor, weight: Tensor, attention_vectors: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    _, head_count, width = attention_vectors.shape
    has_expected_shapes = weight.shape == (len(bias), x.shape[2]) and len(bias) == head_count * width
    if not (_supports(x, adjacency, x.shape[2], width) and has_expected_shapes):
        return NotImplemented
    tensors = (tensor.contiguous() for tensor in (x, weight, attention_vectors, bias))
    return _AdditiveAttention.apply(adjacency, relu, *tensors)


def dot_attention(queries: Tensor, keys: Tensor, values: Tensor, adjacency: Tensor) -> Tensor:
    if not (queries.shape == keys.shape and keys.shape[:2] == values.shape[:2] and _supports(queries, adjacency)):
        return NotImplemented
    return _DotAttention.apply(adjacency, *(tensor.contiguous() for tensor in (queries, keys, values)))


def soft_gate(x: Tensor, heads: Tensor, query_weight: Tensor, key_weight: Tensor, value_weight: Tensor) -> Tensor:
    if (*heads.shape[:2], heads.shape[3]) != x.shape or not supports_kernels(x, *heads.shape[2:]):
        return NotImplemented
    return folded.apply_soft_gate(_SoftGate.apply, x, heads.contiguous(), query_weight, key_weight, value_weight)


def _supports(x: Tensor, adjacency: Tensor, *widths: int) -> bool:
    check_adjacency(x, adjacency)
    return supports_kernels(x, *widths) and x.shape[1] <= MAX_AGENTS and recorded_attention.get() is None


def _describe_graph(adjacency: Tensor) -> tuple[int, int, tuple[Any, ...]]:
    """Return the number of tiles, the warps for each, and the kernels' arguments from `adjacency` to `block_rows`."""
    block_rows = get_team_block_rows(adjacency.shape[1])
    arguments = *get_strided_steps(adjacency), *adjacency.shape[:2], block_rows
    return count_team_blocks(adjacency, block_rows), block_rows // 16, arguments


class _AdditiveAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adjacency: Tensor, relu: bool, *tensors: Tensor) -> Tensor:
        x, _, attention_vectors, bias = tensors
        (_, head_count, width), feature_count = attention_vectors.shape, x.shape[2]
        ctx.block_count, warp_count, graph = _describe_graph(adjacency)
        ctx.warp_count = max(warp_count, get_block_size(width) // 16)
        ctx.sizes = *graph, head_count, feature_count, get_block_size(feature_count), width, get_block_size(width)
        ctx.grid, out = (ctx.block_count * head_count,), x.new_empty(*x.shape[:2], len(bias))
        kernel.additive_forward[ctx.grid](
            *tensors, out, relu, *ctx.sizes, get_dot_precision(), num_warps=ctx.warp_count
        )
        ctx.save_for_backward(*tensors, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, attention_vectors, bias, relu_out = ctx.saved_tensors
        rows, vectors = x.flatten(0, 1), (attention_vectors, bias)
        d_values, partial_sums = x.new_empty(len(rows), len(bias)), allocate_partial_sums(ctx.block_count, vectors)
        tensors = x, weight, attention_vectors, relu_out, d_out.contiguous(), d_values, partial_sums
        kernel.additive_backward[ctx.grid](*tensors, *ctx.sizes, get_dot_precision(), num_warps=ctx.warp_count)
        d_rows, d_parameters = backpropagate_linear(rows, weight, None, d_values, ctx.needs_input_grad[2])
        d_x, d_weight = None if d_rows is None else d_rows.view_as(x), d_parameters[: weight.numel()].view_as(weight)
        return None, None, d_x, d_weight, *reduce_partial_sums(partial_sums, vectors)


class _DotAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adjacency: Tensor, *inputs: Tensor) -> Tensor:
        _, keys, values = inputs
        block_count, ctx.warp_count, graph = _describe_graph(adjacency)
        ctx.grid, ctx.sizes = (block_count,), (*graph, keys.shape[2], values.shape[2], keys.shape[2] ** -0.5)
        out = torch.empty_like(values)
        kernel.dot_forward[ctx.grid](*inputs, out, *ctx.sizes, get_dot_precision(), num_warps=ctx.warp_count)
        ctx.save_for_backward(*inputs)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        gradients = [torch.empty_like(tensor) for tensor in inputs]
        kernel.dot_backward[ctx.grid](
            *inputs, d_out.contiguous(), *gradients, *ctx.sizes, get_dot_precision(), num_warps=ctx.warp_count
        )
        return None, *gradients


class _SoftGate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, heads: Tensor) -> Tensor:
        step_count, agent_count, head_count, width = heads.shape
        row_count, block_heads = step_count * agent_count, triton.next_power_of_2(head_count)
        block_rows = max(SOFT_GATE_TILE_SIZE // (block_heads * get_block_size(width)), 1)
        ctx.grid = (triton.cdiv(row_count, block_rows),)
        ctx.sizes = row_count, block_rows, head_count, block_heads, width, get_block_size(width)
        out = torch.empty_like(queries)
        soft_gate_kernel.forward[ctx.grid](queries, heads, out, *ctx.sizes)
        ctx.save_for_backward(queries, heads)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        inputs = ctx.saved_tensors
        gradients = tuple(torch.empty_like(tensor) for tensor in inputs)
        soft_gate_kernel.backward[ctx.grid](*inputs, d_out.contiguous(), *gradients, *ctx.sizes)
        return gradients
