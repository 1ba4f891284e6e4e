"""Relational convolution by agent type. A program takes a tile of whole teams.

The mean message of each sender type is a multiplication by a block-diagonal matrix of zeros and ones. It is then
multiplied by the weight of each receiver type, with the rows of the other receivers masked.
"""

import triton
import triton.language as tl

from graphmarl.ops.cuda.kernels.tiles import (
    apply_relu,
    load_edges,
    load_gradient,
    load_matrix,
    load_row,
    load_tile,
    locate_teams,
    store_column_sums,
    store_tile,
)

_TEAMS = ["alive", "alive_stride", "agent_types", "type_stride", "step_count", "agent_count", "type_count"]


@triton.jit
def _load_teams(
    block: tl.tensor,
    alive: tl.tensor,
    alive_stride: tl.tensor,
    agent_types: tl.tensor,
    type_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    block_rows: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Return the rows, row mask and types of tile `block`, and the [receiver, sender] edges."""
    rows, row_mask, steps, agents = locate_teams(block, step_count, agent_count, block_rows)
    types = tl.load(agent_types + steps.to(tl.int64) * type_stride + agents, row_mask, 0).to(tl.int32)
    edges = load_edges(alive + steps.to(tl.int64) * alive_stride, row_mask, steps, agents, agent_count)
    return rows, row_mask, types, edges & (rows[:, None] != rows[None, :])


@triton.jit
def _select_senders(edges: tl.tensor, types: tl.tensor, sender_type: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the `edges` from `sender_type` as zeros and ones, and the [receiver, 1] reciprocals of their counts."""
    senders = tl.where(edges & (types == sender_type)[None, :], 1.0, 0.0)
    return senders, (1 / tl.maximum(tl.sum(senders, 1), 1.0))[:, None]


@triton.jit(do_not_specialize=_TEAMS)
def forward(
    x: tl.tensor,
    weight: tl.tensor,
    root: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    relu: tl.constexpr,
    alive: tl.tensor,
    alive_stride: tl.tensor,
    agent_types: tl.tensor,
    type_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    type_count: tl.tensor,
    feature_count: tl.constexpr,
    width: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    rows, row_mask, types, edges = _load_teams(
        tl.program_id(0), alive, alive_stride, agent_types, type_stride, step_count, agent_count, block_rows
    )
    units = tl.arange(0, block_width)
    inputs = load_tile(x, rows, row_mask, feature_count, units, feature_count)
    total = tl.dot(inputs, load_matrix(root, units, feature_count, units, width), input_precision=precision)
    for sender_type in range(type_count):
        senders, scale = _select_senders(edges, types, sender_type)
        means = tl.dot(senders, inputs, input_precision=precision) * scale
        for receiver_type in range(type_count):
            offset = (sender_type * type_count + receiver_type) * feature_count * width
            matrix = load_matrix(weight + offset, units, feature_count, units, width)
            selected = tl.where((types == receiver_type)[:, None], means, 0.0)
            total = tl.dot(selected, matrix, total, input_precision=precision)
    total += load_row(bias, units, width)
    if relu:
        total = apply_relu(total)
    store_tile(out, rows, row_mask, width, units, width, total)


@triton.jit(do_not_specialize=_TEAMS)
def backward(
    weight: tl.tensor,
    root: tl.tensor,
    relu_out: tl.tensor,
    d_out: tl.tensor,
    d_x: tl.tensor,
    alive: tl.tensor,
    alive_stride: tl.tensor,
    agent_types: tl.tensor,
    type_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    type_count: tl.tensor,
    feature_count: tl.constexpr,
    width: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    rows, row_mask, types, edges = _load_teams(
        tl.program_id(0), alive, alive_stride, agent_types, type_stride, step_count, agent_count, block_rows
    )
    units = tl.arange(0, block_width)
    gradient = load_gradient(d_out, relu_out, rows, row_mask, width, units, width)
    total = tl.dot(gradient, tl.trans(load_matrix(root, units, feature_count, units, width)), input_precision=precision)
    for sender_type in range(type_count):
        d_means = tl.zeros([block_rows, block_width], tl.float32)
        for receiver_type in range(type_count):
            offset = (sender_type * type_count + receiver_type) * feature_count * width
            matrix = load_matrix(weight + offset, units, feature_count, units, width)
            selected = tl.where((types == receiver_type)[:, None], gradient, 0.0)
            d_means = tl.dot(selected, tl.trans(matrix), d_means, input_precision=precision)
        senders, scale = _select_senders(edges, types, sender_type)
        total = tl.dot(tl.trans(senders), d_means * scale, total, input_precision=precision)
    store_tile(d_x, rows, row_mask, feature_count, units, feature_count, total)


@triton.jit(do_not_specialize=_TEAMS)
def compute_parameter_gradients(
    x: tl.tensor,
    relu_out: tl.tensor,
    d_out: tl.tensor,
    partial_sums: tl.tensor,  # [split, ...]: the gradients of the weight, the root and the bias
    alive: tl.tensor,
    alive_stride: tl.tensor,
    agent_types: tl.tensor,
    type_stride: tl.tensor,
    step_count: tl.tensor,
    agent_count: tl.tensor,
    type_count: tl.tensor,
    feature_count: tl.constexpr,
    width: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """Axis 0 is the relation, of which the last is the root, and axis 1 is the split."""
    relation, units = tl.program_id(0), tl.arange(0, block_width)
    is_root = relation == type_count * type_count
    d_matrix = tl.zeros([block_width, block_width], tl.float32)
    d_bias = tl.zeros([block_width], tl.float32)
    for block in range(tl.program_id(1), tl.cdiv(step_count, block_rows // agent_count), tl.num_programs(1)):
        rows, row_mask, types, edges = _load_teams(
            block, alive, alive_stride, agent_types, type_stride, step_count, agent_count, block_rows
        )
        is_receiver = row_mask & (tl.where(is_root, 0, types) == relation % type_count)
        means = load_tile(x, rows, row_mask, feature_count, units, feature_count)
        gradient = load_gradient(d_out, relu_out, rows, is_receiver, width, units, width)
        if is_root:
            d_bias += tl.sum(gradient, 0)
        else:
            senders, scale = _select_senders(edges, types, relation // type_count)
            means = tl.dot(senders, means, input_precision=precision) * scale
        d_matrix = tl.dot(tl.trans(means), gradient, d_matrix, input_precision=precision)
    split_size = (tl.num_programs(0) * feature_count + 1) * width
    partial_sums += tl.program_id(1).to(tl.int64) * split_size + relation * feature_count * width
    store_tile(partial_sums, units, units < feature_count, width, units, width, d_matrix)
    if is_root:
        store_column_sums(partial_sums + feature_count * width, units, width, d_bias[None, :])
