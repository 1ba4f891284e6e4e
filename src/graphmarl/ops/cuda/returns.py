"""Discounted sums on a GPU, as a parallel scan over time."""

import triton
import triton.language as tl
from torch import Tensor

from graphmarl.data.packing import Packing
from graphmarl.ops.cuda.interop import supports_kernels
from graphmarl.ops.cuda.kernels.tiles import clear_rows, count_real_steps, load_lane_lengths

BLOCK_LANES, BLOCK_TIMES = 8, 32
_LAYOUT = ["lengths", "time_offsets", "time_count", "step_count", "lane_count", "width"]


def discounted_sum(x: Tensor, decay: Tensor, packing: Packing) -> Tensor:
    if not (x.shape == decay.shape == (len(packing), x.shape[1]) and supports_kernels(x)):
        return NotImplemented
    out, lane_count = x.new_empty(x.shape), len(packing.lengths) * x.shape[1]
    layout = packing.lengths.contiguous(), packing.time_offsets.contiguous(), len(packing.time_offsets)
    _accumulate[(triton.cdiv(lane_count, BLOCK_LANES),)](
        x.contiguous(), decay, *decay.stride(), out, *layout, len(x), lane_count, x.shape[1], BLOCK_LANES, BLOCK_TIMES
    )
    return out


@triton.jit
def _compose_affine_maps(
    inner_decay: tl.tensor, inner_term: tl.tensor, decay: tl.tensor, term: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return decay * inner_decay, term + decay * inner_term


@triton.jit(do_not_specialize=["decay", "decay_step_stride", "decay_column_stride", *_LAYOUT])
def _accumulate(
    x: tl.tensor,
    decay: tl.tensor,
    decay_step_stride: tl.tensor,
    decay_column_stride: tl.tensor,
    out: tl.tensor,
    lengths: tl.tensor,
    time_offsets: tl.tensor,
    time_count: tl.tensor,
    step_count: tl.tensor,
    lane_count: tl.tensor,
    width: tl.tensor,
    block_lanes: tl.constexpr,
    block_times: tl.constexpr,
) -> None:
    """Scan [time, lane] tiles, with time decreasing along axis 0 and from one tile to the next."""
    lanes, lane_lengths = load_lane_lengths(lengths, lane_count, width, block_lanes)
    indices, columns = tl.arange(0, block_times), (lanes % width)[None, :]
    max_length, carry = tl.max(lane_lengths), tl.zeros([block_lanes], tl.float32)
    for start in range(0, max_length, block_times):
        times = max_length - 1 - start - indices
        steps = tl.load(time_offsets + times, times >= 0, 0)[:, None] + (lanes // width)[None, :]
        mask = (times >= 0)[:, None] & (times[:, None] < lane_lengths[None, :])
        terms = tl.load(x + steps * width + columns, mask, 0.0)
        decays = tl.load(decay + steps * decay_step_stride + columns * decay_column_stride, mask, 0.0)
        products, sums = tl.associative_scan((decays, terms), 0, _compose_affine_maps)
        totals = sums + products * carry[None, :]
        tl.store(out + steps * width + columns, totals, mask)
        carry = tl.sum(tl.where((indices == block_times - 1)[:, None], totals, 0.0), 0)
    clear_rows(out, count_real_steps(lengths, time_offsets, time_count, step_count), step_count, width)
