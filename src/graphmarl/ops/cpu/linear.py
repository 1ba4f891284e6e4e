"""Linear layers on the CPU."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphmarl.data.sparse import SparseRows
from graphmarl.data.sparse_tensor import SparseBackedTensor, get_sparse_form
from graphmarl.jit import Arrays
from graphmarl.ops.cpu.interop import (
    KernelFunction,
    allocate_array,
    as_array,
    as_rows,
    as_weight_array,
    supports_kernels,
)
from graphmarl.ops.cpu.kernels import agent_inputs, sparse_linear
from graphmarl.ops.cpu.kernels import linear as kernel
from graphmarl.ops.cpu.kernels.matmul import HAS_AVX512
from graphmarl.ops.cpu.kernels.simd import LANES
from graphmarl.ops.weight_cache import are_weights_constant, cache_by_weights

# With fewer rows the kernel costs more than it saves. Without AVX-512, it saves only the ReLU's passes over memory.
MIN_ROWS, MIN_ROWS_WITH_RELU = (512, 512) if HAS_AVX512 else (math.inf, 4096)
# With a cached weight of at most this size, the kernel also takes few rows, for which torch's overhead dominates.
MAX_CACHED_WEIGHT_SIZE = 2**16


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    (*leading_shape, feature_count), (width, weight_feature_count) = x.shape, weight.shape
    row_count = math.prod(leading_shape)
    is_large = row_count >= (MIN_ROWS_WITH_RELU if relu or width <= LANES else MIN_ROWS)
    is_cached = are_weights_constant() and type(weight) is nn.Parameter
    is_small = 0 < row_count < MIN_ROWS_WITH_RELU and width * feature_count <= MAX_CACHED_WEIGHT_SIZE
    is_faster = is_large or (is_cached and is_small)
    if is_faster and feature_count == weight_feature_count and supports_kernels(x, feature_count):
        return _Linear.run(x.contiguous(), weight, bias, relu)
    if not relu:
        return NotImplemented
    # In place on the matrix itself, since autograd copies the gradient of a view that is modified.
    return nn.functional.linear(x.reshape(-1, feature_count), weight, bias).relu_().view(*leading_shape, width)


def sparse_input_linear(x: Tensor, table: Tensor, relu: bool = False) -> Tensor:
    if not supports_sparse_input(x, table):
        return NotImplemented
    rows, row_indices = get_sparse_form(x)
    out = multiply_sparse_rows(rows, table, relu)
    if row_indices is not None and len(rows) < len(row_indices):
        out = out.index_select(0, torch.from_numpy(row_indices))
    return out.reshape(*x.shape[:-1], table.shape[1])


def supports_sparse_input(x: Tensor, table: Tensor) -> bool:
    """The kernel computes no gradient for `x`."""
    is_constant = isinstance(x, SparseBackedTensor) or not x.requires_grad
    return is_constant and x.shape[-1] == table.shape[0] - 1 and supports_kernels(table)


def multiply_sparse_rows(rows: SparseRows, table: Tensor, relu: bool) -> Tensor:
    if (width := table.shape[1]) % sparse_linear.BLOCK:
        return _SparseMatmul.run(_pad_table(table), rows, relu)[:, :width]
    return _SparseMatmul.run(table, rows, relu)


def build_agent_inputs(
    obs: Tensor, last_actions: Tensor, n_actions: int, with_last_action: bool, with_id: bool
) -> Tensor:
    """A dead agent repeats one input until its episode ends, so rows without an observation are stored once."""
    if not supports_kernels(obs) or (not isinstance(obs, SparseBackedTensor) and obs.requires_grad):
        return NotImplemented
    (rows, obs_indices), actions = get_sparse_form(obs), as_array(last_actions)
    if obs_indices is not None or obs.shape[:2] != actions.shape:
        return NotImplemented
    agent_count = actions.shape[1]
    width = rows.width + with_last_action * n_actions + with_id * agent_count
    capacity = agent_inputs.count_entries(rows.row_ranges) + 2 * actions.size
    row_ranges, row_indices = np.empty_like(rows.row_ranges), np.empty(actions.size, np.int64)
    columns, values = np.empty(capacity, np.uint16), np.empty(capacity, np.float32)
    row_count = agent_inputs.assemble(
        (rows.row_ranges, rows.columns, rows.values),
        actions,
        rows.width if with_last_action else -1,
        width - agent_count if with_id else -1,
        np.empty((agent_count, n_actions + 1), np.int64),
        (row_ranges, columns, values),
        row_indices,
    )
    if row_count < 0:
        return NotImplemented
    unique_rows = SparseRows(row_ranges[:row_count], columns, values, width)
    return SparseBackedTensor.wrap(unique_rows, actions.shape, row_indices)


@cache_by_weights
def _pad_table(table: Tensor) -> Tensor:
    return nn.functional.pad(table, (0, -table.shape[1] % sparse_linear.BLOCK))


@cache_by_weights
def _prepare_parameters(weight: Tensor, bias: Tensor | None) -> Arrays:
    """Return the transposed `weight` and a row of `bias`, padded with zeros to a multiple of LANES columns."""
    width, feature_count = weight.shape
    table = torch.zeros(feature_count + 1, width + -width % LANES).numpy()
    table[:-1, :width], table[-1, :width] = as_array(weight).T, 0 if bias is None else as_array(bias)
    return table[:-1], table[-1:]


class _Linear(KernelFunction):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        rows, width, (ctx.weight, bias_row) = as_rows(x), weight.shape[0], _prepare_parameters(weight, bias)
        out_rows = allocate_array(len(rows) * width + LANES)[:-LANES].reshape(-1, width)
        kernel.forward(rows, ctx.weight, bias_row, relu, allocate_array(kernel.CHUNK, bias_row.shape[1]), out_rows)
        out = torch.from_numpy(out_rows.reshape(*x.shape[:-1], width))
        ctx.save_for_backward(x, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, out), (feature_count, padded_width), width = ctx.saved_tensors, ctx.weight.shape, d_out.shape[-1]
        weight, d_rows = allocate_array(padded_width, feature_count), as_rows(d_out)
        weight[:] = ctx.weight.T
        d_x, d_table = torch.empty(x.shape), torch.zeros(feature_count + 1, padded_width)
        tensors = as_rows(x), weight, d_rows if out is None else as_rows(out)
        gradients = as_rows(d_x), as_array(d_table)[:-1], as_array(d_table)[-1:]
        kernel.backward(tensors, d_rows, out is not None, torch.zeros(kernel.CHUNK, padded_width).numpy(), gradients)
        d_bias = d_table[-1, :width] if ctx.needs_input_grad[2] else None
        return d_x, d_table[:-1, :width].T.contiguous(), d_bias, None


class _SparseMatmul(KernelFunction):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: SparseRows, relu: bool) -> Tensor:
        ctx.entries, ctx.shape = (np.ascontiguousarray(rows.row_ranges), rows.columns, rows.values), table.shape
        out_rows = allocate_array(len(rows), ctx.shape[1])
        sparse_linear.forward(ctx.entries, as_weight_array(table), relu, out_rows)
        out = torch.from_numpy(out_rows)
        ctx.save_for_backward(out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        (out,), (table_rows, width) = ctx.saved_tensors, ctx.shape
        d_table, d_rows = d_out.new_zeros(ctx.shape), as_array(d_out)
        # Without the padding of LANES, the rows would all map to the same few cache sets.
        transposed_chunk = allocate_array(table_rows, sparse_linear.CHUNK + LANES)
        workspace = transposed_chunk, np.empty(table_rows, np.uint64), allocate_array(sparse_linear.CHUNK, width)
        outputs = d_rows if out is None else as_array(out)
        sparse_linear.backward(ctx.entries, outputs, out is not None, d_rows, workspace, as_array(d_table))
        return d_table, None, None
