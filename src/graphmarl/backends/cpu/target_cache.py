"""A loss's target outputs, cached for as long as the target networks stay the same."""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from graphmarl.backends.cpu.batches import build_batch
from graphmarl.data.episode import Episode
from graphmarl.data.packing import Packing
from graphmarl.data.randomness import SeededCaller, derive_seed
from graphmarl.data.table import Sample
from graphmarl.learners.base import Schedule
from graphmarl.learners.loss import Loss

EPISODES_PER_TASK = 24


class TargetCache:
    """Under the papers' protocol, nearly half of a batch has been replayed since the last target update."""

    def __init__(self, loss: Loss) -> None:
        self._loss, self._call_seeded = loss, SeededCaller()
        self._outputs: WeakKeyDictionary[Episode, Tensor] = WeakKeyDictionary()  # evicted episodes drop out

    def get_fill_tasks(self, samples: Sequence[Sample], seed: int) -> list[Callable[[], None]]:
        """Return tasks, for any threads and in any order, that compute the missing outputs of `samples`."""
        episodes = dict.fromkeys(episode for sample in samples for episode in sample.episodes)
        missing = sorted((episode for episode in episodes if episode not in self._outputs), key=len, reverse=True)
        return [
            functools.partial(self._fill, missing[start : start + EPISODES_PER_TASK], derive_seed(seed, start))
            for start in range(0, len(missing), EPISODES_PER_TASK)
        ]

    def get_outputs(self, sample: Sample, packing: Packing) -> Tensor:
        """Return the [step, ...] outputs of a sorted `sample`, whose rows `packing` orders."""
        outputs = [self._outputs[episode] for episode in sample.episodes]
        first_rows = np.cumsum([0, *map(len, outputs[:-1])])
        return torch.cat(outputs).index_select(0, torch.from_numpy(sample.get_rows(packing, first_rows)))

    def clear(self) -> None:
        self._outputs.clear()

    def state_dict(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """Return the outputs by index in `episodes`. Recomputing them in another batch could change the rounding."""
        cached = {index: self._outputs[episode] for index, episode in enumerate(episodes) if episode in self._outputs}
        return {"buffer_indices": list(cached), "outputs": torch.cat([*cached.values(), torch.empty(0)])}

    def load_state_dict(self, state: dict[str, Any], episodes: Sequence[Episode]) -> None:
        cached = [episodes[index] for index in state["buffer_indices"]]
        outputs = state["outputs"].split([len(episode) + 1 for episode in cached])
        self._outputs = WeakKeyDictionary(zip(cached, outputs, strict=True))

    @torch.no_grad()
    def _fill(self, episodes: Sequence[Episode], seed: int) -> None:
        batch, table_rows = build_batch(Sample(episodes), Schedule())
        outputs = self._call_seeded(seed, self._loss.compute_target_outputs, batch)
        assert outputs is not None
        unpacked = outputs.index_select(0, torch.from_numpy(table_rows.argsort()))
        # Copies, so that an evicted episode frees its own memory.
        copies = map(torch.clone, unpacked.split([len(episode) + 1 for episode in episodes]))
        self._outputs.update(zip(episodes, copies, strict=True))
