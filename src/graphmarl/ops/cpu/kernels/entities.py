"""The layers of a hyper policy network, forward and backward. They skip the features and entities that are zero.

A row is one agent at one step, and `entities` is [row, entity, feature] with any strides. `table` is
[feature + 1, hyper] with the bias last, and `hyper` is a multiple of BLOCK.

An embedding is `products @ weight`. A row of `products` holds, for each feature, the sum over the entities of that
feature times the hidden layer. The sums of the features themselves follow, padded to a multiple of LANES.
"""

import numpy as np

from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.ops.cpu.kernels.matmul import BLOCK, matmul
from graphmarl.ops.cpu.kernels.simd import (
    LANES,
    Vector,
    add_to,
    load,
    maximum,
    reduce_sum,
    store,
    where_positive,
    zeros,
)

CHUNK = 48  # rows in one matrix product


@jit_inline
def _compute_hidden(x: np.ndarray, entity: int, table: np.ndarray, column: int) -> Vector:
    """Return BLOCK units of the hidden layer of one of the [entity, feature] `x`."""
    total = load(table, len(table) - 1, column, BLOCK)
    for feature in range(np.uint64(x.shape[1])):
        total += x[np.uint64(entity), feature] * load(table, feature, column, BLOCK)
    return maximum(total, 0.0)


@jit_inline
def _copy_visible(x: np.ndarray, visible: np.ndarray) -> int:
    """Copy the entities of `x` that are not all zeros to the start of `visible`, and return their count."""
    count = np.uint64(0)
    for entity in range(np.uint64(len(x))):
        is_visible = False
        for feature in range(np.uint64(x.shape[1])):
            visible[count, feature] = x[entity, feature]
            is_visible |= x[entity, feature] != 0
        count += np.uint64(is_visible)
    return int(count)


@jit_inline
def _fill_chunk(entities: np.ndarray, start: int, table: np.ndarray, workspace: Arrays) -> tuple[int, int]:
    """Fill the workspace from the rows after `start` that see an entity. Return their count and the next start."""
    rows, counts, visible, hidden, products = workspace
    (_, entity_count, feature_count), hyper, size = entities.shape, table.shape[1], 0
    while start < len(entities) and size < CHUNK:
        x, first = visible[size], size * entity_count
        count = _copy_visible(entities[start], x)
        if count:
            rows[size], counts[size] = start, count
            for column in range(0, hyper, BLOCK):
                for entity in range(count):
                    store(hidden, first + entity, column, _compute_hidden(x, entity, table, column))
                for feature in range(feature_count):
                    total, feature_sum = zeros(BLOCK), np.float32(0)
                    for entity in range(count):
                        value = x[np.uint64(entity), np.uint64(feature)]
                        total += value * load(hidden, first + entity, column, BLOCK)
                        feature_sum += value
                    store(products, size, feature * hyper + column, total)
                    products[size, feature_count * hyper + feature] = feature_sum
            size += 1
        start += 1
    return size, start


@kernel
def embed_forward(
    entities: np.ndarray, table: np.ndarray, weight: np.ndarray, workspace: Arrays, chunk: np.ndarray, out: np.ndarray
) -> None:
    """Write the [row, out] `out`, which must be zeros. `chunk` is a [CHUNK, out] buffer.

    `workspace` is rows [CHUNK], counts [CHUNK], visible [CHUNK, entity, feature], hidden [CHUNK * entity, hyper] and
    products [CHUNK, len(weight)] of zeros.
    """
    rows, products, start = workspace[0], workspace[4], 0
    while start < len(entities):
        size, start = _fill_chunk(entities, start, table, workspace)
        matmul(products[:size], weight, chunk[:size], False)
        for index in range(size):
            for column in range(0, out.shape[1], LANES):
                store(out, rows[index], column, load(chunk, index, column, LANES))


@kernel
def embed_backward(
    entities: np.ndarray, parameters: Arrays, workspace: Arrays, buffers: Arrays, d_out: np.ndarray, gradients: Arrays
) -> None:
    """`parameters` are `table` and the transposed weight, and `gradients` are zeros in the shapes of the originals.

    `buffers` are [CHUNK, out], and [CHUNK, len(weight)] for the gradient of the products.
    """
    (table, transposed_weight), (chunk, d_products), (d_table, d_weight) = parameters, buffers, gradients
    rows, counts, visible, hidden, products = workspace
    (_, entity_count, feature_count), hyper, start = entities.shape, table.shape[1], 0
    while start < len(entities):
        size, start = _fill_chunk(entities, start, table, workspace)
        for index in range(size):
            for column in range(0, d_out.shape[1], LANES):
                store(chunk, index, column, load(d_out, rows[index], column, LANES))
        matmul(products[:size].T, chunk, d_weight, True)
        matmul(chunk[:size], transposed_weight, d_products[:size], False)
        for index in range(size):
            x, first = visible[index], index * entity_count
            for column in range(0, hyper, BLOCK):
                for entity in range(counts[index]):  # the hidden layer's gradient replaces it
                    total = zeros(BLOCK)
                    for feature in range(feature_count):
                        value = x[np.uint64(entity), np.uint64(feature)]
                        total += value * load(d_products, index, feature * hyper + column, BLOCK)
                    gradient = where_positive(load(hidden, first + entity, column, BLOCK), total)
                    store(hidden, first + entity, column, gradient)
                    add_to(d_table, feature_count, column, gradient)
                for feature in range(feature_count):
                    total = load(d_table, feature, column, BLOCK)
                    for entity in range(counts[index]):
                        total += x[np.uint64(entity), np.uint64(feature)] * load(hidden, first + entity, column, BLOCK)
                    store(d_table, feature, column, total)


@kernel
def score_forward(entities: np.ndarray, table: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """`queries` is [row, hyper + 1], and `out` is [row, entity]."""
    hyper = table.shape[1]
    for row in range(len(entities)):
        x, unseen_score = entities[row], queries[row, hyper]
        for column in range(0, hyper, BLOCK):
            hidden = maximum(load(table, len(table) - 1, column, BLOCK), 0.0)
            unseen_score += reduce_sum(hidden * load(queries, row, column, BLOCK))
        for entity in range(np.uint64(len(x))):
            is_visible = False
            for feature in range(np.uint64(x.shape[1])):
                is_visible |= x[entity, feature] != 0
            score = queries[row, hyper] if is_visible else unseen_score
            for column in range(0, hyper * is_visible, BLOCK):
                score += reduce_sum(_compute_hidden(x, entity, table, column) * load(queries, row, column, BLOCK))
            out[row, entity] = score


@kernel
def score_backward(
    entities: np.ndarray, table: np.ndarray, queries: np.ndarray, d_out: np.ndarray, gradients: Arrays
) -> None:
    """`gradients` are zeros, for `table` and `queries`. In Q-learning, at most one entity of a row has a gradient."""
    (d_table, d_queries), hyper = gradients, table.shape[1]
    for row in range(len(entities)):
        x = entities[row]
        for entity in range(len(x)):
            d_score = d_out[row, entity]
            if d_score == 0:
                continue
            d_queries[row, hyper] += d_score
            for column in range(0, hyper, BLOCK):
                hidden = _compute_hidden(x, entity, table, column)
                add_to(d_queries, row, column, d_score * hidden)
                d_hidden = where_positive(hidden, d_score * load(queries, row, column, BLOCK))
                add_to(d_table, len(table) - 1, column, d_hidden)
                for feature in range(x.shape[1]):
                    add_to(d_table, feature, column, x[entity, feature] * d_hidden)
