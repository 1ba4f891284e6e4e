"""Linear layers over many rows, whose widths need not be aligned."""

import triton
import triton.language as tl

from graphmarl.ops.cuda.kernels.tiles import (
    apply_relu,
    load_gradient,
    load_row,
    load_tile,
    store_column_sums,
    store_tile,
)


@triton.jit(do_not_specialize=["row_count"])
def multiply(
    x: tl.tensor,  # [row, feature]
    relu_out: tl.tensor,  # if `x` is the gradient of a ReLU's output, that output; otherwise None
    weight: tl.tensor,  # [out, feature], strided
    bias: tl.tensor,  # or None
    out: tl.tensor,
    row_count: tl.tensor,
    feature_count: tl.tensor,
    width: tl.tensor,
    x_stride: tl.tensor,
    weight_out_stride: tl.tensor,
    weight_feature_stride: tl.tensor,
    relu: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """out = x weight^T + bias. Consecutive programs share rows, so `x` is read from memory once."""
    column_blocks = tl.cdiv(width, block_width)
    rows = tl.program_id(0) // column_blocks * block_rows + tl.arange(0, block_rows)
    columns = tl.program_id(0) % column_blocks * block_width + tl.arange(0, block_width)
    total = tl.zeros([block_rows, block_width], tl.float32)
    for start in range(0, feature_count, 32):
        features = start + tl.arange(0, 32)
        inputs = load_gradient(x, relu_out, rows, rows < row_count, x_stride, features, feature_count)
        pointers = weight + features[:, None] * weight_feature_stride + columns[None, :] * weight_out_stride
        weights = tl.load(pointers, (features < feature_count)[:, None] & (columns < width)[None, :], 0.0)
        total = tl.dot(inputs, weights, total, input_precision=precision)
    if bias is not None:
        total += load_row(bias, columns, width)
    if relu:
        total = apply_relu(total)
    store_tile(out, rows, rows < row_count, width, columns, width, total)


@triton.jit
def sum_outer_products(
    x: tl.tensor,
    x_stride: tl.tensor,
    features: tl.tensor,
    feature_count: tl.tensor,
    d_out: tl.tensor,
    relu_out: tl.tensor,
    d_out_stride: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    row_count: tl.tensor,
    precision: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Sum over the rows of one split, which is the program's index on axis 1.

    Returns:
        A [column, feature] tile of a weight's gradient, and a tile whose column sums are the bias's gradient.
    """
    d_weight = tl.zeros([columns.shape[0], features.shape[0]], tl.float32)
    d_bias = tl.zeros([32, columns.shape[0]], tl.float32)
    for start in range(tl.program_id(1) * 32, row_count, tl.num_programs(1) * 32):
        rows = start + tl.arange(0, 32)
        gradient = load_gradient(d_out, relu_out, rows, rows < row_count, d_out_stride, columns, width)
        inputs = load_tile(x, rows, rows < row_count, x_stride, features, feature_count)
        d_weight = tl.dot(tl.trans(gradient), inputs, d_weight, input_precision=precision)
        d_bias += gradient
    return d_weight, d_bias


@triton.jit(do_not_specialize=["row_count"])
def compute_parameter_gradients(
    x: tl.tensor,
    d_out: tl.tensor,
    relu_out: tl.tensor,
    partial_sums: tl.tensor,  # [split, (feature + 1) * out]: the weight's gradient, then the bias's
    row_count: tl.tensor,
    feature_count: tl.tensor,
    width: tl.tensor,
    x_stride: tl.tensor,
    weight_out_stride: tl.tensor,
    weight_feature_stride: tl.tensor,
    block_width: tl.constexpr,
    block_features: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    feature_blocks = tl.cdiv(feature_count, block_features)
    feature_block = tl.program_id(0) % feature_blocks
    features = feature_block * block_features + tl.arange(0, block_features)
    columns = tl.program_id(0) // feature_blocks * block_width + tl.arange(0, block_width)
    d_weight, d_bias = sum_outer_products(
        x, x_stride, features, feature_count, d_out, relu_out, width, columns, width, row_count, precision
    )
    partial_sums += tl.program_id(1).to(tl.int64) * (feature_count + 1) * width
    pointers = partial_sums + columns[:, None] * weight_out_stride + features[None, :] * weight_feature_stride
    tl.store(pointers, d_weight, (columns < width)[:, None] & (features < feature_count)[None, :])
    if feature_block == 0:
        store_column_sums(partial_sums + feature_count * width, columns, width, d_bias)
