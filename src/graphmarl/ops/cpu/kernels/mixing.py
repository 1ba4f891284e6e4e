"""QMIX's mixing network with the last layers of its hypernetworks, forward and backward. Widths are multiples of LANES.

A row of `embedding` holds the hidden layers of w1 and w2, then b1, then b2's hidden layer, all before any ReLU. Steps
are processed in chunks of CHUNK. A pair holds one array for w1's hypernetwork and one for w2's.
"""

import numpy as np

from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.ops.cpu.kernels.matmul import MASK_BITS, matmul, matmul_skip_zeros
from graphmarl.ops.cpu.kernels.simd import (
    LANES,
    Vector,
    add_to,
    exp,
    load,
    maximum,
    minimum,
    reduce_sum,
    store,
    where_positive,
    zeros,
)

CHUNK = MASK_BITS


@jit_inline
def _get_absolute(x: Vector) -> Vector:
    return maximum(x, 0 - x)


@jit_inline
def _multiply_by_sign(x: Vector, signed: Vector) -> Vector:
    return where_positive(signed, x) - where_positive(0 - signed, x)


@jit_inline
def _apply_relu(embedding: np.ndarray, network: int, hidden: np.ndarray) -> None:
    for row in range(len(hidden)):
        for column in range(0, hidden.shape[1], LANES):
            store(hidden, row, column, maximum(load(embedding, row, network * hidden.shape[1] + column, LANES), 0.0))


@jit_inline
def _compute_mixing_layer(
    values: np.ndarray, w1: np.ndarray, total: Vector, step: int, column: int
) -> tuple[Vector, Vector]:
    """Return LANES units of the mixing layer and their derivatives. `total` is their bias."""
    width = w1.shape[1] // values.shape[1]
    for agent in range(values.shape[1]):
        total += values[step, agent] * _get_absolute(load(w1, step, agent * width + column, LANES))
    slope = exp(minimum(total, 0.0))
    return maximum(total, 0.0) + (slope - 1), slope


@kernel
def forward(
    inputs: Arrays,  # values [step, agent] and embedding
    weights: Arrays,  # [hidden, agent * width] and [hidden, width]
    vectors: Arrays,  # the pair of biases and b2's weight, each a matrix of one row
    workspace: Arrays,  # [CHUNK, hidden], and masks [CHUNK + hidden]
    generated: Arrays,  # w1 [step, agent * width] and w2 [step, width], before abs
    out: np.ndarray,  # [step, 1], without b2's bias
) -> None:
    (values, embedding), (hidden, masks), (w1, w2) = inputs, workspace, generated
    b1_column, width = 2 * hidden.shape[1], w2.shape[1]
    for start in range(0, len(out), CHUNK):
        stop = min(start + CHUNK, len(out))
        for network in range(2):
            _apply_relu(embedding[start:], network, hidden[: stop - start])
            for step in range(start, stop):
                for column in range(0, generated[network].shape[1], LANES):
                    store(generated[network], step, column, load(vectors[network], 0, column, LANES))
            matmul_skip_zeros(hidden, weights[network], generated[network][start:stop], True, masks)
        for step in range(start, stop):
            products = zeros(LANES)
            for column in range(0, width, LANES):
                b1 = load(embedding, step, b1_column + column, LANES)
                b2_input = load(embedding, step, b1_column + width + column, LANES)
                mixed, _ = _compute_mixing_layer(values, w1, b1, step, column)
                products += mixed * _get_absolute(load(w2, step, column, LANES))
                products += maximum(b2_input, 0.0) * load(vectors[2], 0, column, LANES)
            out[step, 0] = reduce_sum(products)


@kernel
def backward(
    inputs: Arrays,
    weights: Arrays,  # the pair, transposed, and b2's
    workspace: Arrays,
    generated: Arrays,
    d_generated: Arrays,  # a workspace for CHUNK steps
    d_out: np.ndarray,
    d_inputs: Arrays,
    d_parameters: Arrays,  # zeros, shaped as the weights and then the vectors of `forward`
) -> None:
    (values, embedding), (hidden, masks), (w1, w2) = inputs, workspace, generated
    (d_values, d_embedding), (d_w1, d_w2) = d_inputs, d_generated
    b1_column, width = 2 * hidden.shape[1], w2.shape[1]
    for start in range(0, len(d_out), CHUNK):
        row_count = min(CHUNK, len(d_out) - start)
        for row in range(row_count):
            step = start + row
            gradient = d_out[step, 0]
            for column in range(0, width, LANES):
                b1 = load(embedding, step, b1_column + column, LANES)
                b2_input = load(embedding, step, b1_column + width + column, LANES)
                mixed, slope = _compute_mixing_layer(values, w1, b1, step, column)
                weight = load(w2, step, column, LANES)
                store(d_w2, row, column, _multiply_by_sign(gradient * mixed, weight))
                store(d_embedding, step, b1_column + column, gradient * _get_absolute(weight) * slope)
                d_b2_input = where_positive(b2_input, gradient * load(weights[2], 0, column, LANES))
                store(d_embedding, step, b1_column + width + column, d_b2_input)
                add_to(d_parameters[4], 0, column, gradient * maximum(b2_input, 0.0))
            for agent in range(values.shape[1]):
                products = zeros(LANES)
                for column in range(0, width, LANES):
                    d_total = load(d_embedding, step, b1_column + column, LANES)
                    weight = load(w1, step, agent * width + column, LANES)
                    products += d_total * _get_absolute(weight)
                    store(d_w1, row, agent * width + column, _multiply_by_sign(values[step, agent] * d_total, weight))
                d_values[step, agent] = reduce_sum(products)
        for network in range(2):
            _apply_relu(embedding[start:], network, hidden[:row_count])
            matmul_skip_zeros(hidden[:row_count].T, d_generated[network], d_parameters[network], True, masks)
            matmul(d_generated[network], weights[network], hidden[:row_count], False)  # now its own gradient
            for row in range(row_count):
                for column in range(0, d_generated[network].shape[1], LANES):
                    add_to(d_parameters[2 + network], 0, column, load(d_generated[network], row, column, LANES))
                for column in range(0, hidden.shape[1], LANES):
                    embedding_column = network * hidden.shape[1] + column
                    activation = load(embedding, start + row, embedding_column, LANES)
                    d_hidden = where_positive(activation, load(hidden, row, column, LANES))
                    store(d_embedding, start + row, embedding_column, d_hidden)
