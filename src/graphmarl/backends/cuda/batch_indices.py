"""Describing a batch by one int32 array, padded to one of a few static shapes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmarl.data.episode import Episode
from graphmarl.data.packing import Packing
from graphmarl.data.table import Sample
from graphmarl.learners.base import Schedule

_SCALAR_COUNT, _ROW_ARRAY_COUNT = 4, 5


class BatchShape(NamedTuple):
    n_rows: int
    n_sequences: int
    max_length: int

    @property
    def index_count(self) -> int:
        return _SCALAR_COUNT + _ROW_ARRAY_COUNT * self.n_rows + 2 * self.n_sequences


class StaticPacking(Packing):
    """Records whether `max_length` was read. If it was not, one CUDA graph serves all of its values."""

    reads_max_length = False

    def __getattribute__(self, name: str) -> Any:
        if name == "max_length":
            object.__setattr__(self, "reads_max_length", True)
        return super().__getattribute__(name)


class BatchIndices(NamedTuple):
    """The decoded array. The last four are scalars."""

    packing: StaticPacking
    record_indices: Tensor  # [step]; a filler row has a record that is no transition
    progress: Tensor
    epsilon: Tensor
    lr: Tensor
    row_weight: Tensor


def round_up_to_bucket(count: int, significant_bits: int) -> int:
    """Round up to a multiple of 8 that has at most `significant_bits` significant bits."""
    step = max(8, 1 << max(count.bit_length() - significant_bits, 0))
    return count + -count % step


def encode_batch(
    sample: Sample, first_rows: Mapping[Episode, int], schedule: Schedule, lr: float
) -> tuple[BatchShape, np.ndarray]:
    """Describe a sorted `sample` of episodes whose first records are at `first_rows`."""
    packing, record_indices = sample.pack(first_rows)
    n_rows, n_sequences = round_up_to_bucket(len(packing), 4), round_up_to_bucket(len(packing.lengths), 3)
    shape = BatchShape(n_rows, n_sequences, min(round_up_to_bucket(packing.max_length, 3), n_rows))
    indices = np.zeros(shape.index_count, np.int32)
    scalars = schedule.progress, schedule.epsilon, lr, 1 / sample.count_transitions()
    indices[:_SCALAR_COUNT].view(np.float32)[:] = scalars
    by_row = indices[_SCALAR_COUNT : -2 * n_sequences].reshape(_ROW_ARRAY_COUNT, n_rows)
    by_row[0] = first_rows[sample.episodes[0]] + len(sample.episodes[0])
    by_row[3], by_row[4] = np.arange(n_rows), len(packing)
    tensors = packing.time, packing.sequence, packing.next_rows, packing.time_offsets, packing.lengths
    arrays = record_indices, *(tensor.numpy() for tensor in (*tensors, packing.last_rows))
    for padded, array in zip([*by_row, *indices[-2 * n_sequences :].reshape(2, -1)], arrays, strict=True):
        padded[: len(array)] = array
    return shape, indices


def decode_batch(indices: Tensor, shape: BatchShape) -> BatchIndices:
    """Invert `encode_batch` on the device."""
    sizes = [shape.n_rows] * _ROW_ARRAY_COUNT + [shape.n_sequences] * 2
    record_indices, *by_row, lengths, last_rows = indices[_SCALAR_COUNT:].long().split(sizes)
    packing = StaticPacking(lengths, last_rows, *by_row, shape.max_length, None)  # type: ignore[call-arg]
    return BatchIndices(packing, record_indices, *indices[:_SCALAR_COUNT].view(torch.float32))
