"""The GRU on a GPU, with its input projection and its loop over time in one kernel."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor

from graphmarl.data.packing import Packing
from graphmarl.ops.cuda.interop import (
    allocate_partial_sums,
    count_splits,
    get_block_size,
    get_dot_precision,
    reduce_partial_sums,
    supports_kernels,
)
from graphmarl.ops.cuda.kernels import gru as kernel

HOPPER_SHARED_BYTES = 227 * 1024


def gru(x: Tensor, packing: Packing, initial: Tensor, weights: Sequence[Tensor]) -> Tensor:
    feature_count, width = weights[0].shape[1], weights[1].shape[1]
    expected_shapes = (len(packing), x.shape[1], feature_count), (len(packing.lengths), x.shape[1], width)
    if (x.shape, initial.shape) != expected_shapes or not supports_kernels(x, feature_count, width):
        return NotImplemented
    tensors = [tensor.contiguous() for tensor in (x, initial, *weights)]
    needs_gradients = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return _Recurrence.apply(packing, needs_gradients, *tensors)


def _can_preload(block: int, device: torch.device) -> bool:
    """Whether shared memory holds six [block, block] weight matrices and the backward kernel's buffers."""
    required_bytes = 4 * block * (6 * block + 17 * kernel.BLOCK_LANES.value)
    if device.type != "cuda":  # in Triton's interpreter
        return required_bytes <= HOPPER_SHARED_BYTES
    return required_bytes <= torch.cuda.get_device_properties(device).shared_memory_per_block_optin


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, packing: Packing, needs_gradients: bool, *tensors: Tensor) -> Tensor:
        x, initial, *weights = tensors
        (step_count, agent_count, feature_count), width = x.shape, initial.shape[2]
        lane_count, block = len(initial) * agent_count, get_block_size(max(feature_count, width))
        layout = packing.lengths.contiguous(), packing.time_offsets.contiguous(), len(packing.time_offsets)
        ctx.sizes = *layout, step_count, lane_count, agent_count, feature_count, width, block
        ctx.grid, ctx.initial_shape = (triton.cdiv(lane_count, kernel.BLOCK_LANES.value),), initial.shape
        ctx.preload, ctx.warp_count = _can_preload(block, x.device), min(block // 8, 8)
        out = x.new_empty(step_count, agent_count, width)
        saved = x.new_empty(step_count * agent_count, 5 * width) if needs_gradients else None
        kernel.forward[ctx.grid](
            *tensors, out, saved, *ctx.sizes, ctx.preload, get_dot_precision(), num_warps=ctx.warp_count
        )
        ctx.save_for_backward(x, saved, *weights)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, saved, *weights), precision = ctx.saved_tensors, get_dot_precision()
        d_gates = x.new_empty(len(saved), 4 * d_out.shape[2])
        d_x, d_initial = torch.empty_like(x), x.new_empty(ctx.initial_shape)
        tensors = saved, *weights[:2], d_out.contiguous(), d_gates, d_x, d_initial
        kernel.backward[ctx.grid](*tensors, *ctx.sizes, ctx.preload, precision, num_warps=ctx.warp_count)
        partial_sums = allocate_partial_sums(count_splits(len(saved)), weights)
        kernel.compute_parameter_gradients[6, len(partial_sums)](
            x, saved, d_gates, partial_sums, *ctx.sizes, precision, num_warps=4 if ctx.sizes[-1] <= 64 else 8
        )
        return None, None, d_x, d_initial, *reduce_partial_sums(partial_sums, weights)
