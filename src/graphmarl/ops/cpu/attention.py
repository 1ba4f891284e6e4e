"""Attention on the CPU. The kernels do not expose their weights, so recording them selects the reference."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.jit import Arrays
from graphmarl.ops import attention as operations
from graphmarl.ops import folded
from graphmarl.ops.cpu.interop import (
    KernelFunction,
    allocate_array,
    as_array,
    as_rows,
    as_weight_array,
    supports_kernels,
)
from graphmarl.ops.cpu.kernels import attention
from graphmarl.ops.cpu.kernels import soft_gate as soft_gate_kernel
from graphmarl.ops.linear import linear
from graphmarl.ops.weight_cache import cache_by_weights

attention_update = folded.attention_update


def graph_attention(
    x: Tensor, adjacency: Tensor, weight: Tensor, attention_vectors: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    _, head_count, width = attention_vectors.shape
    if not _supports(x, adjacency, width):
        return NotImplemented
    projected = linear(x, _prepend_logit_weight(weight, attention_vectors))
    return _AdditiveAttention.run(projected, bias, adjacency, head_count, relu)


def dot_attention(queries: Tensor, keys: Tensor, values: Tensor, adjacency: Tensor) -> Tensor:
    if not (queries.shape == keys.shape == values.shape and _supports(queries, adjacency, keys.shape[2])):
        return NotImplemented
    return _DotAttention.run(adjacency, np.float32(keys.shape[2] ** -0.5), queries, keys, values)


def soft_gate(x: Tensor, heads: Tensor, query_weight: Tensor, key_weight: Tensor, value_weight: Tensor) -> Tensor:
    if (*heads.shape[:2], heads.shape[3]) != x.shape or not supports_kernels(x, x.shape[2]):
        return NotImplemented
    return folded.apply_soft_gate(_SoftGate.run, x, heads, query_weight, key_weight, value_weight)


def _supports(x: Tensor, adjacency: Tensor, width: int) -> bool:
    operations.check_adjacency(x, adjacency)
    return supports_kernels(x, width) and operations.recorded_attention.get() is None


@cache_by_weights
def _prepend_logit_weight(weight: Tensor, attention_vectors: Tensor) -> Tensor:
    """The logits are linear in the input, so they can come from the same matrix multiplication as the values."""
    logit_weight = (attention_vectors[..., None] * weight.view(*attention_vectors.shape[1:], -1)).sum(dim=2)
    return torch.cat([logit_weight.flatten(0, 1), weight])


def _build_kernel_graph(adjacency: Tensor, head_count: int) -> Arrays:
    rows = as_rows(adjacency)
    weights = allocate_array(len(rows), attention.get_max_degree(rows), head_count)
    return rows, np.empty(rows.shape[1] + 1, np.uint32), weights


class _AdditiveAttention(KernelFunction):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, bias: Tensor, adjacency: Tensor, head_count: int, relu: bool) -> Tensor:
        ctx.graph = _build_kernel_graph(adjacency, head_count + -head_count % attention.HEAD_GROUP)
        ctx.shape, ctx.head_count, ctx.projected = projected.shape, head_count, as_rows(projected)
        bias_row = as_weight_array(bias)[None]
        out_array = allocate_array(*ctx.shape[:2], bias_row.shape[1])
        attention.additive_forward(ctx.graph, head_count, ctx.projected, bias_row, relu, as_rows(out_array))
        out = torch.from_numpy(out_array)
        ctx.save_for_backward(out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (out,), d_rows = ctx.saved_tensors, as_rows(d_out)
        d_projected, d_bias = torch.empty(ctx.shape), torch.zeros(d_out.shape[2])
        tensors = ctx.projected, d_rows if out is None else as_rows(out), d_rows
        workspace = np.zeros_like(ctx.graph[2][0]), allocate_array(1, len(d_bias))
        gradients = as_rows(d_projected), as_rows(d_bias)
        attention.additive_backward(ctx.graph, ctx.head_count, tensors, out is not None, workspace, gradients)
        return d_projected, d_bias, None, None, None


class _DotAttention(KernelFunction):
    @staticmethod
    def forward(ctx: Any, adjacency: Tensor, scale: np.float32, *inputs: Tensor) -> Tensor:
        out = allocate_array(*inputs[0].shape)
        ctx.graph, ctx.inputs, ctx.scale = _build_kernel_graph(adjacency, 1), tuple(map(as_rows, inputs)), scale
        attention.dot_forward(ctx.graph, ctx.inputs, scale, as_rows(out))
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients, d_logits = [torch.zeros(d_out.shape) for _ in range(3)], allocate_array(d_out.shape[1])
        gradient_rows = tuple(map(as_rows, gradients))
        attention.dot_backward(ctx.graph, ctx.inputs, ctx.scale, d_logits, as_rows(d_out), gradient_rows)
        return None, None, *gradients


class _SoftGate(KernelFunction):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, heads: Tensor) -> Tensor:
        ctx.shapes, query_rows = (queries.shape, heads.shape), as_rows(queries)
        out, weights = allocate_array(*queries.shape), allocate_array(len(query_rows), heads.shape[2])
        ctx.arrays = query_rows, as_array(heads).reshape(len(query_rows), -1), weights
        soft_gate_kernel.forward(ctx.arrays, as_rows(out))
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        d_queries, d_heads = map(torch.empty, ctx.shapes)
        gradients = as_rows(d_queries), as_rows(d_heads.flatten(2))
        soft_gate_kernel.backward(ctx.arrays, allocate_array(d_heads.shape[2]), as_rows(d_out), *gradients)
        return d_queries, d_heads
