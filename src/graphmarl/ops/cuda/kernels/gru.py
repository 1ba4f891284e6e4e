"""The GRU's loop over time. A program runs 16 lanes, and multiplies both their inputs and their states.

`saved` is [row, 5 * width]: the previous state, the reset gate, the update gate, the candidate, and the state's term of
the candidate. `d_gates` is [row, 4 * width], the gradients of the last four before their activations.
"""

import triton
import triton.language as tl

from graphmarl.ops.cuda.kernels.linear import sum_outer_products
from graphmarl.ops.cuda.kernels.tiles import (
    clear_rows,
    count_real_steps,
    load_lane_lengths,
    load_matrix,
    load_row,
    load_tile,
    store_column_sums,
    store_tile,
)

BLOCK_LANES = tl.constexpr(16)
PIPELINE_STAGES = tl.constexpr(5)  # A time's offset is loaded four iterations ahead, and its rows two ahead.
_PACKING = ["lengths", "time_offsets", "time_count", "step_count", "lane_count", "agent_count"]


@triton.jit
def _prepare_gates(
    weight: tl.tensor, width: tl.constexpr, column_count: tl.constexpr, block: tl.constexpr, preload: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return the three gates' [width, column_count] matrices of `weight` if `preload`, or else their addresses.

    Preloaded matrices stay in shared memory for the whole loop. Those that do not fit are loaded at each time.
    """
    reset, update, candidate = weight, weight + width * column_count, weight + 2 * width * column_count
    if preload:
        reset = _get_matrix(reset, width, column_count, block)
        update = _get_matrix(update, width, column_count, block)
        candidate = _get_matrix(candidate, width, column_count, block)
    return reset, update, candidate


@triton.jit
def _get_matrix(gate: tl.tensor, width: tl.constexpr, column_count: tl.constexpr, block: tl.constexpr) -> tl.tensor:
    """Return the matrix of a result of `_prepare_gates`."""
    if len(gate.shape) == 0:
        gate = load_matrix(gate, tl.arange(0, block), width, tl.arange(0, block), column_count)
    return gate


@triton.jit
def _project(
    values: tl.tensor,
    gate: tl.tensor,
    total: tl.tensor,
    width: tl.constexpr,
    column_count: tl.constexpr,
    precision: tl.constexpr,
) -> tl.tensor:
    """Return total + values gate^T."""
    matrix = _get_matrix(gate, width, column_count, values.shape[1])
    return tl.dot(values, tl.trans(matrix), total, input_precision=precision)


@triton.jit
def _backproject(
    gradient: tl.tensor,
    gate: tl.tensor,
    total: tl.tensor,
    width: tl.constexpr,
    column_count: tl.constexpr,
    precision: tl.constexpr,
) -> tl.tensor:
    """Return total + gradient gate."""
    return tl.dot(gradient, _get_matrix(gate, width, column_count, gradient.shape[1]), total, input_precision=precision)


@triton.jit(do_not_specialize=_PACKING)
def forward(
    x: tl.tensor,
    initial: tl.tensor,
    input_weight: tl.tensor,
    state_weight: tl.tensor,
    input_bias: tl.tensor,
    state_bias: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,  # or None
    lengths: tl.tensor,
    time_offsets: tl.tensor,
    time_count: tl.tensor,
    step_count: tl.tensor,
    lane_count: tl.tensor,
    agent_count: tl.tensor,
    feature_count: tl.constexpr,
    width: tl.constexpr,
    block: tl.constexpr,
    preload: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    lanes, lane_lengths = load_lane_lengths(lengths, lane_count, agent_count, BLOCK_LANES)
    units, zeros = tl.arange(0, block), tl.zeros([BLOCK_LANES, block], tl.float32)
    input_reset, input_update, input_candidate = _prepare_gates(input_weight, width, feature_count, block, preload)
    state_reset, state_update, state_candidate = _prepare_gates(state_weight, width, width, block, preload)
    reset_bias = zeros + load_row(input_bias, units, width) + load_row(state_bias, units, width)
    update_bias = zeros + load_row(input_bias + width, units, width) + load_row(state_bias + width, units, width)
    input_term_bias = zeros + load_row(input_bias + 2 * width, units, width)
    state_term_bias = zeros + load_row(state_bias + 2 * width, units, width)
    state = load_tile(initial, lanes, lanes < lane_count, width, units, width)
    for time in tl.range(tl.max(lane_lengths), num_stages=PIPELINE_STAGES if preload else 1):
        rows, row_mask = tl.load(time_offsets + time) * agent_count + lanes, time < lane_lengths
        inputs = load_tile(x, rows, row_mask, feature_count, units, feature_count)
        reset = _project(inputs, input_reset, reset_bias, width, feature_count, precision)
        update = _project(inputs, input_update, update_bias, width, feature_count, precision)
        input_term = _project(inputs, input_candidate, input_term_bias, width, feature_count, precision)
        reset = tl.sigmoid(_project(state, state_reset, reset, width, width, precision))
        update = tl.sigmoid(_project(state, state_update, update, width, width, precision))
        state_term = _project(state, state_candidate, state_term_bias, width, width, precision)
        candidate = 2 * tl.sigmoid(2 * (input_term + reset * state_term)) - 1  # tanh
        if saved is not None:
            store_tile(saved, rows, row_mask, 5 * width, units, width, state)
            store_tile(saved + width, rows, row_mask, 5 * width, units, width, reset)
            store_tile(saved + 2 * width, rows, row_mask, 5 * width, units, width, update)
            store_tile(saved + 3 * width, rows, row_mask, 5 * width, units, width, candidate)
            store_tile(saved + 4 * width, rows, row_mask, 5 * width, units, width, state_term)
        state = candidate + update * (state - candidate)
        store_tile(out, rows, row_mask, width, units, width, state)
    first_filler_row = count_real_steps(lengths, time_offsets, time_count, step_count) * agent_count
    clear_rows(out, first_filler_row, step_count * agent_count, width)


@triton.jit(do_not_specialize=_PACKING)
def backward(
    saved: tl.tensor,
    input_weight: tl.tensor,
    state_weight: tl.tensor,
    d_out: tl.tensor,
    d_gates: tl.tensor,
    d_x: tl.tensor,
    d_initial: tl.tensor,
    lengths: tl.tensor,
    time_offsets: tl.tensor,
    time_count: tl.tensor,
    step_count: tl.tensor,
    lane_count: tl.tensor,
    agent_count: tl.tensor,
    feature_count: tl.constexpr,
    width: tl.constexpr,
    block: tl.constexpr,
    preload: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    lanes, lane_lengths = load_lane_lengths(lengths, lane_count, agent_count, BLOCK_LANES)
    units, zeros = tl.arange(0, block), tl.zeros([BLOCK_LANES, block], tl.float32)
    input_reset, input_update, input_candidate = _prepare_gates(input_weight, width, feature_count, block, preload)
    state_reset, state_update, state_candidate = _prepare_gates(state_weight, width, width, block, preload)
    d_state, max_length = zeros, tl.max(lane_lengths)
    for index in tl.range(max_length, num_stages=PIPELINE_STAGES if preload else 1):
        time = max_length - 1 - index
        rows, row_mask = tl.load(time_offsets + time) * agent_count + lanes, time < lane_lengths
        state = load_tile(saved, rows, row_mask, 5 * width, units, width)
        reset = load_tile(saved + width, rows, row_mask, 5 * width, units, width)
        update = load_tile(saved + 2 * width, rows, row_mask, 5 * width, units, width)
        candidate = load_tile(saved + 3 * width, rows, row_mask, 5 * width, units, width)
        state_term = load_tile(saved + 4 * width, rows, row_mask, 5 * width, units, width)
        d_state += load_tile(d_out, rows, row_mask, width, units, width)
        d_candidate = d_state * (1 - update) * (1 - candidate * candidate)
        d_update = d_state * (state - candidate) * update * (1 - update)
        d_state_term = d_candidate * reset
        d_reset = d_state_term * state_term * (1 - reset)
        d_state = _backproject(d_reset, state_reset, d_state * update, width, width, precision)
        d_inputs = _backproject(d_reset, input_reset, zeros, width, feature_count, precision)
        d_state = _backproject(d_update, state_update, d_state, width, width, precision)
        d_inputs = _backproject(d_update, input_update, d_inputs, width, feature_count, precision)
        d_state = _backproject(d_state_term, state_candidate, d_state, width, width, precision)
        d_inputs = _backproject(d_candidate, input_candidate, d_inputs, width, feature_count, precision)
        store_tile(d_gates, rows, row_mask, 4 * width, units, width, d_reset)
        store_tile(d_gates + width, rows, row_mask, 4 * width, units, width, d_update)
        store_tile(d_gates + 2 * width, rows, row_mask, 4 * width, units, width, d_candidate)
        store_tile(d_gates + 3 * width, rows, row_mask, 4 * width, units, width, d_state_term)
        store_tile(d_x, rows, row_mask, feature_count, units, feature_count, d_inputs)
    store_tile(d_initial, lanes, lanes < lane_count, width, units, width, d_state)
    first_filler_row = count_real_steps(lengths, time_offsets, time_count, step_count) * agent_count
    clear_rows(d_x, first_filler_row, step_count * agent_count, feature_count)


@triton.jit(do_not_specialize=_PACKING)
def compute_parameter_gradients(
    x: tl.tensor,
    saved: tl.tensor,
    d_gates: tl.tensor,
    partial_sums: tl.tensor,  # [split, ...]: the gradients of weight_ih, weight_hh, bias_ih and bias_hh
    lengths: tl.tensor,
    time_offsets: tl.tensor,
    time_count: tl.tensor,
    step_count: tl.tensor,
    lane_count: tl.tensor,
    agent_count: tl.tensor,
    feature_count: tl.constexpr,
    width: tl.constexpr,
    block: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """Programs 0 to 2 on axis 0 take the gates of the input's parameters, and 3 to 5 those of the state's."""
    gate, is_state, units = tl.program_id(0) % 3, tl.program_id(0) // 3, tl.arange(0, block)
    row_count = count_real_steps(lengths, time_offsets, time_count, step_count) * agent_count
    if is_state == 1:
        inputs, stride, column_count = saved, 5 * width, width
    else:
        inputs, stride, column_count = x, feature_count, feature_count
    d_gates += (gate + is_state * (gate // 2)) * width
    d_weight, d_bias = sum_outer_products(
        inputs, stride, units, column_count, d_gates, None, 4 * width, units, width, row_count, precision
    )
    partial_sums += tl.program_id(1) * 3 * width * (feature_count + width + 2)
    weight_sums = partial_sums + (is_state * 3 * feature_count + gate * column_count) * width
    store_tile(weight_sums, units, units < width, column_count, units, column_count, d_weight)
    store_column_sums(partial_sums + (3 * (feature_count + width) + tl.program_id(0)) * width, units, width, d_bias)
