"""Attention within teams. A program takes a tile of whole teams, whose attention matrix is block-diagonal.

The backward kernels recompute the attention weights, so the forward kernels store only their outputs.
"""

import triton
import triton.language as tl

from graphmarl.ops import attention
from graphmarl.ops.cuda.kernels.tiles import (
    apply_relu,
    apply_softmax,
    backpropagate_softmax,
    load_edges,
    load_gradient,
    load_matrix,
    load_row,
    load_tile,
    locate_teams,
    store_column_sums,
    store_tile,
)

NEGATIVE_SLOPE = tl.constexpr(attention.NEGATIVE_SLOPE)
_GRAPH = ["adjacency", "adjacency_stride", "step_count", "agent_count"]


@triton.jit
def _load_graph(
    block: tl.tensor,
    adjacency: tl.tensor,
    adjacency_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    block_rows: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Return the rows, the row mask and the [receiver, sender] edges, with self-loops, of tile `block`."""
    rows, row_mask, steps, agents = locate_teams(block, step_count, agent_count, block_rows)
    senders = adjacency + steps.to(tl.int64) * adjacency_stride + agents * agent_count
    edges = load_edges(senders, row_mask, steps, agents, agent_count)
    return rows, row_mask, edges | (rows[:, None] == rows[None, :])


@triton.jit
def _compute_additive_weights(
    values: tl.tensor, sender_vector: tl.tensor, receiver_vector: tl.tensor, edges: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the [receiver, sender] attention weights, and the slopes of the leaky ReLU."""
    logits = tl.sum(values * receiver_vector, 1)[:, None] + tl.sum(values * sender_vector, 1)[None, :]
    slopes = tl.where(logits > 0, 1.0, NEGATIVE_SLOPE)
    return apply_softmax(logits * slopes, edges), slopes


@triton.jit(do_not_specialize=_GRAPH)
def additive_forward(
    x: tl.tensor,
    weight: tl.tensor,
    attention_vectors: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    relu: tl.constexpr,
    adjacency: tl.tensor,
    adjacency_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    block_rows: tl.constexpr,
    head_count: tl.constexpr,
    feature_count: tl.constexpr,
    block_features: tl.constexpr,
    width: tl.constexpr,
    block_width: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """A program computes one head of one tile, including that head's projection of `x`."""
    block, head_offset = tl.program_id(0) // head_count, tl.program_id(0) % head_count * width
    rows, row_mask, edges = _load_graph(block, adjacency, adjacency_stride, step_count, agent_count, block_rows)
    features, units = tl.arange(0, block_features), tl.arange(0, block_width)
    inputs = load_tile(x, rows, row_mask, feature_count, features, feature_count)
    head_weight = load_matrix(weight + head_offset * feature_count, units, width, features, feature_count)
    values = tl.dot(inputs, tl.trans(head_weight), input_precision=precision)
    sender_vector = load_row(attention_vectors + head_offset, units, width)
    receiver_vector = load_row(attention_vectors + head_count * width + head_offset, units, width)
    weights, _ = _compute_additive_weights(values, sender_vector, receiver_vector, edges)
    result = tl.dot(weights, values, input_precision=precision) + load_row(bias + head_offset, units, width)
    if relu:
        result = apply_relu(result)
    store_tile(out + head_offset, rows, row_mask, head_count * width, units, width, result)


@triton.jit(do_not_specialize=_GRAPH)
def additive_backward(
    x: tl.tensor,
    weight: tl.tensor,
    attention_vectors: tl.tensor,
    relu_out: tl.tensor,
    d_out: tl.tensor,
    d_values: tl.tensor,  # [row, head * width], the gradient of the projection of `x`
    partial_sums: tl.tensor,  # [tile, 3 * head * width]: the gradients of `attention_vectors` and of the bias
    adjacency: tl.tensor,
    adjacency_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    block_rows: tl.constexpr,
    head_count: tl.constexpr,
    feature_count: tl.constexpr,
    block_features: tl.constexpr,
    width: tl.constexpr,
    block_width: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    block, head_offset = tl.program_id(0) // head_count, tl.program_id(0) % head_count * width
    rows, row_mask, edges = _load_graph(block, adjacency, adjacency_stride, step_count, agent_count, block_rows)
    features, units = tl.arange(0, block_features), tl.arange(0, block_width)
    inputs = load_tile(x, rows, row_mask, feature_count, features, feature_count)
    head_weight = load_matrix(weight + head_offset * feature_count, units, width, features, feature_count)
    values = tl.dot(inputs, tl.trans(head_weight), input_precision=precision)
    sender_vector = load_row(attention_vectors + head_offset, units, width)
    receiver_vector = load_row(attention_vectors + head_count * width + head_offset, units, width)
    weights, slopes = _compute_additive_weights(values, sender_vector, receiver_vector, edges)

    columns, stop = head_offset + units, head_offset + width
    gradient = load_gradient(d_out, relu_out, rows, row_mask, head_count * width, columns, stop)
    d_logits = slopes * backpropagate_softmax(weights, tl.dot(gradient, tl.trans(values), input_precision=precision))
    d_senders, d_receivers = tl.sum(d_logits, 0)[:, None], tl.sum(d_logits, 1)[:, None]
    partial_sums += block.to(tl.int64) * 3 * head_count * width
    store_column_sums(partial_sums, columns, stop, d_senders * values)
    store_column_sums(partial_sums + head_count * width, columns, stop, d_receivers * values)
    store_column_sums(partial_sums + 2 * head_count * width, columns, stop, gradient)
    result = tl.dot(tl.trans(weights), gradient, input_precision=precision)
    result += d_senders * sender_vector + d_receivers * receiver_vector
    store_tile(d_values, rows, row_mask, head_count * width, columns, stop, result)


@triton.jit
def _multiply_rows(
    left: tl.tensor,
    right: tl.tensor,
    rows: tl.tensor,
    row_mask: tl.tensor,
    width: tl.tensor,
    precision: tl.constexpr,
) -> tl.tensor:
    """Return left right^T, over `rows` of both matrices."""
    total = tl.zeros([rows.shape[0], rows.shape[0]], tl.float32)
    for start in range(0, width, 32):
        columns = start + tl.arange(0, 32)
        left_tile = load_tile(left, rows, row_mask, width, columns, width)
        right_tile = load_tile(right, rows, row_mask, width, columns, width)
        total = tl.dot(left_tile, tl.trans(right_tile), total, input_precision=precision)
    return total


@triton.jit
def _combine_rows(
    coefficients: tl.tensor,
    matrix: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    row_mask: tl.tensor,
    width: tl.tensor,
    precision: tl.constexpr,
) -> None:
    """Store coefficients matrix in `out`, over `rows` of both."""
    for start in range(0, width, 32):
        columns = start + tl.arange(0, 32)
        tile = load_tile(matrix, rows, row_mask, width, columns, width)
        store_tile(out, rows, row_mask, width, columns, width, tl.dot(coefficients, tile, input_precision=precision))


@triton.jit(do_not_specialize=_GRAPH)
def dot_forward(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    adjacency: tl.tensor,
    adjacency_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    block_rows: tl.constexpr,
    key_width: tl.constexpr,
    value_width: tl.constexpr,
    scale: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    block = tl.program_id(0)
    rows, row_mask, edges = _load_graph(block, adjacency, adjacency_stride, step_count, agent_count, block_rows)
    weights = apply_softmax(scale * _multiply_rows(queries, keys, rows, row_mask, key_width, precision), edges)
    _combine_rows(weights, values, out, rows, row_mask, value_width, precision)


@triton.jit(do_not_specialize=_GRAPH)
def dot_backward(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    d_out: tl.tensor,
    d_queries: tl.tensor,
    d_keys: tl.tensor,
    d_values: tl.tensor,
    adjacency: tl.tensor,
    adjacency_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    block_rows: tl.constexpr,
    key_width: tl.constexpr,
    value_width: tl.constexpr,
    scale: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    block = tl.program_id(0)
    rows, row_mask, edges = _load_graph(block, adjacency, adjacency_stride, step_count, agent_count, block_rows)
    weights = apply_softmax(scale * _multiply_rows(queries, keys, rows, row_mask, key_width, precision), edges)
    d_weights = _multiply_rows(d_out, values, rows, row_mask, value_width, precision)
    d_logits = scale * backpropagate_softmax(weights, d_weights)
    _combine_rows(tl.trans(weights), d_out, d_values, rows, row_mask, value_width, precision)
    _combine_rows(d_logits, keys, d_queries, rows, row_mask, key_width, precision)
    _combine_rows(tl.trans(d_logits), queries, d_keys, rows, row_mask, key_width, precision)
