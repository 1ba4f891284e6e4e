"""A linear layer with its bias and ReLU fused, forward and backward.

Rows are processed in chunks, through `workspace` [CHUNK, padded], where `padded` is the output width rounded up to a
multiple of LANES. The input width must be such a multiple.
"""

import numpy as np

from graphmarl.jit import Arrays, kernel
from graphmarl.ops.cpu.kernels.matmul import matmul
from graphmarl.ops.cpu.kernels.simd import LANES, add_to, load, maximum, store, where_positive

CHUNK = 48


@kernel
def forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool, workspace: np.ndarray, out: np.ndarray
) -> None:
    """`weight` is [feature, padded] and `bias` [1, padded]. `out` needs LANES elements of padding after its end."""
    lower_bound = np.float32(0 if relu else -np.inf)
    for start in range(0, len(x), CHUNK):
        row_count = min(CHUNK, len(x) - start)
        matmul(x[start:], weight, workspace[:row_count], False)
        for row in range(row_count):
            for column in range(0, workspace.shape[1], LANES):  # the next row overwrites the excess
                store(
                    out,
                    start + row,
                    column,
                    maximum(load(workspace, row, column, LANES) + load(bias, 0, column, LANES), lower_bound),
                )


@kernel
def backward(tensors: Arrays, d_out: np.ndarray, relu: bool, workspace: np.ndarray, gradients: Arrays) -> None:
    """`tensors` are x, the [padded, feature] weight and the output.

    `gradients` are shaped as x, weight and bias in `forward`. The last two, and `workspace`, must be zeros.
    """
    (x, weight, out), (d_x, d_weight, d_bias) = tensors, gradients
    width = d_out.shape[1]
    aligned_width = width - width % LANES
    for start in range(0, len(x), CHUNK):
        row_count = min(CHUNK, len(x) - start)
        for row in range(row_count):
            for column in range(0, aligned_width, LANES):
                gradient = load(d_out, start + row, column, LANES)
                store(
                    workspace,
                    row,
                    column,
                    where_positive(load(out, start + row, column, LANES), gradient) if relu else gradient,
                )
            for column in range(aligned_width, width):
                workspace[row, column] = 0 if relu and out[start + row, column] <= 0 else d_out[start + row, column]
        for row in range(row_count):
            for column in range(0, workspace.shape[1], LANES):
                add_to(d_bias, 0, column, load(workspace, row, column, LANES))
        matmul(workspace, weight, d_x[start : start + row_count], False)
        matmul(x[start : start + row_count].T, workspace, d_weight, True)
