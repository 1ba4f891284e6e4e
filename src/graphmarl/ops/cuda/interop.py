"""Passing tensors and options to Triton kernels."""

from collections.abc import Sequence

import torch
import triton
from torch import Tensor

MIN_BLOCK_SIZE = 16  # of a dimension of `tl.dot`
MAX_WIDTH = 128  # of a feature axis that one program holds whole
MAX_AGENTS = 64  # of a team that one program holds whole
MAX_TILE_SIZE = 4096  # elements; with more, some kernels exceed the 99 KiB of shared memory of consumer GPUs
MAX_SPLITS = 128


def supports_kernels(tensor: Tensor, *widths: int) -> bool:
    """Whether `tensor` is float32 and not empty, and no width exceeds `MAX_WIDTH`."""
    return tensor.dtype == torch.float32 and tensor.numel() > 0 and all(width <= MAX_WIDTH for width in widths)


def get_block_size(size: int) -> int:
    """Return the smallest valid tile dimension that holds `size` elements."""
    return max(triton.next_power_of_2(size), MIN_BLOCK_SIZE)


def get_dot_precision() -> str:
    """Return the `input_precision` of `tl.dot` that matches torch's setting for float32 matrix multiplications."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


def get_team_block_rows(agent_count: int) -> int:
    """Return the rows of a tile that holds at least one team."""
    return max(get_block_size(agent_count), 32)


def count_team_blocks(x: Tensor, block_rows: int) -> int:
    """Return the number of tiles of `block_rows` rows, each with whole teams, that cover [step, agent, ...] `x`."""
    return triton.cdiv(len(x), block_rows // x.shape[1])


def count_splits(row_count: int, rows_per_split: int = 256) -> int:
    """Return the number of partial sums for a parameter gradient over `row_count` rows."""
    return min(triton.cdiv(row_count, rows_per_split), MAX_SPLITS)


def get_strided_steps(tensor: Tensor) -> tuple[Tensor, int]:
    """Return [step, ...] `tensor`, copied only if a single step is not contiguous, and its stride between steps."""
    tensor = tensor if tensor[0].is_contiguous() else tensor.contiguous()
    return tensor, tensor.stride(0)


def allocate_partial_sums(split_count: int, parameters: Sequence[Tensor]) -> Tensor:
    """Return an uninitialized matrix whose rows each hold the flattened gradients of `parameters`, in order."""
    return parameters[0].new_empty(split_count, sum(parameter.numel() for parameter in parameters))


def reduce_partial_sums(partial_sums: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Return the gradients of `parameters` from a filled matrix of `allocate_partial_sums`."""
    gradients = partial_sums.sum(dim=0).split([parameter.numel() for parameter in parameters])
    return [gradient.view_as(parameter) for gradient, parameter in zip(gradients, parameters, strict=True)]
