"""Expanding a batch's sparse rows on the GPU, so that their zeros are not uploaded."""

import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE = 128


def expand_rows(row_ranges: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    dense = values.new_zeros(len(row_ranges), width)
    _expand[(len(row_ranges),)](row_ranges, columns, values, dense, width, BLOCK_SIZE, num_warps=1)
    return dense


@triton.jit
def _expand(
    row_ranges: tl.tensor,
    columns: tl.tensor,
    values: tl.tensor,
    dense: tl.tensor,
    width: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    stop = tl.load(row_ranges + 2 * row + 1)
    for first in range(tl.load(row_ranges + 2 * row), stop, block):
        entry = first + tl.arange(0, block)
        is_valid = entry < stop
        column = tl.load(columns + entry, is_valid).to(tl.int64)
        tl.store(dense + row * width + column, tl.load(values + entry, is_valid), is_valid)
