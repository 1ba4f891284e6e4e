"""Expanding stored sparse rows on the GPU."""

import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE = 128


def expand_rows(values: Tensor, columns: Tensor, row_ranges: Tensor, column_shift: Tensor, width: int) -> Tensor:
    """See `records.expand_rows`."""
    n_steps, n_vectors, _ = row_ranges.shape
    dense = values.new_empty(n_steps, n_vectors, width)
    pointers = values, columns, row_ranges, column_shift, dense
    expand_kernel[(n_steps, n_vectors)](*pointers, row_ranges.stride(0), width, BLOCK_SIZE, num_warps=1)
    return dense


@triton.jit(do_not_specialize=["record_size", "width"], do_not_specialize_on_alignment=["row_ranges", "column_shift"])
def expand_kernel(
    values: tl.tensor,
    columns: tl.tensor,
    row_ranges: tl.tensor,
    column_shift: tl.tensor,
    dense: tl.tensor,
    record_size: tl.tensor,  # the stride of a step in `row_ranges` and `column_shift`
    width: tl.tensor,
    block_size: tl.constexpr,
) -> None:
    step, vector, offsets = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.arange(0, block_size)
    row = dense + (step * tl.num_programs(1) + vector) * width
    for first in range(0, width, block_size):
        tl.store(row + first + offsets, tl.zeros([block_size], tl.float32), first + offsets < width)
    tl.debug_barrier()  # another thread may have zeroed the column that this one writes
    start = tl.load(row_ranges + step * record_size + 2 * vector)
    count = (tl.load(row_ranges + step * record_size + 2 * vector + 1) - start).to(tl.int32)
    shift = tl.load(column_shift + step * record_size)
    for first in range(0, count, block_size):
        entries, is_valid = start + first + offsets, first + offsets < count
        column = tl.load(columns + entries + shift, is_valid, 0).to(tl.int32) & 0xFFFF
        tl.store(row + column, tl.load(values + entries, is_valid, 0.0), is_valid)
