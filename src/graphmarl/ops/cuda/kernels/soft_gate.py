"""The soft gate between its linear layers: the sum over heads m of softmax(query . h_m) h_m, with h = ReLU(heads)."""

import triton
import triton.language as tl

from graphmarl.ops.cuda.kernels.tiles import apply_relu, apply_softmax, backpropagate_softmax, load_tile, store_tile


@triton.jit
def _compute_gate(
    query_tile: tl.tensor,
    heads: tl.tensor,
    rows: tl.tensor,
    row_mask: tl.tensor,
    head_count: tl.constexpr,
    block_heads: tl.constexpr,
    width: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Return the [row, head] weights, and h as [row, head, unit] with its offsets in `heads` and their mask."""
    head_indices, units = tl.arange(0, block_heads)[None, :], tl.arange(0, query_tile.shape[1])[None, None, :]
    offsets = (rows.to(tl.int64)[:, None] * head_count + head_indices)[:, :, None] * width + units
    mask = (row_mask[:, None] & (head_indices < head_count))[:, :, None] & (units < width)
    activations = apply_relu(tl.load(heads + offsets, mask, 0.0))
    weights = apply_softmax(tl.sum(query_tile[:, None, :] * activations, 2), head_indices < head_count)
    return weights, activations, offsets, mask


@triton.jit(do_not_specialize=["row_count"])
def forward(
    queries: tl.tensor,
    heads: tl.tensor,
    out: tl.tensor,
    row_count: tl.tensor,
    block_rows: tl.constexpr,
    head_count: tl.constexpr,
    block_heads: tl.constexpr,
    width: tl.constexpr,
    block_width: tl.constexpr,
) -> None:
    rows, units = tl.program_id(0) * block_rows + tl.arange(0, block_rows), tl.arange(0, block_width)
    row_mask = rows < row_count
    query_tile = load_tile(queries, rows, row_mask, width, units, width)
    weights, activations, _, _ = _compute_gate(query_tile, heads, rows, row_mask, head_count, block_heads, width)
    store_tile(out, rows, row_mask, width, units, width, tl.sum(weights[:, :, None] * activations, 1))


@triton.jit(do_not_specialize=["row_count"])
def backward(
    queries: tl.tensor,
    heads: tl.tensor,
    d_out: tl.tensor,
    d_queries: tl.tensor,
    d_heads: tl.tensor,
    row_count: tl.tensor,
    block_rows: tl.constexpr,
    head_count: tl.constexpr,
    block_heads: tl.constexpr,
    width: tl.constexpr,
    block_width: tl.constexpr,
) -> None:
    rows, units = tl.program_id(0) * block_rows + tl.arange(0, block_rows), tl.arange(0, block_width)
    row_mask = rows < row_count
    query_tile = load_tile(queries, rows, row_mask, width, units, width)
    weights, activations, offsets, mask = _compute_gate(
        query_tile, heads, rows, row_mask, head_count, block_heads, width
    )
    gradient = load_tile(d_out, rows, row_mask, width, units, width)[:, None, :]
    d_logits = backpropagate_softmax(weights, tl.sum(gradient * activations, 2))[:, :, None]
    store_tile(d_queries, rows, row_mask, width, units, width, tl.sum(d_logits * activations, 1))
    d_activations = weights[:, :, None] * gradient + d_logits * query_tile[:, None, :]
    tl.store(d_heads + offsets, tl.where(activations > 0, d_activations, 0.0), mask)
