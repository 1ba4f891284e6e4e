"""The eager CUDA backend: the buffer stays on the host, and Python launches each operation on the GPU."""

import pkgutil
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.backends.cpu.backend import CpuBackend
from graphmarl.backends.cpu.batches import TableBatch
from graphmarl.data.randomness import SeededCaller
from graphmarl.data.sparse_tensor import SparseBackedTensor
from graphmarl.data.table import Sample
from graphmarl.learners.loss import Update
from graphmarl.ops.dispatch import select_cuda_implementation


class EagerCudaBackend(CpuBackend):
    """The CPU backend's loop in one thread, with the learner's modules and each batch moved to `device`."""

    def __init__(self, seed: int, device: torch.device) -> None:
        super().__init__(seed, threads=1)
        select_cuda_implementation("cuda_eager")
        self._device = device

    def register_update(self, update: Update) -> None:
        update.loss.to(self._device)
        super().register_update(update)
        self._callers[update] = SeededCaller(self._device)
        self._target_caches.clear()

    def _build_batch(self, sample: Sample) -> TableBatch:
        batch, table_rows = super()._build_batch(sample)
        return TableBatch(self._upload(batch), table_rows)

    def _upload(self, value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: self._upload(getattr(value, field.name)) for field in fields(value)})
        if isinstance(value, dict):
            return {name: self._upload(item) for name, item in value.items()}
        if not isinstance(value, Tensor) or self._device.type == "cpu":
            return value
        if isinstance(value, SparseBackedTensor):
            rows, expand_rows = value.rows, pkgutil.resolve_name("graphmarl.backends.cuda.eager_kernel:expand_rows")
            arrays = np.ascontiguousarray(rows.row_ranges), rows.columns, rows.values
            return expand_rows(*(self._upload(torch.from_numpy(array)) for array in arrays), rows.width).view(
                value.shape
            )
        # A copy from pageable memory would first wait for all the work that the GPU has queued.
        return value.pin_memory().to(self._device, non_blocking=True)
