"""The layers of a hyper policy network on the CPU, without storing each entity's hidden layer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.jit import Arrays
from graphmarl.ops.cpu.interop import KernelFunction, allocate_array, as_array, as_rows, supports_kernels
from graphmarl.ops.cpu.kernels import entities as kernel
from graphmarl.ops.cpu.kernels.matmul import BLOCK
from graphmarl.ops.cpu.kernels.simd import LANES
from graphmarl.ops.weight_cache import cache_by_weights


def embed_entities(rows: Tensor, table: Tensor, weight: Tensor) -> Tensor:
    feature_count, hyper = rows.shape[3], table.shape[1]
    if not (_supports(rows, table, weight.shape[2]) and weight.shape[:2] == (feature_count, hyper + 1)):
        return NotImplemented
    return _Embedding.run(rows, table, _flatten_weight(weight))


def score_entities(rows: Tensor, table: Tensor, queries: Tensor) -> Tensor:
    if not (_supports(rows, table) and queries.shape == (*rows.shape[:2], table.shape[1] + 1)):
        return NotImplemented
    return _Scores.run(rows, table, queries)


@cache_by_weights
def _flatten_weight(weight: Tensor) -> Tensor:
    """Return a row for each of the kernel's `products`."""
    padding = weight.new_zeros(-len(weight) % LANES, weight.shape[2])
    return torch.cat([weight[:, :-1].flatten(0, 1), weight[:, -1], padding])


def _supports(rows: Tensor, table: Tensor, *widths: int) -> bool:
    """The kernels compute no gradient for `rows`, and check no bounds."""
    has_valid_table = len(table) == rows.shape[3] + 1 and table.shape[1] % BLOCK == 0
    return has_valid_table and rows.numel() > 0 and not rows.requires_grad and supports_kernels(rows, *widths)


def _as_entities(rows: Tensor) -> np.ndarray:
    """Return the [row, entity, feature] array. For a slice of the observations, it is a view."""
    return rows.flatten(0, 1).numpy()


def _allocate_chunk(entities: np.ndarray, hyper: int, product_count: int) -> Arrays:
    _, entity_count, feature_count = entities.shape
    return (
        np.empty(kernel.CHUNK, np.int64),
        np.empty(kernel.CHUNK, np.int64),
        allocate_array(kernel.CHUNK, entity_count, feature_count),
        allocate_array(kernel.CHUNK * entity_count, hyper),
        torch.zeros(kernel.CHUNK, product_count).numpy(),
    )


class _Embedding(KernelFunction):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, table: Tensor, weight: Tensor) -> Tensor:
        entities, out = _as_entities(rows), torch.zeros(*rows.shape[:2], weight.shape[1])
        ctx.workspace = _allocate_chunk(entities, table.shape[1], len(weight))
        ctx.chunk = allocate_array(kernel.CHUNK, weight.shape[1])
        kernel.embed_forward(entities, as_array(table), as_array(weight), ctx.workspace, ctx.chunk, as_rows(out))
        ctx.save_for_backward(rows, table, weight)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor, Tensor]:
        rows, table, weight = ctx.saved_tensors
        d_table, d_weight = torch.zeros(table.shape), torch.zeros(weight.shape)
        parameters, gradients = (as_array(table), as_array(weight.T)), (as_array(d_table), as_array(d_weight))
        buffers = ctx.chunk, allocate_array(kernel.CHUNK, len(weight))
        kernel.embed_backward(_as_entities(rows), parameters, ctx.workspace, buffers, as_rows(d_out), gradients)
        return None, d_table, d_weight


class _Scores(KernelFunction):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, table: Tensor, queries: Tensor) -> Tensor:
        out = torch.empty(rows.shape[:3])
        kernel.score_forward(_as_entities(rows), as_array(table), as_rows(queries), as_rows(out))
        ctx.save_for_backward(rows, table, queries)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor, Tensor]:
        rows, table, queries = ctx.saved_tensors
        d_table, d_queries = torch.zeros(table.shape), torch.zeros(queries.shape)
        gradients = as_array(d_table), as_rows(d_queries)
        kernel.score_backward(_as_entities(rows), as_array(table), as_rows(queries), as_rows(d_out), gradients)
        return None, d_table, d_queries
