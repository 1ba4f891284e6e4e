"""Matrix products for use inside kernels.

A recurrence makes hundreds of small products with one weight matrix, and BLAS repacks it for each.
"""

from collections.abc import Callable

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numba.cpython.unsafe.numbers import trailing_zeros

from graphmarl.jit import jit_inline, jit_subroutine
from graphmarl.ops.cpu.kernels.simd import LANES, load, store, zeros

HAS_AVX512 = "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features())
# Six rows of sums this wide, with the operands, fill the registers. The results do not depend on it.
_WIDE_LANES = 4 * LANES if HAS_AVX512 else LANES
BLOCK = 4 * LANES  # enough independent sums in one row to hide the latency of a multiply-add
MASK_BITS = 64


def _make_tile_function(lanes: int) -> Callable[..., None]:
    def fill_tile(left: np.ndarray, right: np.ndarray, out: np.ndarray, accumulate: bool, column: int) -> None:
        last_row = len(out) - 1
        for r0 in range(0, len(out), 6):
            r1, r2, r3 = min(r0 + 1, last_row), min(r0 + 2, last_row), min(r0 + 3, last_row)
            r4, r5 = min(r0 + 4, last_row), min(r0 + 5, last_row)
            s0 = s1 = s2 = s3 = s4 = s5 = zeros(lanes)
            if accumulate:
                s0, s1, s2 = load(out, r0, column, lanes), load(out, r1, column, lanes), load(out, r2, column, lanes)
                s3, s4, s5 = load(out, r3, column, lanes), load(out, r4, column, lanes), load(out, r5, column, lanes)
            for inner in range(left.shape[1]):
                factor = load(right, inner, column, lanes)
                s0 += left[r0, inner] * factor
                s1 += left[r1, inner] * factor
                s2 += left[r2, inner] * factor
                s3 += left[r3, inner] * factor
                s4 += left[r4, inner] * factor
                s5 += left[r5, inner] * factor
            store(out, r0, column, s0)
            store(out, r1, column, s1)
            store(out, r2, column, s2)
            store(out, r3, column, s3)
            store(out, r4, column, s4)
            store(out, r5, column, s5)

    return jit_inline(fill_tile)


_fill_wide_tile, _fill_narrow_tile = _make_tile_function(_WIDE_LANES), _make_tile_function(LANES)


@jit_subroutine
def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray, accumulate: bool) -> None:
    """out = left @ right, plus the previous `out` if `accumulate`. `left` may be a transposed view."""
    wide_columns = out.shape[1] - out.shape[1] % _WIDE_LANES
    for column in range(0, wide_columns, _WIDE_LANES):
        _fill_wide_tile(left, right, out, accumulate, column)
    for column in range(wide_columns, out.shape[1], LANES):
        _fill_narrow_tile(left, right, out, accumulate, column)


@jit_inline
def matmul_masked(left: np.ndarray, right: np.ndarray, out: np.ndarray, accumulate: bool, masks: np.ndarray) -> None:
    """`matmul` over the entries of `left` whose bit is set in their row's mask. BLOCK must divide `out`'s width."""
    for column in range(0, out.shape[1], BLOCK):
        for row in range(len(out)):
            sums, mask = load(out, row, column, BLOCK) if accumulate else zeros(BLOCK), masks[row]
            while mask:
                inner = np.uint64(trailing_zeros(mask))
                sums += left[np.uint64(row), inner] * load(right, inner, column, BLOCK)
                mask &= mask - np.uint64(1)
            store(out, row, column, sums)


@jit_subroutine
def matmul_skip_zeros(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, accumulate: bool, masks: np.ndarray
) -> None:
    """`matmul` that skips the zeros of `left`, which are two thirds of a trained ReLU's outputs.

    `masks` is a uint64 workspace with an element for each row of `out`.
    """
    if out.shape[1] % BLOCK:
        matmul(left, right, out, accumulate)
        return
    for start in range(0, left.shape[1], MASK_BITS):
        factors, rows = left[:, start : start + MASK_BITS], right[start:]
        for row in range(len(out)):
            mask = np.uint64(0)
            for inner in range(np.uint64(factors.shape[1])):
                mask |= np.uint64(factors[np.uint64(row), inner] != 0) << inner
            masks[row] = mask
        matmul_masked(factors, rows, out, accumulate or start > 0, masks)
