"""The interface between a learner and the machine."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import nn
from torch.optim import Optimizer

from graphmarl.data.buffer import ReplayBuffer
from graphmarl.data.episode import Episode
from graphmarl.data.randomness import derive_seed
from graphmarl.data.table import Sample
from graphmarl.errors import GraphMarlError
from graphmarl.learners.base import Learner, Schedule
from graphmarl.learners.loss import Update
from graphmarl.optimizers.factory import create_optimizer, load_optimizer_state


class Backend(ABC):
    """Executes one learner's updates, in rounds. `run` and `update_target` may be deferred until the round ends.

    A backend may work on copies of the learner's modules. After `finish_round` the originals' trained parameters and
    buffers are up to date, and after `state_dict` all of their tensors are.

    Attributes:
        optimizers: Each registered update's optimizer over those modules, or None if it has none.
        notes: Messages for the user. Whoever prints one removes it.
    """

    buffer: ReplayBuffer

    def __init__(self, seed: int) -> None:
        self.optimizers: dict[Update, Optimizer | None] = {}
        self.notes: list[str] = []
        self.schedule = Schedule()
        self._seed, self._batch_count = seed, 0

    def create_buffer(self, capacity: int | None) -> ReplayBuffer:
        """Create the learner's buffer. A sample may have its episodes and those passed to `begin_round`."""
        self.buffer = ReplayBuffer(capacity, self._seed)
        return self.buffer

    def register_update(self, update: Update) -> None:
        self.optimizers[update] = None
        if update.settings:
            self.optimizers[update] = create_optimizer(update.settings, update.parameters, update.hidden_parameters)

    def prefetch(self, learner: Learner, n_episodes: int) -> contextlib.AbstractContextManager[None]:
        """Return a context to enter while the next `n_episodes` are collected, in which idle threads work ahead."""
        return contextlib.nullcontext()

    def begin_round(self, episodes: Sequence[Episode], schedule: Schedule) -> None:
        """Start a round with the newly collected `episodes`, before they are added to the buffer."""
        self.schedule = schedule

    @abstractmethod
    def run(self, update: Update, samples: Sequence[Sample], lr_scale: float = 1.0) -> None:
        """Apply `update` to each of `samples` in turn, with its learning rate multiplied by `lr_scale`."""

    @abstractmethod
    def update_target(self, target: nn.Module, source: nn.Module, rate: float = 1.0) -> None:
        """Move the parameters of `target` towards those of `source` by the fraction `rate`, and copy the buffers."""

    @abstractmethod
    def finish_round(self) -> dict[str, float]:
        """Wait for the round's updates, and return their metrics."""

    @abstractmethod
    def invalidate_weights(self) -> None:
        """Call this before changing the modules other than through the backend."""

    def state_dict(self) -> dict[str, Any]:
        optimizers = {key: {"state": optimizer.state_dict()["state"]} for key, optimizer in self._name_optimizers()}
        return optimizers | {"n_batches": self._batch_count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state`, after the modules and the buffer have been restored."""
        for key, optimizer in self._name_optimizers():
            load_optimizer_state(optimizer, state[key]["state"])
        self._batch_count = state["n_batches"]

    @abstractmethod
    def close(self) -> None:
        """Release the backend's threads and memory."""

    def _name_optimizers(self) -> list[tuple[str, Optimizer]]:
        pairs = self.optimizers.items()
        return [(f"{update.metric_prefix}optimizer", optimizer) for update, optimizer in pairs if optimizer]

    def _get_seed(self, *indices: int) -> int:
        """Return a seed for the noise of the current batch."""
        return derive_seed(self._seed, self._batch_count, *indices)


def check_gradient_norm(norm: float, update: Update) -> None:
    if not math.isfinite(norm):
        assert update.settings is not None
        raise GraphMarlError(f"Training diverged: the gradient norm is {norm} with lr={update.settings.lr}. Reduce lr.")
