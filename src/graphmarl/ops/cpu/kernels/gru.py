"""A GRU's loop over packed time, with its gates fused, forward and backward.

A row is one agent at one step, and `row_counts` [time] has the number of rows at each time. Row r reads
`inputs[row_indices[r]]`. Inputs are projected at their first use, so that the result is in the CPU cache: those of time
t run from `input_offsets[t]` to `input_offsets[t + 1]`. Gates are in torch's order (reset, update, candidate), and
widths are multiples of LANES.
"""

import numpy as np

from graphmarl.jit import Arrays, kernel
from graphmarl.ops.cpu.kernels.matmul import matmul, matmul_skip_zeros
from graphmarl.ops.cpu.kernels.simd import LANES, add_to, load, sigmoid, store, tanh


@kernel
def forward(
    layout: Arrays,  # row_indices, row_counts, and input_offsets, which this fills
    inputs: np.ndarray,  # [input, feature]
    initial: np.ndarray,  # [lane, hidden]
    parameters: Arrays,  # input and state weights [..., 3 * hidden]; bias [1, 4 * hidden], two for the candidate
    workspace: Arrays,  # [input, 3 * hidden], [lane, 3 * hidden] and masks [input + feature]
    out: np.ndarray,  # [row, hidden]
    saved: np.ndarray,  # [row, 4 * hidden] for the backward pass, or no rows
) -> None:
    row_indices, row_counts, input_offsets = layout
    input_weight, state_weight, bias = parameters
    projected, product, masks = workspace
    width = out.shape[1]
    start, previous, input_offsets[0] = 0, initial, 0
    for time, row_count in enumerate(row_counts):
        input_offsets[time + 1] = input_offsets[time]
        for row in range(start, start + row_count):
            input_offsets[time + 1] = max(input_offsets[time + 1], row_indices[row] + 1)
        new_inputs = slice(input_offsets[time], input_offsets[time + 1])
        matmul_skip_zeros(inputs[new_inputs], input_weight, projected[new_inputs], False, masks)
        matmul(previous, state_weight, product[:row_count], False)
        # Two passes, because short independent chains have more instruction-level parallelism.
        for lane in range(row_count):
            input_row = row_indices[start + lane]
            for column in range(0, 2 * width, LANES):
                gate = load(projected, input_row, column, LANES) + load(product, lane, column, LANES)
                store(product, lane, column, sigmoid(gate + load(bias, 0, column, LANES)))
        for lane in range(row_count):
            row = start + lane
            input_row = row_indices[row]
            for column in range(0, width, LANES):
                second_column, third_column, fourth_column = column + width, column + 2 * width, column + 3 * width
                reset, update = load(product, lane, column, LANES), load(product, lane, second_column, LANES)
                state_term = load(product, lane, third_column, LANES) + load(bias, 0, fourth_column, LANES)
                input_term = load(projected, input_row, third_column, LANES) + load(bias, 0, third_column, LANES)
                candidate = tanh(input_term + reset * state_term)
                store(out, row, column, candidate + update * (load(previous, lane, column, LANES) - candidate))
                if len(saved):
                    store(saved, row, column, reset)
                    store(saved, row, second_column, update)
                    store(saved, row, third_column, candidate)
                    store(saved, row, fourth_column, state_term)
        previous = out[start : start + row_count]
        start += row_count


@kernel
def backward(
    layout: Arrays,
    tensors: Arrays,  # inputs, initial, input and state weights [3 * hidden, ...], out, saved
    d_out: np.ndarray,
    workspace: Arrays,  # as in `forward`
    has_gradient: np.ndarray,  # [input] False
    gradients: Arrays,  # zeros, shaped as the inputs, `initial` and the parameters of `forward`
) -> None:
    row_indices, row_counts, input_offsets = layout
    inputs, initial, input_weight, state_weight, out, saved = tensors
    d_projected, d_product, masks = workspace
    d_inputs, d_state, d_input_weight, d_state_weight, d_bias = gradients
    width = out.shape[1]
    start = len(out)
    for time in range(len(row_counts) - 1, -1, -1):
        row_count = row_counts[time]
        start -= row_count
        previous = out[start - row_counts[time - 1] : start] if time else initial
        for lane in range(row_count):
            row = start + lane
            input_row = row_indices[row]
            if not has_gradient[input_row]:
                d_projected[input_row], has_gradient[input_row] = 0, True
            for column in range(0, width, LANES):
                second_column, third_column, fourth_column = column + width, column + 2 * width, column + 3 * width
                reset, update = load(saved, row, column, LANES), load(saved, row, second_column, LANES)
                candidate, state_term = load(saved, row, third_column, LANES), load(saved, row, fourth_column, LANES)
                d_hidden = load(d_out, row, column, LANES) + load(d_state, lane, column, LANES)
                d_candidate = d_hidden * (1 - update) * (1 - candidate * candidate)
                d_update = d_hidden * (load(previous, lane, column, LANES) - candidate) * update * (1 - update)
                d_state_term = d_candidate * reset
                d_reset = d_state_term * state_term * (1 - reset)
                store(d_state, lane, column, d_hidden * update)
                store(d_product, lane, column, d_reset)
                store(d_product, lane, second_column, d_update)
                store(d_product, lane, third_column, d_state_term)
                add_to(d_projected, input_row, column, d_reset)
                add_to(d_projected, input_row, second_column, d_update)
                add_to(d_projected, input_row, third_column, d_candidate)
                add_to(d_bias, 0, column, d_reset)
                add_to(d_bias, 0, second_column, d_update)
                add_to(d_bias, 0, third_column, d_candidate)
                add_to(d_bias, 0, fourth_column, d_state_term)
        matmul(d_product[:row_count], state_weight, d_state[:row_count], True)
        matmul(previous[:row_count].T, d_product, d_state_weight, True)
        # No earlier time reads these inputs, so their gradient is complete.
        for input_row in range(input_offsets[time], input_offsets[time + 1]):
            if not has_gradient[input_row]:
                d_projected[input_row] = 0
        new_inputs = slice(input_offsets[time], input_offsets[time + 1])
        matmul(d_projected[new_inputs], input_weight, d_inputs[new_inputs], False)
        matmul_skip_zeros(inputs[new_inputs].T, d_projected[new_inputs], d_input_weight, True, masks)
