"""The host's account of which episodes are where in device memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphmarl.backends.cuda.records import RecordLayout
from graphmarl.data.buffer import ReplayBuffer
from graphmarl.data.episode import Episode
from graphmarl.data.table import EpisodeTable

EPISODES_PER_CHUNK = 64
GROWTH_FACTOR = 1.25
MAX_INITIAL_BYTES = 2**30


class Allocation(NamedTuple):
    """Replace the device memory by `size` bytes."""

    size: int
    layout: RecordLayout


class Chunk(NamedTuple):
    """Write `arrays` to the device memory, from the byte `offset` on."""

    offset: int
    arrays: list[np.ndarray]


class _Extent(NamedTuple):
    start: int
    stop: int
    episodes: Sequence[Episode]


class EpisodeStore:
    """A ring of chunks that mirrors a replay buffer. When it is too small, a larger one is filled from the host.

    Attributes:
        first_rows: The index of each stored episode's first record.
    """

    def __init__(self, buffer: ReplayBuffer) -> None:
        self.first_rows: dict[Episode, int] = {}
        self._buffer, self._size = buffer, 0
        self._extents: deque[_Extent] = deque()
        self._layout: RecordLayout | None = None

    def store(self, episodes: Sequence[Episode]) -> Iterator[Allocation | Chunk]:
        """Yield the operations after which the device has the buffer's episodes and the new `episodes`."""
        oldest = self._buffer.episodes[0] if self._buffer else None
        while self._extents and oldest not in self._extents[0].episodes:
            for episode in self._extents.popleft().episodes:
                del self.first_rows[episode]
        if not (episodes or self._buffer):
            return
        layout = self._layout = self._layout or RecordLayout.from_episode((episodes or self._buffer.episodes)[0])
        is_mirrored = oldest is None or oldest in self.first_rows
        if not is_mirrored or (episodes and self._find_space(layout.get_chunk_size(episodes)) is None):
            yield self._reallocate(layout, episodes)
            stored = list(self._buffer.episodes)
            for start in range(0, len(stored), EPISODES_PER_CHUNK):
                yield self._append(layout, stored[start : start + EPISODES_PER_CHUNK])
        if episodes:
            yield self._append(layout, episodes)

    def _reallocate(self, layout: RecordLayout, episodes: Sequence[Episode]) -> Allocation:
        """Allocate for a full buffer of such episodes, and the unused parts of a few chunks."""
        stored = [*self._buffer.episodes, *episodes]
        required_size = layout.get_chunk_size(stored) + layout.record_size * (len(stored) // EPISODES_PER_CHUNK + 2)
        full_count = (self._buffer.capacity or len(stored)) + 3 * len(episodes)
        full_size = min(required_size * full_count / len(stored), MAX_INITIAL_BYTES)
        size = GROWTH_FACTOR * max(required_size, full_size, self._size)
        self._size = int(size // layout.record_size) * layout.record_size
        self._extents.clear()
        self.first_rows.clear()
        return Allocation(self._size, layout)

    def _find_space(self, size: int) -> int | None:
        """Return the offset of `size` free bytes after the newest chunk, or else at the start of the memory."""
        if not self._extents:
            return 0 if size <= self._size else None
        head, tail = self._extents[-1].stop, self._extents[0].start
        gaps = [(head, tail)] if head <= tail else [(head, self._size), (0, tail)]
        return next((start for start, stop in gaps if stop - start >= size), None)

    def _append(self, layout: RecordLayout, episodes: Sequence[Episode]) -> Chunk:
        size, table = layout.get_chunk_size(episodes), EpisodeTable.from_episodes(episodes)
        offset = self._find_space(size)
        assert offset is not None
        self._extents.append(_Extent(offset, offset + size, list(episodes)))
        self.first_rows |= {episode: offset // layout.record_size + row for episode, row in table.first_rows.items()}
        return Chunk(offset, layout.encode_chunk(table, offset))
