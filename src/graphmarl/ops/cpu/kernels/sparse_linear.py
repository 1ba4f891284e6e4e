"""A linear layer over sparse rows, whose `entries` are their row ranges, columns and values.

Weights are [feature + 1, out], with the bias last, and `out` is a multiple of BLOCK.
"""

import numpy as np

from graphmarl.jit import Arrays, kernel
from graphmarl.ops.cpu.kernels.matmul import BLOCK, MASK_BITS, matmul_masked
from graphmarl.ops.cpu.kernels.simd import add_to, load, maximum, store, where_positive

CHUNK = MASK_BITS


@kernel
def forward(entries: Arrays, weight: np.ndarray, relu: bool, out: np.ndarray) -> None:
    row_ranges, columns, values = entries
    for block in range(0, out.shape[1], BLOCK):
        for row in range(len(row_ranges)):
            total = load(weight, len(weight) - 1, block, BLOCK)
            for entry in range(np.uint64(row_ranges[row, 0]), np.uint64(row_ranges[row, 1])):
                total += values[entry] * load(weight, columns[entry], block, BLOCK)
            store(out, row, block, maximum(total, 0.0) if relu else total)


@kernel
def backward(
    entries: Arrays, out: np.ndarray, relu: bool, d_out: np.ndarray, workspace: Arrays, d_weight: np.ndarray
) -> None:
    """Add the gradient to `d_weight`. `workspace` is [feature, CHUNK], masks [feature], and [CHUNK, out].

    Transposing CHUNK rows first lets each feature's sums stay in registers.
    """
    (row_ranges, columns, values), (transposed_chunk, masks, d_sums) = entries, workspace
    for start in range(0, len(row_ranges), CHUNK):
        masks[:] = 0
        for row in range(min(CHUNK, len(row_ranges) - start)):
            for entry in range(np.uint64(row_ranges[start + row, 0]), np.uint64(row_ranges[start + row, 1])):
                transposed_chunk[columns[entry], np.uint64(row)] = values[entry]
                masks[columns[entry]] |= np.uint64(1) << np.uint64(row)
            for block in range(0, d_out.shape[1], BLOCK):
                gradient = load(d_out, start + row, block, BLOCK)
                gradient = where_positive(load(out, start + row, block, BLOCK), gradient) if relu else gradient
                store(d_sums, row, block, gradient)
                add_to(d_weight, len(d_weight) - 1, block, gradient)
        matmul_masked(transposed_chunk, d_sums, d_weight[:-1], True, masks)
