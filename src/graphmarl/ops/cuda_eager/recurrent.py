"""The GRU's loop over time as one GPU kernel, where cuDNN launches several for each time.

A lane is one agent of one sequence. Each has a program of its own, which keeps the state's weights in registers.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from graphmarl.data.packing import Packing

SUPPORTED_WIDTHS = (16, 32, 64, 128)  # powers of two whose weights fit a multiprocessor's registers


def gru(x: Tensor, packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> Tensor:
    (weight_ih, weight_hh, bias_ih, bias_hh), (n_steps, n_agents, _) = weights, x.shape
    if packing.batch_sizes is None or x.dtype != torch.float32 or n_steps != len(packing):
        return NotImplemented
    if initial.shape != (len(packing.lengths), n_agents, width := weight_hh.shape[1]):
        return NotImplemented
    rows, state = x.flatten(0, 1), initial.flatten(0, 1).contiguous()
    if width not in SUPPORTED_WIDTHS:  # cuDNN
        batch_sizes = torch.tensor(packing.batch_sizes) * n_agents
        out, _ = torch.gru(rows, batch_sizes, state[None], list(weights), True, 1, 0, torch.is_grad_enabled(), False)
    else:
        # Each lane's length, then each time's first row.
        layout = torch.cat([packing.lengths[:, None].expand(-1, n_agents).flatten(), packing.time_offsets * n_agents])
        tensors = nn.functional.linear(rows, weight_ih, bias_ih), state, weight_hh, bias_hh
        out = _Recurrence.apply(layout, torch.is_grad_enabled(), *tensors)
    return out.view(n_steps, n_agents, width)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Tensor, keep_gates: bool, *tensors: Tensor) -> Tensor:
        gates, initial, weight, bias = tensors
        n_lanes, width = initial.shape
        out = gates.new_empty(len(gates), width)
        saved = gates.new_empty(len(gates), 5 * width) if keep_gates else None
        _forward[(n_lanes,)](
            layout, gates, initial, weight.T.contiguous(), bias, out, saved, width, num_warps=_get_warp_count(width)
        )
        ctx.save_for_backward(layout, saved, weight)
        ctx.n_lanes = n_lanes
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (layout, saved, weight), (n_rows, width) = ctx.saved_tensors, d_out.shape
        d_gates, d_hidden_gates = d_out.new_empty(n_rows, 3 * width), d_out.new_empty(n_rows, 3 * width)
        d_initial = d_out.new_empty(ctx.n_lanes, width)
        _backward[(ctx.n_lanes,)](
            layout,
            saved,
            weight,
            d_out.contiguous(),
            d_gates,
            d_hidden_gates,
            d_initial,
            width,
            num_warps=_get_warp_count(width),
        )
        return None, None, d_gates, d_initial, d_hidden_gates.T @ saved[:, :width], d_hidden_gates.sum(dim=0)


def _get_warp_count(width: int) -> int:
    """Return enough warps that a thread holds at most 96 weights."""
    return max(width * width // 1024, 1)


@triton.jit
def _forward(
    layout: tl.tensor,
    gates: tl.tensor,  # [row, 3 * hidden]: the inputs' terms of the reset gate, the update gate and the candidate
    initial: tl.tensor,
    weight: tl.tensor,  # [hidden, 3 * hidden]
    bias: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,  # [row, 5 * hidden], or None
    width: tl.constexpr,
) -> None:
    lane, unit = tl.program_id(0), tl.arange(0, width)
    block = weight + unit[:, None] * 3 * width + unit[None, :]
    to_reset, to_update, to_candidate = tl.load(block), tl.load(block + width), tl.load(block + 2 * width)
    reset_bias, update_bias = tl.load(bias + unit), tl.load(bias + width + unit)
    candidate_bias = tl.load(bias + 2 * width + unit)
    state = tl.load(initial + lane * width + unit)
    for time in range(tl.load(layout + lane)):
        row = tl.load(layout + tl.num_programs(0) + time) + lane
        input_gates = gates + row * 3 * width + unit
        for_reset, for_update, for_candidate = (
            tl.load(input_gates),
            tl.load(input_gates + width),
            tl.load(input_gates + 2 * width),
        )
        reset = tl.sigmoid(tl.sum(state[:, None] * to_reset, 0) + reset_bias + for_reset)
        update = tl.sigmoid(tl.sum(state[:, None] * to_update, 0) + update_bias + for_update)
        hidden_candidate = tl.sum(state[:, None] * to_candidate, 0) + candidate_bias
        candidate = 2 * tl.sigmoid(2 * (for_candidate + reset * hidden_candidate)) - 1  # tanh
        if saved is not None:
            saved_pointer = saved + row * 5 * width + unit
            tl.store(saved_pointer, state)
            tl.store(saved_pointer + width, reset)
            tl.store(saved_pointer + 2 * width, update)
            tl.store(saved_pointer + 3 * width, candidate)
            tl.store(saved_pointer + 4 * width, hidden_candidate)
        state = candidate + update * (state - candidate)
        tl.store(out + row * width + unit, state)


@triton.jit
def _backward(
    layout: tl.tensor,
    saved: tl.tensor,
    weight: tl.tensor,  # [3 * hidden, hidden]
    d_out: tl.tensor,
    d_gates: tl.tensor,
    d_hidden_gates: tl.tensor,  # like d_gates, for the state's terms
    d_initial: tl.tensor,
    width: tl.constexpr,
) -> None:
    lane, unit = tl.program_id(0), tl.arange(0, width)
    block = weight + unit[:, None] * width + unit[None, :]
    to_reset, to_update = tl.load(block), tl.load(block + width * width)
    to_candidate = tl.load(block + 2 * width * width)
    length, d_state = tl.load(layout + lane), tl.zeros([width], tl.float32)
    for count in range(length):
        row = tl.load(layout + tl.num_programs(0) + length - 1 - count) + lane
        saved_pointer = saved + row * 5 * width + unit
        state, reset, update = (
            tl.load(saved_pointer),
            tl.load(saved_pointer + width),
            tl.load(saved_pointer + 2 * width),
        )
        candidate, hidden_candidate = tl.load(saved_pointer + 3 * width), tl.load(saved_pointer + 4 * width)
        d_state += tl.load(d_out + row * width + unit)
        d_candidate = d_state * (1 - update) * (1 - candidate * candidate)
        d_update = d_state * (state - candidate) * update * (1 - update)
        d_reset = d_candidate * hidden_candidate * reset * (1 - reset)
        offset = row * 3 * width + unit
        _store_gates(d_gates + offset, d_reset, d_update, d_candidate, width)
        d_candidate *= reset
        _store_gates(d_hidden_gates + offset, d_reset, d_update, d_candidate, width)
        d_previous = d_reset[:, None] * to_reset + d_update[:, None] * to_update + d_candidate[:, None] * to_candidate
        d_state = d_state * update + tl.sum(d_previous, 0)
    tl.store(d_initial + lane * width + unit, d_state)


@triton.jit
def _store_gates(
    offset: tl.tensor, reset: tl.tensor, update: tl.tensor, candidate: tl.tensor, width: tl.constexpr
) -> None:
    tl.store(offset, reset)
    tl.store(offset + width, update)
    tl.store(offset + 2 * width, candidate)
