"""The form of episodes in device memory.

The memory is one array of bytes, filled in chunks. A chunk holds a fixed-size record for each time step, then the
non-zero float32 values of the observations and states, then their 16-bit columns. Nothing is rounded.
"""

import functools
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphmarl.data.episode import Episode
from graphmarl.data.table import EpisodeTable


@dataclass(frozen=True)
class RecordLayout:
    """A record has an `EpisodeTable`'s fields, and where to find the entries of each agent and of the state."""

    dtype: np.dtype
    obs_size: int
    state_size: int

    @classmethod
    def from_episode(cls, episode: Episode) -> RecordLayout:
        fields = EpisodeTable.from_episodes([episode]).fields
        n_agents = episode.alive.shape[1]
        description = [("row_ranges", np.int64, (n_agents + 1, 2)), ("column_shift", np.int64, ())]
        description += [(name, array.dtype, array.shape[1:]) for name, array in fields.items()]  # type: ignore[misc]
        return cls(np.dtype(description, align=True), episode.obs.width, episode.state.width)

    @property
    def record_size(self) -> int:
        return self.dtype.itemsize

    def get_chunk_size(self, episodes: Sequence[Episode]) -> int:
        """Return the bytes of a chunk of `episodes`, which is a multiple of `record_size`."""
        entry_bytes = sum(6 * (len(episode.obs.values) + len(episode.state.values)) for episode in episodes)
        return self.record_size * (sum(len(episode) + 1 for episode in episodes) - entry_bytes // -self.record_size)

    def encode_chunk(self, table: EpisodeTable, offset: int) -> list[np.ndarray]:
        """Return the consecutive arrays of a chunk that will start at the byte `offset`."""
        obs, state = table.obs, table.state
        records = np.zeros(len(state), self.dtype)
        first_value = (offset + records.nbytes) // 4
        records["row_ranges"][:, :-1] = obs.row_ranges.reshape(len(records), -1, 2) + first_value
        records["row_ranges"][:, -1] = state.row_ranges + first_value + len(obs.values)
        records["column_shift"] = 2 * (first_value + len(obs.values) + len(state.values)) - first_value
        for name, array in table.fields.items():
            records[name] = array
        return [records, obs.values, state.values, obs.columns, state.columns]

    def read_fields(self, memory: Tensor, record_indices: Tensor) -> dict[str, Tensor]:
        """Return the fields of `Batch.from_fields`, for the [step] `record_indices` into the uint8 `memory`."""
        records = memory.view(torch.int64).view(-1, self.record_size // 8).index_select(0, record_indices)
        fields = {
            name: records.view(dtype)[:, start:stop].view(len(records), *shape)
            for name, dtype, start, stop, shape in self._field_views
        }
        row_ranges, column_shift = fields.pop("row_ranges"), fields.pop("column_shift")
        entries = memory.view(torch.float32), memory.view(torch.int16)
        fields["obs"] = expand_rows(*entries, row_ranges[:, :-1], column_shift, self.obs_size)
        fields["state"] = expand_rows(*entries, row_ranges[:, -1:], column_shift, self.state_size)[:, 0]
        return fields

    @functools.cached_property
    def _field_views(self) -> list[tuple[str, torch.dtype, int, int, tuple[int, ...]]]:
        views = []
        for name, (field, offset, *_) in (self.dtype.fields or {}).items():
            start, stop = offset // field.base.itemsize, (offset + field.itemsize) // field.base.itemsize
            views.append((name, torch.from_numpy(np.empty(0, field.base)).dtype, start, stop, field.shape))
        return views


def expand_rows(values: Tensor, columns: Tensor, row_ranges: Tensor, column_shift: Tensor, width: int) -> Tensor:
    """Return the dense [step, vector, width] rows of [step, vector, 2] ranges of `values`.

    The column of `values[i]` is the unsigned `columns[i + column_shift[step]]`.
    """
    if values.is_cuda:
        kernel = pkgutil.resolve_name("graphmarl.backends.cuda.expand_kernel:expand_rows")
        return kernel(values, columns, row_ranges, column_shift, width)
    starts, stops = row_ranges.flatten(0, 1).unbind(dim=1)
    counts = stops - starts
    rows = torch.repeat_interleave(counts)
    entries = torch.arange(len(rows)) + (starts + counts - counts.cumsum(0))[rows]
    dense = values.new_zeros(len(counts), width)
    dense[rows, columns[entries + column_shift[rows // row_ranges.shape[1]]].long() & 0xFFFF] = values[entries]
    return dense.unflatten(0, row_ranges.shape[:2])
