"""CUDA graphs, on a stream and with a random generator that no other run of the process uses."""

import contextlib
import functools
import queue
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from graphmarl.data.randomness import GENERATOR_LOCK

MAX_STREAMS = 32  # torch's pool has this many distinct streams, and a GPU this many hardware queues


@functools.cache
def _get_idle_streams() -> queue.SimpleQueue[torch.cuda.Stream]:
    streams: queue.SimpleQueue[torch.cuda.Stream] = queue.SimpleQueue()
    for _ in range(MAX_STREAMS):
        streams.put(torch.cuda.Stream())
    return streams


class GraphStream:
    """Captures and replays one run's graphs. They share a memory pool, so they must keep no result in it."""

    def __init__(self) -> None:
        with GENERATOR_LOCK:
            torch.cuda.init()
            idle_streams = _get_idle_streams()
            self._default_generator = torch.cuda.default_generators[torch.cuda.current_device()]
            self.generator = self._default_generator.clone_state()
        self.stream = idle_streams.get()
        self.graphs: dict[object, tuple[torch.cuda.CUDAGraph, Tensor]] = {}  # each with its static input
        self._pool = torch.cuda.graph_pool_handle()
        self._event = torch.cuda.Event(blocking=True)  # so that a waiting thread does not spin

    @contextlib.contextmanager
    def run_exclusively(self) -> Iterator[None]:
        """Make this run's generator the default one, while no other thread runs eagerly or captures."""
        with GENERATOR_LOCK, torch.autograd.set_multithreading_enabled(False):
            default_state = self._default_generator.graphsafe_get_state()
            self._default_generator.graphsafe_set_state(self.generator)
            try:
                yield
            finally:
                self._default_generator.graphsafe_set_state(default_state)

    def capture(self, function: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Record the kernels of `function` without running them."""
        with self.run_exclusively():
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
            try:
                function()
            finally:
                graph.capture_end()
        return graph

    def synchronize(self) -> None:
        self._event.record(self.stream)
        self._event.synchronize()

    def release_memory(self) -> None:
        """Delete the graphs, and return the process's unused memory to the driver."""
        self.synchronize()
        with GENERATOR_LOCK:
            self.graphs.clear()
            self._pool = torch.cuda.graph_pool_handle()
            torch.cuda.empty_cache()

    def close(self) -> None:
        self.release_memory()
        _get_idle_streams().put(self.stream)


class CaptureChecker(TorchDispatchMode):
    """Notes the first operation that a CUDA graph cannot contain, in `obstacle`."""

    obstacle: str | None = None

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = operation(*args, **(kwargs or {}))
        self.obstacle = self.obstacle or _describe_obstacle(operation, args, result)
        return result


def _describe_obstacle(operation: Any, args: tuple[Any, ...], result: Any) -> str | None:
    name = operation.overloadpacket.__name__
    if name in ("index", "index_put", "index_put_"):
        indices = [index for index in args[1] if index is not None]
        if any(index.dtype == torch.bool for index in indices):
            return "indexes with a boolean mask"
        return (
            "indexes with a list or a CPU tensor" if any(index.device != args[0].device for index in indices) else None
        )
    if torch.Tag.data_dependent_output in operation.tags:
        return "reads a tensor's value in Python, as .item() and `if` do"
    if torch.Tag.dynamic_output_shape in operation.tags and name != "one_hot":
        return f"calls {name}, whose shape depends on values"
    is_copy = name in ("_to_copy", "copy_") and result.device != args[name == "copy_"].device
    return "copies between the CPU and the GPU" if is_copy or (name == "lift_fresh" and result.is_cuda) else None
