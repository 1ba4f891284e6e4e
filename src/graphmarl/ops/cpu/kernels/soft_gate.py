"""A softmax-weighted sum of rectified heads, forward and backward.

`arrays` holds the [row, width] queries, whose dot product with a head is its logit; the [row, head * width] heads;
and the [row, head] weights, which `forward` fills. The width is a multiple of LANES.
"""

import numpy as np

from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.ops.cpu.kernels.simd import LANES, load, maximum, reduce_sum, store, where_positive, zeros
from graphmarl.ops.cpu.kernels.softmax import apply_softmax, backpropagate_softmax


@jit_inline
def _multiply_heads(vectors: np.ndarray, heads: np.ndarray, row: int, out: np.ndarray) -> None:
    """Fill [head] `out` with the dot products of `vectors[row]` and the ReLU of each head in that row."""
    width = vectors.shape[1]
    for head in range(len(out)):
        products = zeros(LANES)
        for column in range(0, width, LANES):
            activations = maximum(load(heads, row, head * width + column, LANES), 0.0)
            products += load(vectors, row, column, LANES) * activations
        out[head] = reduce_sum(products)


@kernel
def forward(arrays: Arrays, out: np.ndarray) -> None:
    queries, heads, weights = arrays
    width, head_count = queries.shape[1], weights.shape[1]
    for row in range(len(out)):
        _multiply_heads(queries, heads, row, weights[row])
        apply_softmax(weights[row])
        for column in range(0, width, LANES):
            mixed = zeros(LANES)
            for head in range(head_count):
                mixed += weights[row, head] * maximum(load(heads, row, head * width + column, LANES), 0.0)
            store(out, row, column, mixed)


@kernel
def backward(
    arrays: Arrays, d_logits: np.ndarray, d_out: np.ndarray, d_queries: np.ndarray, d_heads: np.ndarray
) -> None:
    """`d_logits` is a [head] workspace."""
    queries, heads, weights = arrays
    width, head_count = queries.shape[1], weights.shape[1]
    for row in range(len(d_out)):
        _multiply_heads(d_out, heads, row, d_logits)
        backpropagate_softmax(weights[row], d_logits)
        for column in range(0, width, LANES):
            d_mixed, query, d_query = load(d_out, row, column, LANES), load(queries, row, column, LANES), zeros(LANES)
            for head in range(head_count):
                values = load(heads, row, head * width + column, LANES)
                d_query += d_logits[head] * maximum(values, 0.0)
                d_values = weights[row, head] * d_mixed + d_logits[head] * query
                store(d_heads, row, head * width + column, where_positive(values, d_values))
            store(d_queries, row, column, d_query)
