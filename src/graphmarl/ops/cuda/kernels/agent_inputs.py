"""Concatenating observations with one-hots."""

import triton
import triton.language as tl

from graphmarl.ops.cuda.kernels.tiles import store_tile

_SIZES = ["row_count", "agent_count", "obs_size", "id_column", "width", "obs_stride", "action_stride"]


@triton.jit(do_not_specialize=["obs", "last_actions", *_SIZES])
def assemble(
    obs: tl.tensor,
    obs_stride: tl.tensor,  # between steps, as is `action_stride`
    last_actions: tl.tensor,
    action_stride: tl.tensor,
    out: tl.tensor,  # [row, width]: the observation, the last action up to `id_column`, then the agent's index
    row_count: tl.tensor,
    agent_count: tl.tensor,
    obs_size: tl.tensor,
    id_column: tl.tensor,
    width: tl.tensor,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * block_rows + tl.arange(0, block_rows)
    columns = tl.program_id(1) * block_width + tl.arange(0, block_width)
    row_mask, steps, agents = rows < row_count, (rows // agent_count).to(tl.int64), rows % agent_count
    is_obs, is_id = (columns < obs_size)[None, :], (columns >= id_column)[None, :]
    pointers = obs + (steps * obs_stride + agents * obs_size)[:, None] + columns[None, :]
    values = tl.load(pointers, row_mask[:, None] & is_obs, 0.0)
    actions = tl.load(last_actions + steps * action_stride + agents, row_mask, 0).to(tl.int32)
    is_hot = columns[None, :] == tl.where(is_id, id_column + agents[:, None], obs_size + actions[:, None])
    store_tile(out, rows, row_mask, width, columns, width, tl.where(is_obs, values, is_hot.to(tl.float32)))
