"""The device's side of a run: its copy of the networks, its episodes, and the commands that act on them."""

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from graphmarl.backends.cuda.batch_indices import BatchIndices, BatchShape, decode_batch
from graphmarl.backends.cuda.capture import CaptureChecker, GraphStream
from graphmarl.backends.cuda.records import RecordLayout
from graphmarl.backends.steps import clip_gradients, compute_gradients, evaluate_loss, interpolate_module
from graphmarl.data.batch import Batch
from graphmarl.data.randomness import SeededCaller
from graphmarl.learners.loss import Update
from graphmarl.optimizers.factory import create_optimizer, load_optimizer_state
from graphmarl.optimizers.soap import Soap

type Command = tuple[Any, ...]  # the name of a public method of DeviceExecutor, then its arguments
type OptimizerState = dict[int, dict[str, Any]]


class Program(NamedTuple):
    """A learner's updates, and the state of each one's optimizer."""

    updates: list[Update]
    optimizer_states: list[OptimizerState]

    def get_root_module(self) -> nn.Module:
        return nn.ModuleList(update.loss for update in self.updates)

    def get_trained_tensors(self) -> list[Tensor]:
        root = self.get_root_module()
        return [*(parameter for parameter in root.parameters() if parameter.requires_grad), *root.buffers()]


class RoundResult(NamedTuple):
    metrics: list[dict[str, float]]  # by update
    trained_bytes: np.ndarray  # `get_trained_tensors`, concatenated
    notes: list[str]


@dataclass
class _UpdateState:
    update: Update
    optimizer: Optimizer | None
    step_count: int  # of the optimizer
    run_count: int = 0  # the steps of this round that `metric_totals` sums
    metric_names: tuple[str, ...] = ()
    metric_totals: Tensor | None = None
    is_capturable: bool | None = None  # None until it has run
    depends_on_length: bool = False
    call_seeded: SeededCaller = field(default_factory=SeededCaller)


class DeviceExecutor:
    """Takes over a `program` and moves it to `device`. On the CPU, which is for tests, it captures no graphs."""

    def __init__(self, program: Program, device: torch.device) -> None:
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        self._device, self._program = device, program
        self._stream = GraphStream() if device.type == "cuda" else None
        self._states: list[_UpdateState] = []
        with self._use_stream():
            self._root = program.get_root_module().to(device)
            for update, optimizer_state in zip(*program, strict=True):
                optimizer = None
                if update.settings:
                    optimizer = create_optimizer(
                        update.settings, update.parameters, update.hidden_parameters, capturable=bool(self._stream)
                    )
                    load_optimizer_state(optimizer, optimizer_state)
                step_count = int(next(iter(optimizer_state.values()))["step"]) if optimizer_state else 0
                self._states.append(_UpdateState(update, optimizer, step_count))
        self._modules = list(self._root.modules())
        self._trained_bytes = [view_bytes(tensor) for tensor in program.get_trained_tensors()]
        self._host_buffer = self._payload = self._memory = torch.empty(0, dtype=torch.uint8)
        self._annotations: dict[str, Tensor] = {}
        self._notes: list[str] = []

    def submit(self, commands: Sequence[Command], arrays: Sequence[np.ndarray]) -> Any:
        """`execute` the `commands`, with the concatenated uint8 `arrays` as their payload."""
        payload_size = sum(map(len, arrays))
        if arrays:
            np.concatenate(arrays, out=self.get_host_buffer(payload_size))
        return self.execute(commands, payload_size)

    def get_host_buffer(self, size: int) -> np.ndarray:
        """Return `size` bytes of page-locked memory, for the next payload."""
        if size > len(self._host_buffer):
            self._host_buffer = torch.empty(size + size // 4, dtype=torch.uint8, pin_memory=bool(self._stream))
        return self._host_buffer[:size].numpy()

    def execute(self, commands: Sequence[Command], payload_size: int) -> Any:
        """Upload the payload from the host buffer, run `commands` to their end, and return the last one's result."""
        result = None
        with self._use_stream():
            self._payload = self._host_buffer[:payload_size].to(self._device, non_blocking=True)
            for name, *arguments in commands:
                result = getattr(self, name)(*arguments)
        self._synchronize()
        return result

    def allocate(self, size: int, layout: RecordLayout) -> None:
        """Replace the episodes' memory. The graphs refer to the old one, so they are captured again."""
        self._memory, self._annotations, self._layout = self._memory.new_empty(0), {}, layout
        for state in self._states:
            state.is_capturable = state.is_capturable and None  # an eager run creates the annotations
        if self._stream:
            self._stream.release_memory()
        self._memory = torch.empty(size, dtype=torch.uint8, device=self._device)

    def write(self, offset: int, payload_offset: int, size: int) -> None:
        self._memory[offset : offset + size] = self._payload[payload_offset : payload_offset + size]

    def run(self, update_index: int, shape: BatchShape, seed: int, payload_offset: int) -> None:
        """Apply an update to the batch whose indices start at `payload_offset`."""
        state, stream = self._states[update_index], self._stream
        indices = self._payload[payload_offset : payload_offset + 4 * shape.index_count].view(torch.int32)
        if stream and state.is_capturable:
            self._replay(stream, update_index, shape, seed, indices)
        elif stream:
            with stream.run_exclusively():
                self._check_capturable(state, shape, indices)
                stream.generator.manual_seed(seed)
                self._apply_update(state, shape, indices)
        else:
            self._check_capturable(state, shape, indices)
            state.call_seeded(seed, self._apply_update, state, shape, indices)
        state.run_count = state.run_count + 1 if state.update.logs_mean else 1
        state.step_count += 1
        if stream and isinstance(state.optimizer, Soap):
            state.optimizer.refresh_bases(state.step_count)

    def update_target(self, target_index: int, source_index: int, rate: float) -> None:
        interpolate_module(self._modules[target_index], self._modules[source_index], rate)

    def finish_round(self) -> RoundResult:
        states = [state for state in self._states if state.run_count and state.metric_totals is not None]
        totals: list[Any] = [state.metric_totals for state in states]
        on_host = torch.cat([*map(view_bytes, totals), *self._trained_bytes]).to("cpu", non_blocking=True)
        for tensor in totals:
            tensor.zero_()
        self._synchronize()
        metric_bytes = sum(tensor.nbytes for tensor in totals)
        values, metrics = iter(on_host[:metric_bytes].view(torch.float32).tolist()), []
        for state in self._states:
            metrics.append({name: next(values) / state.run_count for name in state.metric_names if state.run_count})
            state.run_count = 0
        notes, self._notes = self._notes, []
        return RoundResult(metrics, on_host[metric_bytes:].numpy(), notes)

    def read_state(self) -> tuple[dict[str, Tensor], list[OptimizerState]]:
        """Return the `state_dict` of the root module, and each optimizer's state, on the CPU."""
        states = [get_optimizer_state(state.optimizer) for state in self._states]
        return _copy_to_host(self._root.state_dict()), list(map(_copy_to_host, states))

    def close(self) -> None:
        self._memory, self._annotations = self._memory.new_empty(0), {}
        if self._stream:
            self._stream.close()

    def _use_stream(self) -> contextlib.AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream.stream) if self._stream else contextlib.nullcontext()

    def _synchronize(self) -> None:
        if self._stream:
            self._stream.synchronize()

    def _replay(self, stream: GraphStream, update_index: int, shape: BatchShape, seed: int, indices: Tensor) -> None:
        state = self._states[update_index]

        def get_key() -> object:
            return update_index, shape if state.depends_on_length else shape[:2]

        if get_key() not in stream.graphs:
            static_indices = torch.empty_like(indices)
            graph = stream.capture(lambda: self._apply_update(state, shape, static_indices))
            stream.graphs[get_key()] = graph, static_indices
        graph, static_indices = stream.graphs[get_key()]
        static_indices.copy_(indices)
        stream.generator.manual_seed(seed)
        graph.replay()

    def _check_capturable(self, state: _UpdateState, shape: BatchShape, indices: Tensor) -> None:
        """Evaluate the loss once with no lasting effect, and look for operations that a graph cannot contain."""
        if state.is_capturable is not None:
            return
        loss, decoded = state.update.loss, decode_batch(indices, shape)
        batch, saved_buffers = self._read_batch(decoded), [buffer.clone() for buffer in loss.buffers()]
        with torch.set_grad_enabled(state.optimizer is not None), CaptureChecker() as checker:
            evaluate_loss(loss, batch, decoded.row_weight)
        for buffer, saved_buffer in zip(loss.buffers(), saved_buffers, strict=True):
            buffer.copy_(saved_buffer)
        state.is_capturable = checker.obstacle is None
        if checker.obstacle:
            self._notes.append(
                f"{type(loss).__name__} runs without a CUDA graph, which is several times slower, because it or one of "
                f"its networks {checker.obstacle}."
            )

    def _read_batch(self, decoded: BatchIndices) -> Batch:
        fields = self._layout.read_fields(self._memory, decoded.record_indices)
        fields |= {name: rows.index_select(0, decoded.record_indices) for name, rows in self._annotations.items()}
        return Batch.from_fields(decoded.packing, fields, decoded.progress, decoded.epsilon)

    def _apply_update(self, state: _UpdateState, shape: BatchShape, indices: Tensor) -> None:
        """Everything that one graph contains. Its first call, which is eager, creates the persistent tensors."""
        update, optimizer, decoded = state.update, state.optimizer, decode_batch(indices, shape)
        with torch.set_grad_enabled(optimizer is not None):
            result = evaluate_loss(update.loss, self._read_batch(decoded), decoded.row_weight)
        metric_names, metrics = result.metric_names, result.metrics
        if optimizer:
            for parameter, gradient in zip(update.parameters, compute_gradients(result, update), strict=True):
                parameter.grad = gradient.contiguous()
            metric_names, metrics = (*metric_names, "grad_norm"), torch.cat([metrics, clip_gradients(update)[None]])
            group = optimizer.param_groups[0]
            group["lr"] = group["lr"].copy_(decoded.lr) if self._stream else decoded.lr.item()
            optimizer.step()
            optimizer.zero_grad()
        if state.metric_totals is None:
            state.metric_names, state.metric_totals = metric_names, torch.zeros_like(metrics)
        (state.metric_totals.add_ if update.logs_mean else state.metric_totals.copy_)(metrics)
        self._store_outputs(result.outputs, decoded, shape)
        state.depends_on_length |= decoded.packing.reads_max_length

    def _store_outputs(self, outputs: dict[str, Tensor], decoded: BatchIndices, shape: BatchShape) -> None:
        if not outputs:
            return
        record_count = len(self._memory) // self._layout.record_size  # filler rows go to one further record
        is_real = torch.arange(shape.n_rows, device=self._device) < decoded.packing.lengths.sum()
        destinations = torch.where(is_real, decoded.record_indices, record_count)
        for name, rows in outputs.items():
            if name not in self._annotations:
                self._annotations[name] = rows.new_zeros(record_count + 1, *rows.shape[1:])
            self._annotations[name].index_copy_(0, destinations, rows)


def get_optimizer_state(optimizer: Optimizer | None) -> OptimizerState:
    return optimizer.state_dict()["state"] if optimizer else {}


def view_bytes(tensor: Tensor) -> Tensor:
    """Return the flat uint8 view of a contiguous `tensor`."""
    return tensor.detach().view(-1).view(torch.uint8)


def _copy_to_host(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_to_host(item) for key, item in value.items()}
    return value.to("cpu", copy=True) if isinstance(value, Tensor) else value
