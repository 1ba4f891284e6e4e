"""The two forms of an agent network."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.errors import ConfigError


class AgentOutputs(NamedTuple):
    """What an agent network returns.

    Attributes:
        scores: [step, agent, action]: Q-values or logits, as the learner interprets them.
        features: [step, agent, feature_size], the input of the output layer. Some critics and mixers read it.
        state: [sequence, agent, state_size], after each sequence's last step.
        losses: [step, ...] auxiliary losses by name. Their means are added to the learner's loss, and logged.
        metrics: [step, ...] values by name. Their means are logged.
        attention: [step, receiver, sender] weights for `watch` and `Policy.attention`.
    """

    scores: Tensor
    features: Tensor
    state: Tensor
    losses: Mapping[str, Tensor] = MappingProxyType({})
    metrics: Mapping[str, Tensor] = MappingProxyType({})
    attention: Tensor | None = None

    def validate_rows(self, row_count: int) -> None:
        """Raise a ConfigError unless every auxiliary loss and metric has `row_count` rows."""
        for name, rows in (*self.losses.items(), *self.metrics.items()):
            if (shape := getattr(rows, "shape", ()))[:1] != (row_count,):
                raise ConfigError(
                    f"The agent's {name!r} has shape {tuple(shape)}, but needs {row_count} rows, as its inputs have. "
                    "Return a tensor without reducing its first axis: the learner takes the mean."
                )


class Agent(Component, nn.Module, ABC):
    """A network that all agents share, over whole sequences. Built as `Agent(settings, info, input_size)`.

    Attributes:
        communicates: Whether it needs the graph.
        feature_size: The width of `AgentOutputs.features`.
        state_size: The width of the recurrent state, which is zeros at the start of an episode.
        message_size: The summed widths of all that it sends through the graph in one step.
    """

    communicates: ClassVar[bool] = False
    feature_size: int
    state_size = 0
    message_size = 0

    @abstractmethod
    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        """Compute the outputs at every step of `inputs`.

        Args:
            inputs: `inputs.features` is [step, agent, input_size], in the order of `inputs.packing`.
            state: [sequence, agent, state_size], before each sequence's first step.
            graph: The communication graph of those steps, or None with `mac=basic_mac`.
        """


class StepAgent(Agent, ABC):
    """An agent written for one time step, as in PyMARL. Its messages may feed the recurrence."""

    def encode(self, inputs: AgentInputs) -> Tensor:
        """Return the [step, agent, feature] input of `step`. Layers are faster here, over all steps at once."""
        return inputs.features

    @abstractmethod
    def step(self, inputs: Tensor, state: Tensor, graph: Graph | None) -> AgentOutputs:
        """Compute the outputs of one time step. Each tensor, also in the result, starts with a `batch` axis.

        Args:
            inputs: [batch, agent, feature], from `encode`.
            state: [batch, agent, state_size].
            graph: That step's graph, or None with `mac=basic_mac`.
        """

    def decode(self, scores: Tensor) -> Tensor:
        """Map the `scores` of all calls of `step`, as [step, agent, feature], to [step, agent, action] scores."""
        return scores

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        packing, outputs = inputs.packing, []
        encoded = packing.split_by_time(self.encode(inputs))
        graphs = itertools.repeat(None, len(encoded)) if graph is None else graph.split_by_time(packing)
        for step_inputs, step_graph in zip(encoded, graphs, strict=True):
            outputs.append(self.step(step_inputs, state[: len(step_inputs)], step_graph))
            state = outputs[-1].state
        outputs[0].validate_rows(len(encoded[0]))
        scores, features, states, losses, metrics, attention = zip(*outputs, strict=True)
        joined: dict[tuple[int, ...], Tensor] = {}

        def join_times(tensors: Sequence[Tensor]) -> Tensor:
            """The features are often the state itself, and are then joined once."""
            if (key := tuple(map(id, tensors))) not in joined:
                joined[key] = packing.join_times(tensors)
            return joined[key]

        return AgentOutputs(
            scores=self.decode(join_times(scores)),
            features=join_times(features),
            state=packing.select_last(join_times(states)),
            losses={name: join_times([step[name] for step in losses]) for name in losses[0]},
            metrics={name: join_times([step[name] for step in metrics]) for name in metrics[0]},
            attention=None if attention[0] is None else join_times(attention),
        )
