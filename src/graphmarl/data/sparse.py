"""Feature rows stored as their non-zero entries.

Most features of an observation or a state are zeros: invisible and dead units, and one-hots. Omitting them is lossless,
shrinks the replay buffer, and lets the first layer skip them on the CPU.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from graphmarl.errors import ConfigError
from graphmarl.jit import Arrays, kernel

MAX_WIDTH = 2**16


@dataclass(frozen=True)
class SparseRows:
    """A [row, feature] matrix. Row r has the entries from `row_ranges[r, 0]` up to `row_ranges[r, 1]`."""

    row_ranges: np.ndarray  # [row, 2] int64
    columns: np.ndarray  # [entry] uint16
    values: np.ndarray  # [entry] float32
    width: int

    def __post_init__(self) -> None:
        if self.width > MAX_WIDTH:
            raise ConfigError(f"An input has {self.width:,} features. The limit is {MAX_WIDTH:,}.")

    @classmethod
    def from_dense(cls, dense: np.ndarray) -> SparseRows:
        """Compress an array whose last axis is the features. All other axes become rows."""
        dense = np.ascontiguousarray(dense, np.float32).reshape(-1, dense.shape[-1])
        row_ranges = np.empty((len(dense), 2), np.int64)
        columns, values = np.empty(dense.size, np.uint16), np.empty(dense.size, np.float32)
        entry_count = _compress(dense, row_ranges, columns, values)
        return cls(row_ranges, columns[:entry_count].copy(), values[:entry_count].copy(), dense.shape[1])

    @classmethod
    def concatenate(cls, matrices: Sequence[SparseRows]) -> SparseRows:
        offsets = np.cumsum([0, *(len(matrix.values) for matrix in matrices[:-1])]).repeat(list(map(len, matrices)))
        return cls(
            np.concatenate([matrix.row_ranges for matrix in matrices]) + offsets[:, None],
            np.concatenate([matrix.columns for matrix in matrices]),
            np.concatenate([matrix.values for matrix in matrices]),
            matrices[0].width,
        )

    def __len__(self) -> int:
        return len(self.row_ranges)

    def take_groups(self, indices: np.ndarray, group_size: int = 1) -> SparseRows:
        """Select groups of `group_size` consecutive rows. The entries are shared, not copied."""
        row_ranges = self.row_ranges.reshape(-1, 2 * group_size).take(indices, axis=0).reshape(-1, 2)
        return SparseRows(row_ranges, self.columns, self.values, self.width)

    def compact(self) -> SparseRows:
        """Return a copy whose entries are only those of its rows, in their order."""
        entry_count = int((self.row_ranges[:, 1] - self.row_ranges[:, 0]).sum())
        arrays = np.empty_like(self.row_ranges), np.empty(entry_count, np.uint16), np.empty(entry_count, np.float32)
        _copy_entries((self.row_ranges, self.columns, self.values), arrays)
        return SparseRows(*arrays, self.width)

    def slice_rows(self, start: int, stop: int) -> SparseRows:
        """Return consecutive rows of a result of `from_dense` or `compact`, with only their own entries."""
        entries = slice(self.row_ranges[start, 0], self.row_ranges[stop - 1, 1])
        row_ranges = self.row_ranges[start:stop] - entries.start
        return SparseRows(row_ranges, self.columns[entries], self.values[entries], self.width)

    @property
    def nbytes(self) -> int:
        return self.row_ranges.nbytes + self.columns.nbytes + self.values.nbytes

    def to_dense(self) -> torch.Tensor:
        """Return the [row, feature] tensor."""
        dense = torch.zeros(len(self), self.width)
        _expand(self.row_ranges, self.columns, self.values, dense.numpy())
        return dense


@kernel
def _compress(dense: np.ndarray, row_ranges: np.ndarray, columns: np.ndarray, values: np.ndarray) -> int:
    count = np.uint64(0)
    for row in range(len(dense)):
        row_ranges[row, 0] = count
        for column in range(dense.shape[1]):
            # A zero is overwritten by the next entry, which is faster than a branch.
            columns[count], values[count] = column, dense[row, column]
            count += np.uint64(dense[row, column] != 0)
        row_ranges[row, 1] = count
    return int(count)


@kernel
def _copy_entries(source: Arrays, target: Arrays) -> None:
    (source_ranges, source_columns, source_values), (row_ranges, columns, values) = source, target
    count = 0
    for row in range(len(row_ranges)):
        start, stop = source_ranges[row]
        for offset in range(stop - start):
            source_index, index = np.uint64(start + offset), np.uint64(count + offset)  # unsigned, so it vectorizes
            columns[index], values[index] = source_columns[source_index], source_values[source_index]
        row_ranges[row, 0], row_ranges[row, 1] = count, count + stop - start
        count += stop - start


@kernel
def _expand(row_ranges: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray) -> None:
    for row in range(len(row_ranges)):
        for entry in range(row_ranges[row, 0], row_ranges[row, 1]):
            dense[row, columns[entry]] = values[entry]
