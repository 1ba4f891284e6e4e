"""The CUDA backend: the host's side, which turns a round into commands for a `DeviceExecutor`."""

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from graphmarl.backends.base import Backend, check_gradient_norm
from graphmarl.backends.cuda.batch_indices import encode_batch
from graphmarl.backends.cuda.episode_store import Allocation, EpisodeStore
from graphmarl.backends.cuda.executor import (
    Command,
    DeviceExecutor,
    Program,
    RoundResult,
    get_optimizer_state,
    view_bytes,
)
from graphmarl.backends.cuda.server import RemoteExecutor
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.learners.base import Schedule
from graphmarl.learners.loss import Update
from graphmarl.ops.dispatch import select_cuda_implementation
from graphmarl.optimizers.factory import load_optimizer_state

MAX_PAYLOAD_BYTES = 2**24  # a larger one is submitted before the round ends
_ALIGNMENT = 16


class CudaBackend(Backend):
    """Keeps a copy of the networks and of the buffer on `device`, and synchronizes with it once a round.

    With `server_name`, the copy is in that server process, which runs other runs' graphs concurrently.
    """

    def __init__(self, seed: int, device: torch.device, server_name: str | None = None) -> None:
        super().__init__(seed)
        select_cuda_implementation("cuda")
        self._device, self._server_name = device, server_name
        self._executor: DeviceExecutor | RemoteExecutor | None = None
        self._commands: list[Command] = []
        self._arrays: list[np.ndarray] = []
        self._payload_size = 0

    def begin_round(self, episodes: Sequence[Episode], schedule: Schedule) -> None:
        super().begin_round(episodes, schedule)
        if self._executor is None:
            self._start_executor()
        for operation in self._store.store(episodes):
            if isinstance(operation, Allocation):
                self._commands.append(("allocate", *operation))
            else:
                size = sum(array.nbytes for array in operation.arrays)
                self._commands.append(("write", operation.offset, self._add_to_payload(operation.arrays), size))
            if self._payload_size > MAX_PAYLOAD_BYTES:
                self._submit()

    def run(self, update: Update, samples: Sequence[Sample], lr_scale: float = 1.0) -> None:
        update_index, lr = list(self.optimizers).index(update), update.settings.lr * lr_scale if update.settings else 0
        for sample in samples:
            shape, indices = encode_batch(sample.sort_episodes(), self._store.first_rows, self.schedule, lr)
            self._commands.append(("run", update_index, shape, self._get_seed(0), self._add_to_payload([indices])))
            self._batch_count += 1
            if self._payload_size > MAX_PAYLOAD_BYTES:
                self._submit()

    def update_target(self, target: nn.Module, source: nn.Module, rate: float = 1.0) -> None:
        self._commands.append(("update_target", self._modules.index(target), self._modules.index(source), rate))

    def finish_round(self) -> dict[str, float]:
        """If an update diverged, the host keeps the weights of the previous round."""
        result: RoundResult = self._submit(("finish_round",))
        self.notes += result.notes
        metrics: dict[str, float] = {}
        for update, means in zip(self.optimizers, result.metrics, strict=True):
            check_gradient_norm(means.get("grad_norm", 0), update)
            metrics |= {update.metric_prefix + name: value for name, value in means.items()}
        start = 0
        for array in self._trained_bytes:
            array[:] = result.trained_bytes[start : (start := start + len(array))]
        return metrics

    def invalidate_weights(self) -> None:
        self._download_state()
        self.close()

    def state_dict(self) -> dict[str, Any]:
        self._download_state()
        return super().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.close()
        super().load_state_dict(state)

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.close()

    def _start_executor(self) -> None:
        program = Program(list(self.optimizers), list(map(get_optimizer_state, self.optimizers.values())))
        self._modules = list(program.get_root_module().modules())
        for tensor in program.get_trained_tensors():
            tensor.data = tensor.data.contiguous()
        self._trained_bytes = [view_bytes(tensor).numpy() for tensor in program.get_trained_tensors()]
        self._store = EpisodeStore(self.buffer)
        if self._server_name:
            try:
                self._executor = RemoteExecutor(self._server_name, pickle.dumps(program))
                return
            except pickle.PicklingError as error:
                self.notes.append(f"This run takes turns on the GPU, because its networks cannot be pickled: {error}")
        self._executor = DeviceExecutor(copy.deepcopy(program), self._device)

    def _add_to_payload(self, arrays: Sequence[np.ndarray]) -> int:
        """Return the aligned offset at which the consecutive `arrays` will be."""
        offset = self._payload_size
        size = sum(array.nbytes for array in arrays)
        self._arrays += [*(array.view(np.uint8) for array in arrays), np.zeros(-size % _ALIGNMENT, np.uint8)]
        self._payload_size += size + -size % _ALIGNMENT
        return offset

    def _submit(self, *further_commands: Command) -> Any:
        assert self._executor is not None
        commands, arrays = [*self._commands, *further_commands], self._arrays
        self._commands, self._arrays, self._payload_size = [], [], 0
        return self._executor.submit(commands, arrays)

    def _download_state(self) -> None:
        if self._executor is None:
            return
        weights, optimizer_states = self._submit(("read_state",))
        self._modules[0].load_state_dict(weights)
        for optimizer, state in zip(self.optimizers.values(), optimizer_states, strict=True):
            if optimizer:
                load_optimizer_state(optimizer, state)
