"""Where an update's time goes, and how near its matrix multiplications come to the processor's limit."""

import re
import time
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from graphmarl.data.sparse_tensor import get_sparse_form
from graphmarl.modules.agents.rnn import RNNAgent
from graphmarl.modules.mixers.qmix import QMixer
from graphmarl.ops.cpu.linear import multiply_sparse_rows

_CATEGORIES = {
    "GRU": "_Recurrence",
    "first layers": "_SparseMatmul",
    "the rest of the mixer": "_Mix",
    "other multiplications": "aten::(add)?mm|_Linear",
    "torch's other operations": "aten::",
}


def measure_matmul_limit() -> float:
    """The FLOP/s of torch's large float32 matrix multiplications."""
    matrix = torch.rand(1024, 1024)
    return 2 * 1024**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))


@torch.no_grad()
def _count_multiplications(module: nn.Module, inputs: Any, out: Any) -> int:
    """Count those that are executed, forward and, with a gradient, backward. Skipped zeros do not count."""
    if not isinstance(module, RNNAgent | QMixer):
        return 0
    is_agent = isinstance(module, RNNAgent)
    backward = (out.scores if is_agent else out).requires_grad
    rows, _ = get_sparse_form(inputs[0].features if is_agent else inputs[1])
    encoded = multiply_sparse_rows(rows, (module.encoder if is_agent else module.state_encoder).table, relu=True)
    total = int((rows.row_ranges[:, 1] - rows.row_ranges[:, 0]).sum()) * encoded.shape[1] * (1 + backward)

    def count_rectified(x: Tensor) -> int:
        """The kernels skip zeros, except on the way back to `x`."""
        return int(x.count_nonzero()) * (1 + backward) + x.numel() * backward

    if is_agent:
        dense_count = (3 * out.features.numel() + out.scores.numel()) * (1 + 2 * backward)
        return total + (3 * count_rectified(encoded) + dense_count) * module.state_size
    w1_input, w2_input, *_ = encoded.split(module.splits, dim=1)
    return total + (count_rectified(w1_input) * inputs[0].shape[1] + count_rectified(w2_input)) * module.splits[2]


def count_operations(work: Callable[[], object]) -> int:
    """The floating-point operations in the matrix multiplications of QMIX's layers."""
    counts: list[int] = []

    def count(layer: nn.Module, inputs: Any, out: Any) -> None:
        counts.append(_count_multiplications(layer, inputs, out))

    with nn.modules.module.register_module_forward_hook(count):
        work()
    return 2 * sum(counts)


def profile_time(work: Callable[[], object]) -> str:
    with torch.profiler.profile() as profile:
        start = time.perf_counter()
        work()
        microseconds = 1e6 * (time.perf_counter() - start)
    durations: Counter[str] = Counter()
    for event in profile.key_averages():
        if category := next((category for category, names in _CATEGORIES.items() if re.match(names, event.key)), None):
            durations[category] += event.self_cpu_time_total
    durations["packing and Python"] = round(microseconds - durations.total())
    return ", ".join(f"{category} {duration / microseconds:.0%}" for category, duration in durations.most_common())
