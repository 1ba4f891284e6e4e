"""The order of the rows on the `step` axis."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Packing:
    """Sequences interleaved on one axis, as in torch's PackedSequence.

    Sequences are sorted by decreasing length. The rows hold time 0 of every sequence, then time 1 of the sequences that
    have one, and so on: sequence s at time t is row `time_offsets[t] + s`.

    A backend that needs static shapes appends filler rows and sequences of length 0. A filler row has time 0 and
    sequence 0, and is its own next row.

    Attributes:
        lengths: [sequence] int64.
        last_rows: [sequence] int64, the row of each sequence's final step.
        time: [step] int64, each row's index within its sequence.
        sequence: [step] int64, each row's sequence.
        next_rows: [step] int64, the row of the following step. A sequence's final row is its own next row.
        time_offsets: [time] int64, the first row of each time. From the longest length on, the count of real rows.
        max_length: An upper bound of `lengths`.
        batch_sizes: The number of sequences at each time, or None if the packing may have filler rows.
    """

    lengths: Tensor
    last_rows: Tensor
    time: Tensor
    sequence: Tensor
    next_rows: Tensor
    time_offsets: Tensor
    max_length: int
    batch_sizes: tuple[int, ...] | None

    @classmethod
    def from_lengths(cls, lengths: Sequence[int] | np.ndarray) -> Packing:
        """Pack sequences of these positive, non-increasing `lengths` on the CPU, without filler rows."""
        lengths = np.array(lengths, np.int64)
        if (lengths[1:] > lengths[:-1]).any():
            raise ValueError(f"lengths must be sorted in decreasing order, got {lengths.tolist()}.")
        is_present = np.arange(lengths[0])[:, None] < lengths  # [time, sequence]
        batch_sizes = is_present.sum(axis=1)
        time, sequence = np.divmod(np.flatnonzero(is_present), len(lengths))
        time_offsets = batch_sizes.cumsum() - batch_sizes
        last_rows = time_offsets[lengths - 1] + np.arange(len(lengths))
        next_rows = np.arange(len(time)) + batch_sizes[time]
        next_rows[last_rows] = last_rows
        tensors = map(torch.from_numpy, (lengths, last_rows, time, sequence, next_rows, time_offsets))
        return cls(*tensors, len(batch_sizes), tuple(batch_sizes.tolist()))  # type: ignore[call-arg, arg-type]

    @staticmethod
    @functools.cache
    @torch.inference_mode(False)
    def for_single_step(n_sequences: int, device: torch.device) -> Packing:
        """Return the packing of `n_sequences` sequences of length 1, which is how agents act."""
        rows, zeros = torch.arange(n_sequences, device=device), torch.zeros(n_sequences, dtype=torch.int64).to(device)
        return Packing(zeros + 1, rows, zeros, rows, rows, zeros[:1], 1, (n_sequences,))

    def __len__(self) -> int:
        return len(self.time)

    @functools.cached_property
    def rows_by_time(self) -> Tensor:
        """[time, sequence] int64: each step's row. Past the end of a sequence, its last row."""
        sequences = torch.arange(len(self.lengths), device=self.lengths.device)
        return torch.minimum(self.time_offsets[: self.max_length, None] + sequences, self.last_rows)

    def split_by_time(self, rows: Tensor) -> Sequence[Tensor]:
        """Split [step, ...] `rows` into a [sequence, ...] tensor for each time.

        The tensor of a later time may lack the sequences that have ended, which are always the last ones.
        """
        if self.batch_sizes is not None:
            return rows.split_with_sizes(self.batch_sizes)
        return rows.index_select(0, self.rows_by_time.flatten()).unflatten(0, self.rows_by_time.shape).unbind()

    def join_times(self, tensors: Sequence[Tensor]) -> Tensor:
        """Invert `split_by_time`."""
        rows = torch.cat(list(tensors))
        if self.batch_sizes is not None:
            return rows
        return rows.index_select(0, self.time * len(self.lengths) + self.sequence)

    def select_next(self, rows: Tensor) -> Tensor:
        """Return, for each of the [step, ...] `rows`, the row of the following step."""
        return rows.index_select(0, self.next_rows)

    def select_last(self, rows: Tensor) -> Tensor:
        """Return the [sequence, ...] final rows of [step, ...] `rows`."""
        return rows if self.batch_sizes == (len(rows),) else rows.index_select(0, self.last_rows)
