"""QMIX's mixing network with its hypernetworks' second layers. The mixing weights never leave the registers."""

import triton
import triton.language as tl

from graphmarl.ops.cuda.kernels.tiles import apply_relu, load_matrix, load_row, load_tile, store_column_sums, store_tile

_SIZES = ["step_count", "agent_count"]


@triton.jit
def _apply_layer(
    inputs: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    units: tl.tensor,
    width: tl.constexpr,
    hidden_size: tl.constexpr,
    precision: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return inputs weight^T + bias, and the [width, hidden_size] matrix at `weight`."""
    matrix = load_matrix(weight, units, width, tl.arange(0, inputs.shape[1]), hidden_size)
    return tl.dot(inputs, tl.trans(matrix), input_precision=precision) + load_row(bias, units, width), matrix


@triton.jit
def _backpropagate_layer(
    inputs: tl.tensor,
    signed: tl.tensor,
    d_absolute: tl.tensor,
    d_weight: tl.tensor,
    d_bias: tl.tensor,
    width: tl.constexpr,
    hidden_size: tl.constexpr,
    precision: tl.constexpr,
) -> tl.tensor:
    """Store the gradients of the layer whose output is `signed`, given that of |signed|. Return that of `signed`."""
    units, hidden_units = tl.arange(0, signed.shape[1]), tl.arange(0, inputs.shape[1])
    gradient = tl.where(signed > 0, d_absolute, tl.where(signed < 0, -d_absolute, 0.0))
    d_matrix = tl.dot(tl.trans(gradient), inputs, input_precision=precision)
    store_tile(d_weight, units, units < width, hidden_size, hidden_units, hidden_size, d_matrix)
    store_column_sums(d_bias, units, width, gradient)
    return gradient


@triton.jit(do_not_specialize=_SIZES)
def forward(
    values: tl.tensor,
    embedding: tl.tensor,
    w1_weight: tl.tensor,
    w2_weight: tl.tensor,
    b2_weight: tl.tensor,
    w1_bias: tl.tensor,
    w2_bias: tl.tensor,
    b2_bias: tl.tensor,
    mixed: tl.tensor,  # [step, width], the output of the ELU
    out: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    width: tl.constexpr,
    hidden_size: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
    block_hidden: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * block_rows + tl.arange(0, block_rows)
    row_mask, units, hidden_units = rows < step_count, tl.arange(0, block_width), tl.arange(0, block_hidden)
    stride: tl.constexpr = 2 * (hidden_size + width)
    w1_input = apply_relu(load_tile(embedding, rows, row_mask, stride, hidden_units, hidden_size))
    total = load_tile(embedding + 2 * hidden_size, rows, row_mask, stride, units, width)
    for agent in range(agent_count):
        weight, bias = w1_weight + agent * width * hidden_size, w1_bias + agent * width
        w1, _matrix = _apply_layer(w1_input, weight, bias, units, width, hidden_size, precision)
        total += tl.load(values + rows * agent_count + agent, row_mask, 0.0)[:, None] * tl.abs(w1)
    activations = tl.where(total > 0, total, tl.exp(total) - 1)
    store_tile(mixed, rows, row_mask, width, units, width, activations)
    w2_input = apply_relu(load_tile(embedding + hidden_size, rows, row_mask, stride, hidden_units, hidden_size))
    w2, _ = _apply_layer(w2_input, w2_weight, w2_bias, units, width, hidden_size, precision)
    b2_input = apply_relu(load_tile(embedding + 2 * hidden_size + width, rows, row_mask, stride, units, width))
    terms = activations * tl.abs(w2) + b2_input * load_row(b2_weight, units, width)
    tl.store(out + rows, tl.sum(terms, 1) + tl.load(b2_bias), row_mask)


@triton.jit(do_not_specialize=_SIZES)
def backward(
    values: tl.tensor,
    embedding: tl.tensor,
    w1_weight: tl.tensor,
    w2_weight: tl.tensor,
    b2_weight: tl.tensor,
    w1_bias: tl.tensor,
    w2_bias: tl.tensor,
    mixed: tl.tensor,
    d_out: tl.tensor,
    d_values: tl.tensor,
    d_embedding: tl.tensor,
    partial_sums: tl.tensor,  # [program, ...]: the gradients of the three weights, then of the three biases
    step_count: tl.tensor,
    agent_count: tl.tensor,
    width: tl.constexpr,
    hidden_size: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
    block_hidden: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * block_rows + tl.arange(0, block_rows)
    row_mask, units, hidden_units = rows < step_count, tl.arange(0, block_width), tl.arange(0, block_hidden)
    stride: tl.constexpr = 2 * (hidden_size + width)
    # w2's layer follows the agents' parts of w1's, and has the same shape as each.
    layer_size, layer_count = width * hidden_size, agent_count + 1
    d_weights = partial_sums + tl.program_id(0).to(tl.int64) * (layer_count * (layer_size + width) + width + 1)
    d_biases = d_weights + layer_count * layer_size + width
    d_result = tl.load(d_out + rows, row_mask, 0.0)
    gradient = d_result[:, None]

    b2_offset: tl.constexpr = 2 * hidden_size + width
    b2_input = apply_relu(load_tile(embedding + b2_offset, rows, row_mask, stride, units, width))
    d_b2_input = tl.where(b2_input > 0, gradient * load_row(b2_weight, units, width), 0.0)
    store_tile(d_embedding + b2_offset, rows, row_mask, stride, units, width, d_b2_input)
    store_column_sums(d_weights + layer_count * layer_size, units, width, gradient * b2_input)
    tl.store(d_biases + layer_count * width, tl.sum(d_result))

    activations = load_tile(mixed, rows, row_mask, width, units, width)
    w2_input = apply_relu(load_tile(embedding + hidden_size, rows, row_mask, stride, hidden_units, hidden_size))
    w2, matrix = _apply_layer(w2_input, w2_weight, w2_bias, units, width, hidden_size, precision)
    d_weight, d_bias = d_weights + agent_count * layer_size, d_biases + agent_count * width
    d_w2 = _backpropagate_layer(w2_input, w2, gradient * activations, d_weight, d_bias, width, hidden_size, precision)
    d_w2_input = tl.where(w2_input > 0, tl.dot(d_w2, matrix, input_precision=precision), 0.0)
    store_tile(d_embedding + hidden_size, rows, row_mask, stride, hidden_units, hidden_size, d_w2_input)

    d_total = gradient * tl.abs(w2) * tl.where(activations > 0, 1.0, activations + 1)
    store_tile(d_embedding + 2 * hidden_size, rows, row_mask, stride, units, width, d_total)
    w1_input = apply_relu(load_tile(embedding, rows, row_mask, stride, hidden_units, hidden_size))
    d_w1_input = tl.zeros([block_rows, block_hidden], tl.float32)
    for agent in range(agent_count):
        weight_offset, bias_offset, value_offsets = agent * layer_size, agent * width, rows * agent_count + agent
        w1, w1_matrix = _apply_layer(
            w1_input, w1_weight + weight_offset, w1_bias + bias_offset, units, width, hidden_size, precision
        )
        tl.store(d_values + value_offsets, tl.sum(d_total * tl.abs(w1), 1), row_mask)
        d_absolute = d_total * tl.load(values + value_offsets, row_mask, 0.0)[:, None]
        d_w1 = _backpropagate_layer(
            w1_input, w1, d_absolute, d_weights + weight_offset, d_biases + bias_offset, width, hidden_size, precision
        )
        d_w1_input = tl.dot(d_w1, w1_matrix, d_w1_input, input_precision=precision)
    store_tile(d_embedding, rows, row_mask, stride, hidden_units, hidden_size, tl.where(w1_input > 0, d_w1_input, 0.0))
