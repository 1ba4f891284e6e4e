"""Attention over the edges that exist, forward and backward. A head's width is a multiple of LANES.

A row is one agent at one step. `graph` holds the [row, sender] adjacency, a workspace for one row's senders, and
the [row, edge, head] weights, whose edges are in the order of the senders.
"""

import numpy as np

from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.ops.cpu.kernels.simd import LANES, add_to, exp, load, maximum, reduce_sum, store, where_positive, zeros
from graphmarl.ops.cpu.kernels.softmax import apply_softmax, backpropagate_softmax

NEGATIVE_SLOPE = np.float32(0.2)
HEAD_GROUP = 4  # heads per vector in the softmax; additive weights are padded to whole groups


@kernel
def get_max_degree(adjacency: np.ndarray) -> int:
    """Return an upper bound on the edges of a row, its self-loop included."""
    max_degree = 0
    for row in range(len(adjacency)):
        count = 0
        for sender in range(adjacency.shape[1]):
            count += adjacency[row, sender]
        max_degree = max(max_degree, count)
    return max_degree + 1


@jit_inline
def _list_senders(adjacency: np.ndarray, row: int, senders: np.ndarray) -> int:
    """Write the rows that send to `row`, including itself, to the start of `senders`. Return their count."""
    receiver = row % adjacency.shape[1]
    count = 0
    for sender in range(adjacency.shape[1]):
        senders[count] = row - receiver + sender
        count += adjacency[row, sender] | (sender == receiver)
    return count


@jit_inline
def _compute_dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> np.float32:
    products = zeros(LANES)
    for column in range(0, left.shape[1], LANES):
        products += load(left, left_row, column, LANES) * load(right, right_row, column, LANES)
    return reduce_sum(products)


@jit_inline
def _gather_rows(values: np.ndarray, senders: np.ndarray, edge_weights: np.ndarray, out: np.ndarray, row: int) -> None:
    """Write the weighted sum of the senders' rows."""
    for column in range(0, out.shape[1], LANES):
        message = zeros(LANES)
        for edge in range(len(edge_weights)):
            message += edge_weights[edge] * load(values, senders[edge], column, LANES)
        store(out, row, column, message)


@jit_inline
def _scatter_row(source: np.ndarray, row: int, senders: np.ndarray, edge_weights: np.ndarray, out: np.ndarray) -> None:
    """Add `source[row]`, times each edge's weight, to that sender's row of `out`."""
    for column in range(0, out.shape[1], LANES):
        values = load(source, row, column, LANES)
        for edge in range(len(edge_weights)):
            add_to(out, senders[edge], column, edge_weights[edge] * values)


@jit_inline
def _compute_additive_weights(
    projected: np.ndarray, row: int, senders: np.ndarray, head_count: int, edge_weights: np.ndarray
) -> None:
    """Fill the [edge, head] weights of one row. Lanes past the last head get unused values."""
    for head in range(0, head_count, HEAD_GROUP):
        receiver_logit = load(projected, row, head_count + head, HEAD_GROUP)
        max_logit, denominator = zeros(HEAD_GROUP) - np.inf, zeros(HEAD_GROUP)
        for edge in range(len(senders)):
            logit = load(projected, senders[edge], head, HEAD_GROUP) + receiver_logit
            logit = maximum(logit, NEGATIVE_SLOPE * logit)
            max_logit = maximum(max_logit, logit)
            store(edge_weights, edge, head, logit)
        for edge in range(len(senders)):
            numerator = exp(load(edge_weights, edge, head, HEAD_GROUP) - max_logit)
            denominator += numerator
            store(edge_weights, edge, head, numerator)
        for edge in range(len(senders)):
            store(edge_weights, edge, head, load(edge_weights, edge, head, HEAD_GROUP) / denominator)


@kernel
def additive_forward(
    graph: Arrays, head_count: int, projected: np.ndarray, bias: np.ndarray, relu: bool, out: np.ndarray
) -> None:
    """A row of `projected` has every head's logit for it as a sender, then as a receiver, then their values."""
    adjacency, senders, weights = graph
    width = out.shape[1] // head_count
    for row in range(len(out)):
        count, edge_weights = _list_senders(adjacency, row, senders), weights[row]
        _compute_additive_weights(projected, row, senders[:count], head_count, edge_weights)
        for head in range(head_count):
            for column in range(head * width, (head + 1) * width, LANES):
                message = load(bias, 0, column, LANES)
                for edge in range(count):
                    values = load(projected, senders[edge], 2 * head_count + column, LANES)
                    message += edge_weights[np.uint64(edge), np.uint64(head)] * values
                store(out, row, column, maximum(message, 0.0) if relu else message)


@kernel
def additive_backward(
    graph: Arrays, head_count: int, tensors: Arrays, relu: bool, workspace: Arrays, gradients: Arrays
) -> None:
    """`tensors` are `projected`, the output and its gradient, and `gradients` are for `projected` and the bias (zeros).

    `workspace` is zeros in the shape of one row's weights, and a buffer for one row of the output.
    """
    (adjacency, senders, weights), (projected, out, d_out) = graph, tensors
    (d_weights, d_message), (d_projected, d_bias) = workspace, gradients
    width, agent_count = d_out.shape[1] // head_count, adjacency.shape[1]
    for row in range(len(d_out)):
        if row % agent_count == 0:
            d_projected[row : row + agent_count] = 0
        for column in range(0, d_out.shape[1], LANES):
            gradient = load(d_out, row, column, LANES)
            gradient = where_positive(load(out, row, column, LANES), gradient) if relu else gradient
            store(d_message, 0, column, gradient)
            add_to(d_bias, 0, column, gradient)
        count, edge_weights = _list_senders(adjacency, row, senders), weights[row]
        for head in range(head_count):
            for edge in range(count):
                d_weights[np.uint64(edge), np.uint64(head)] = 0
            for column in range(head * width, (head + 1) * width, LANES):
                gradient = load(d_message, 0, column, LANES)
                for edge in range(count):
                    sender, index = senders[edge], (np.uint64(edge), np.uint64(head))
                    d_weights[index] += reduce_sum(gradient * load(projected, sender, 2 * head_count + column, LANES))
                    add_to(d_projected, sender, 2 * head_count + column, edge_weights[index] * gradient)
        for head in range(0, head_count, HEAD_GROUP):
            mean, d_receiver_logit = zeros(HEAD_GROUP), zeros(HEAD_GROUP)
            for edge in range(count):
                mean += load(edge_weights, edge, head, HEAD_GROUP) * load(d_weights, edge, head, HEAD_GROUP)
            for edge in range(count):
                receiver_logit = load(projected, row, head_count + head, HEAD_GROUP)
                logit = load(projected, senders[edge], head, HEAD_GROUP) + receiver_logit
                d_logit = load(edge_weights, edge, head, HEAD_GROUP) * (load(d_weights, edge, head, HEAD_GROUP) - mean)
                d_logit = NEGATIVE_SLOPE * d_logit + where_positive(logit, (1 - NEGATIVE_SLOPE) * d_logit)
                add_to(d_projected, senders[edge], head, d_logit)
                d_receiver_logit += d_logit
            add_to(d_projected, row, head_count + head, d_receiver_logit)


@kernel
def dot_forward(graph: Arrays, inputs: Arrays, scale: np.float32, out: np.ndarray) -> None:
    """One head, whose `inputs` are the [row, width] queries, keys and values."""
    (adjacency, senders, weights), (queries, keys, values) = graph, inputs
    for row in range(len(out)):
        edge_weights = weights[row, : _list_senders(adjacency, row, senders), 0]
        for edge in range(len(edge_weights)):
            edge_weights[edge] = scale * _compute_dot(queries, row, keys, senders[edge])
        apply_softmax(edge_weights)
        _gather_rows(values, senders, edge_weights, out, row)


@kernel
def dot_backward(
    graph: Arrays, inputs: Arrays, scale: np.float32, d_logits: np.ndarray, d_out: np.ndarray, gradients: Arrays
) -> None:
    """`d_logits` is a workspace, and `gradients` must be zeros."""
    (adjacency, senders, weights), (queries, keys, values) = graph, inputs
    d_queries, d_keys, d_values = gradients
    for row in range(len(d_out)):
        count = _list_senders(adjacency, row, senders)
        edge_weights = weights[row, :count, 0]
        for edge in range(count):
            d_logits[edge] = scale * _compute_dot(d_out, row, values, senders[edge])
        backpropagate_softmax(edge_weights, d_logits)
        _scatter_row(d_out, row, senders, edge_weights, d_values)
        _gather_rows(keys, senders, d_logits[:count], d_queries, row)
        _scatter_row(queries, row, senders, d_logits[:count], d_keys)
