"""Random arguments for every operation in `graphmarl.ops`, for its benchmark and its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphmarl.data.packing import Packing
from graphmarl.ops import actions, attention, linear, mixing, recurrent, relational, returns

type Arguments = tuple[Any, ...]


@dataclass(frozen=True)
class Sizes:
    """The sizes of a batch and of a network. The defaults are those of an update on MMM2."""

    lengths: tuple[int, ...] = tuple(range(94, 30, -2))
    filler_steps: int = 0  # With any, the packing also gets a sequence of length 0.
    agent_count: int = 10
    obs_size: int = 176
    action_count: int = 18
    type_count: int = 3
    feature_count: int = 64  # of a layer's input
    width: int = 64  # of a layer's output
    head_count: int = 4
    head_width: int = 16
    mixing_width: int = 32
    relu: bool = True


def build_packing(lengths: Sequence[int], filler_steps: int, device: torch.device) -> Packing:
    """Pack sequences of `lengths` on `device`. With `filler_steps`, as a backend of static shapes does."""
    packing = Packing.from_lengths(lengths)
    real_steps, step_count = len(packing), len(packing) + filler_steps
    tensors = (
        packing.lengths,
        packing.last_rows,
        packing.time,
        packing.sequence,
        packing.next_rows,
        packing.time_offsets,
    )
    if filler_steps:
        tensors = (
            *(pad(tensor, (0, 1)) for tensor in tensors[:2]),
            *(pad(tensor, (0, filler_steps)) for tensor in tensors[2:4]),
            torch.cat([packing.next_rows, torch.arange(real_steps, step_count)]),
            pad(packing.time_offsets, (0, step_count - packing.max_length), value=real_steps),
        )
    batch_sizes = None if filler_steps else packing.batch_sizes
    return Packing(*(tensor.to(device) for tensor in tensors), packing.max_length, batch_sizes)


class Inputs:
    """Seeded random tensors of the given `sizes` on `device`."""

    def __init__(self, sizes: Sizes, device: torch.device) -> None:
        self.sizes, self.device, self.generator = sizes, device, torch.Generator().manual_seed(0)
        self.packing = build_packing(sizes.lengths, sizes.filler_steps, device)
        self.team_shape = len(self.packing), sizes.agent_count

    def sample_normal(self, *shape: int, scale: float = 1.0) -> Tensor:
        return (torch.randn(shape, generator=self.generator) * scale).to(self.device).requires_grad_()

    def sample_weight(self, *shape: int) -> Tensor:
        return self.sample_normal(*shape, scale=shape[-1] ** -0.5)

    def sample_features(self, *shape: int) -> Tensor:
        return self.sample_normal(*self.team_shape, *shape)

    def sample_integers(self, stop: int, *shape: int, start: int = 0) -> Tensor:
        """Return [step, agent, *shape] integers."""
        return torch.randint(start, stop, (*self.team_shape, *shape), generator=self.generator).to(self.device)

    def sample_mask(self, *shape: int) -> Tensor:
        """Return a [step, agent, *shape] field of a batch, in which two thirds are true."""
        return embed_in_record(self.sample_integers(3, *shape) > 0)

    def sample_observations(self, feature_count: int) -> Tensor:
        """Return a [step, agent, feature] field of a batch, with zeros for dead agents and for most features."""
        is_nonzero = (self.sample_integers(3, feature_count) == 0) & self.sample_mask(1)
        return embed_in_record(self.sample_features(feature_count).detach() * is_nonzero)


def embed_in_record(field: Tensor) -> Tensor:
    """Return a copy of [step, ...] `field` that is a strided, unaligned view of a larger record."""
    return pad(field.flatten(1), (1, 2))[:, 1:-2].view(field.shape)


def build_gru_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    shapes = (sizes.feature_count,), (sizes.width,), (), ()
    weights = [inputs.sample_weight(3 * sizes.width, *shape) for shape in shapes]
    initial = inputs.sample_normal(len(inputs.packing.lengths), sizes.agent_count, sizes.width, scale=0.5)
    return inputs.sample_features(sizes.feature_count), inputs.packing, initial, weights


def build_encoded_gru_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    return *build_sparse_linear_arguments(inputs, sizes)[:2], *build_gru_arguments(inputs, sizes)[1:]


def build_linear_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    """With `sizes.relu` a hidden layer, and otherwise the layer that gives each action's score."""
    width = sizes.width if sizes.relu else sizes.action_count
    parameters = inputs.sample_weight(width, sizes.feature_count), inputs.sample_weight(width)
    return inputs.sample_features(sizes.feature_count), *parameters, sizes.relu


def build_sparse_linear_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    input_size = sizes.obs_size + sizes.action_count + sizes.agent_count
    return inputs.sample_observations(input_size), inputs.sample_weight(input_size + 1, sizes.feature_count), sizes.relu


def build_agent_input_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    last_actions = embed_in_record(inputs.sample_integers(sizes.action_count, start=-1))
    return inputs.sample_observations(sizes.obs_size), last_actions, sizes.action_count, True, True


def build_graph_attention_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    width, vectors = sizes.head_count * sizes.head_width, inputs.sample_weight(2, sizes.head_count, sizes.head_width)
    parameters = inputs.sample_weight(width, sizes.feature_count), vectors, inputs.sample_weight(width)
    return inputs.sample_features(sizes.feature_count), inputs.sample_mask(sizes.agent_count), *parameters, sizes.relu


def build_dot_attention_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    widths = sizes.feature_count, sizes.feature_count, sizes.width
    return *map(inputs.sample_features, widths), inputs.sample_mask(sizes.agent_count)


def build_attention_update_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    projections = [inputs.sample_weight(sizes.width, sizes.width) for _ in range(4)]
    parameters = projections, inputs.sample_weight(sizes.width, 2 * sizes.width), inputs.sample_weight(sizes.width)
    return inputs.sample_features(sizes.width), inputs.sample_mask(sizes.agent_count), *parameters


def build_soft_gate_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    weights = (inputs.sample_weight(sizes.width, sizes.width) for _ in range(3))
    return inputs.sample_features(sizes.width), inputs.sample_features(sizes.head_count, sizes.width), *weights


def build_convolution_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    """The types are the same at every step."""
    x, alive, agent_types, *others = build_per_step_convolution_arguments(inputs, sizes)
    return x, alive, agent_types[0], *others


def build_per_step_convolution_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    matrix_shape, agent_types = (sizes.feature_count, sizes.width), inputs.sample_integers(sizes.type_count)
    shapes = (sizes.type_count, sizes.type_count, *matrix_shape), matrix_shape, (sizes.width,)
    teams = inputs.sample_features(sizes.feature_count), inputs.sample_mask(), embed_in_record(agent_types)
    return *teams, *(inputs.sample_weight(*shape) for shape in shapes), sizes.relu


def build_mixing_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    width, hidden_size = sizes.mixing_width, sizes.width
    shapes = (sizes.agent_count * width, hidden_size), (width, hidden_size), (1, width)
    weights = [inputs.sample_weight(*shape) for shape in shapes]
    embedding = inputs.sample_normal(len(inputs.packing), 2 * (hidden_size + width))
    return inputs.sample_features(), embedding, weights, [inputs.sample_weight(len(weight)) for weight in weights]


def build_discounted_sum_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    decay = 1 - inputs.sample_integers(10)[:, :1] / 100
    return inputs.sample_features().detach(), decay.expand(inputs.team_shape), inputs.packing


def build_greedy_action_arguments(inputs: Inputs, sizes: Sizes) -> Arguments:
    avail_actions = inputs.sample_mask(sizes.action_count)
    avail_actions[..., 0] |= ~avail_actions.any(dim=2)
    return inputs.sample_features(sizes.action_count), avail_actions


CASES: dict[str, tuple[Callable[..., Tensor], Callable[[Inputs, Sizes], Arguments]]] = {
    "gru": (recurrent.gru, build_gru_arguments),
    "encoded_gru": (recurrent.encoded_gru, build_encoded_gru_arguments),
    "linear": (linear.linear, build_linear_arguments),
    "sparse_input_linear": (linear.sparse_input_linear, build_sparse_linear_arguments),
    "build_agent_inputs": (linear.build_agent_inputs, build_agent_input_arguments),
    "graph_attention": (attention.graph_attention, build_graph_attention_arguments),
    "dot_attention": (attention.dot_attention, build_dot_attention_arguments),
    "attention_update": (attention.attention_update, build_attention_update_arguments),
    "soft_gate": (attention.soft_gate, build_soft_gate_arguments),
    "type_convolution": (relational.type_convolution, build_convolution_arguments),
    "type_convolution_per_step": (relational.type_convolution, build_per_step_convolution_arguments),
    "hypernetwork_mixing": (mixing.hypernetwork_mixing, build_mixing_arguments),
    "discounted_sum": (returns.discounted_sum, build_discounted_sum_arguments),
    "select_greedy_actions": (actions.select_greedy_actions, build_greedy_action_arguments),
}


class Case:
    """The operation of `CASES[name]`, with random arguments and a random gradient of its output."""

    def __init__(self, name: str, sizes: Sizes, device: torch.device) -> None:
        self.operation, build_arguments = CASES[name]
        self._inputs, self.real_steps = Inputs(sizes, device), sum(sizes.lengths)
        self.arguments = build_arguments(self._inputs, sizes)
        values = [value for item in self.arguments for value in (item if isinstance(item, list) else [item])]
        self.leaves = [value for value in values if isinstance(value, Tensor) and value.requires_grad]
        self._d_out: Tensor | None = None

    def compute_results(self) -> list[Tensor]:
        """Return the output's real steps, then the gradient of each of `leaves`. Filler steps have no loss."""
        out = self.operation(*self.arguments)
        if not out.requires_grad:
            return [out[: self.real_steps]]
        if self._d_out is None:
            self._d_out = self._inputs.sample_normal(*out.shape).detach()
            self._d_out[self.real_steps :] = 0
        return [out.detach()[: self.real_steps], *torch.autograd.grad(out, self.leaves, self._d_out)]


def compute_relative_errors(results: Sequence[Tensor], expected_results: Sequence[Tensor]) -> list[float]:
    """Return the norm of each result's error, divided by the norm of its expected value."""
    return [
        float((result.double() - expected).norm() / expected.double().norm().clamp(min=1e-30))
        for result, expected in zip(results, expected_results, strict=True)
    ]
