"""Device functions that index, load and store tiles. Masked elements load as zeros."""

import triton
import triton.language as tl


@triton.jit
def load_tile(
    matrix: tl.tensor, rows: tl.tensor, row_mask: tl.tensor, stride: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Load the `rows` in `row_mask` and the `columns` below `width`. `stride` is the distance between rows."""
    pointers = matrix + rows.to(tl.int64)[:, None] * stride + columns[None, :]
    return tl.load(pointers, row_mask[:, None] & (columns < width)[None, :], 0.0)


@triton.jit
def store_tile(
    matrix: tl.tensor,
    rows: tl.tensor,
    row_mask: tl.tensor,
    stride: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    values: tl.tensor,
) -> None:
    """Store `values` at the elements that `load_tile` reads."""
    pointers = matrix + rows.to(tl.int64)[:, None] * stride + columns[None, :]
    tl.store(pointers, values, row_mask[:, None] & (columns < width)[None, :])


@triton.jit
def load_matrix(
    matrix: tl.tensor, rows: tl.tensor, height: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Load a whole [height, width] matrix, padded with zeros."""
    return load_tile(matrix, rows, rows < height, width, columns, width)


@triton.jit
def load_row(vector: tl.tensor, columns: tl.tensor, width: tl.tensor) -> tl.tensor:
    """Load a vector as a [1, column] tile."""
    return tl.load(vector + columns, columns < width, 0.0)[None, :]


@triton.jit
def store_column_sums(vector: tl.tensor, columns: tl.tensor, width: tl.tensor, values: tl.tensor) -> None:
    tl.store(vector + columns, tl.sum(values, 0), columns < width)


@triton.jit
def load_gradient(
    d_out: tl.tensor,
    relu_out: tl.tensor,
    rows: tl.tensor,
    row_mask: tl.tensor,
    stride: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
) -> tl.tensor:
    """`load_tile` of `d_out`, backpropagated through the ReLU whose output is `relu_out`, unless that is None."""
    gradient = load_tile(d_out, rows, row_mask, stride, columns, width)
    if relu_out is not None:
        gradient = tl.where(load_tile(relu_out, rows, row_mask, stride, columns, width) > 0, gradient, 0.0)
    return gradient


@triton.jit
def apply_relu(x: tl.tensor) -> tl.tensor:
    """Like torch's ReLU and unlike `tl.maximum`, this propagates NaN, so that divergence is detected."""
    return tl.where(x < 0, 0.0, x)


@triton.jit
def apply_softmax(logits: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Normalize each row over its elements in `mask`, of which there must be at least one."""
    logits = tl.where(mask, logits, -float("inf"))
    exponentials = tl.exp(logits - tl.max(logits, 1)[:, None])
    return exponentials * (1 / tl.sum(exponentials, 1))[:, None]


@triton.jit
def backpropagate_softmax(weights: tl.tensor, d_weights: tl.tensor) -> tl.tensor:
    return weights * (d_weights - tl.sum(weights * d_weights, 1)[:, None])


@triton.jit
def locate_teams(
    block: tl.tensor, step_count: tl.tensor, agent_count: tl.tensor, block_rows: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return the rows, row mask, steps and agents of tile `block`, which holds as many whole teams as fit."""
    indices, team_count = tl.arange(0, block_rows), block_rows // agent_count
    teams, first_step = indices // agent_count, block * team_count
    steps = first_step + teams
    return first_step * agent_count + indices, (teams < team_count) & (steps < step_count), steps, indices % agent_count


@triton.jit
def load_edges(
    senders: tl.tensor, row_mask: tl.tensor, steps: tl.tensor, agents: tl.tensor, agent_count: tl.tensor
) -> tl.tensor:
    """Return a tile's block-diagonal [receiver, sender] edges. `senders` points to each row's [agent] bool vector.

    The vectors are first reduced to bit masks. A `tl.dot` operand that depends elementwise on a load of bytes gets the
    layout of 8-bit operands, which Triton 3.9 fails to compile.
    """
    columns = tl.arange(0, steps.shape[0])[None, :]
    flags = tl.load(senders[:, None] + columns, row_mask[:, None] & (columns < agent_count), 0)
    bit_masks = tl.sum(flags.to(tl.int64) << columns, 1)
    return ((bit_masks[:, None] >> agents[None, :]) & 1 != 0) & (steps[:, None] == steps[None, :])


@triton.jit
def load_lane_lengths(
    lengths: tl.tensor, lane_count: tl.tensor, lanes_per_sequence: tl.tensor, block_lanes: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return this program's lanes and their sequences' lengths.

    A lane is one agent or one column of a sequence. At time t its row is `time_offsets[t] * lanes_per_sequence + lane`.
    """
    lanes = tl.program_id(0) * block_lanes + tl.arange(0, block_lanes)
    return lanes, tl.load(lengths + lanes // lanes_per_sequence, lanes < lane_count, 0).to(tl.int32)


@triton.jit
def count_real_steps(
    lengths: tl.tensor, time_offsets: tl.tensor, time_count: tl.tensor, step_count: tl.tensor
) -> tl.tensor:
    """Return the index of a packing's first filler step, which is `step_count` if it has none."""
    max_length = tl.load(lengths)
    return tl.load(time_offsets + max_length, max_length < time_count, step_count).to(tl.int32)


@triton.jit
def clear_rows(matrix: tl.tensor, start: tl.tensor, stop: tl.tensor, width: tl.tensor) -> None:
    """Zero the rows from `start` to `stop`. All programs on axis 0 share the work."""
    end = stop.to(tl.int64) * width
    for offset in range(start.to(tl.int64) * width + tl.program_id(0) * 1024, end, tl.num_programs(0) * 1024):
        indices = offset + tl.arange(0, 1024)
        tl.store(matrix + indices, 0.0, indices < end)
