"""The masked argmax on a GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphmarl.ops.cuda.interop import get_block_size, get_strided_steps, supports_kernels
from graphmarl.ops.cuda.kernels.tiles import load_tile

BLOCK_ROWS = 16


def select_greedy_actions(scores: Tensor, avail_actions: Tensor) -> Tensor:
    step_count, agent_count, action_count = scores.shape
    if scores.shape != avail_actions.shape or not supports_kernels(scores, action_count):
        return NotImplemented
    actions = scores.new_empty(step_count, agent_count, dtype=torch.int64)
    sizes = actions.numel(), agent_count, action_count, BLOCK_ROWS, get_block_size(action_count)
    _fill_argmax[(triton.cdiv(actions.numel(), BLOCK_ROWS),)](
        scores.contiguous(), *get_strided_steps(avail_actions), actions, *sizes
    )
    return actions


@triton.jit(do_not_specialize=["avail_actions", "avail_stride", "row_count", "agent_count", "action_count"])
def _fill_argmax(
    scores: tl.tensor,
    avail_actions: tl.tensor,
    avail_stride: tl.tensor,
    actions: tl.tensor,
    row_count: tl.tensor,
    agent_count: tl.tensor,
    action_count: tl.tensor,
    block_rows: tl.constexpr,
    block_actions: tl.constexpr,
) -> None:
    rows, columns = tl.program_id(0) * block_rows + tl.arange(0, block_rows), tl.arange(0, block_actions)
    offsets = (rows // agent_count).to(tl.int64) * avail_stride + rows % agent_count * action_count
    mask = (rows < row_count)[:, None] & (columns < action_count)[None, :]
    is_available = tl.load(avail_actions + offsets[:, None] + columns[None, :], mask, 0) != 0
    values = load_tile(scores, rows, rows < row_count, action_count, columns, action_count)
    # NaN is the maximum, as in torch. Otherwise a diverged network could select an index that is out of range.
    values = tl.where(is_available, tl.where(values == values, values, float("inf")), -float("inf"))
    tl.store(actions + rows, tl.argmax(values, 1).to(tl.int64), rows < row_count)
