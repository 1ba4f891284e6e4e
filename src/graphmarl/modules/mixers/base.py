"""The interface of a mixer."""

from abc import ABC
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.envs.base import EnvInfo
from graphmarl.settings import Settings


class MixerInputs(NamedTuple):
    """All that a mixer may read.

    Attributes:
        values: [step, agent], each agent's Q-value of its action.
        state: [step, state_size].
        actions: [step, agent] int64.
        q_values: [step, agent, action], the Q-values of all actions, unavailable ones included.
        avail_actions: [step, agent, action] bool.
        alive: [step, agent] bool.
    """

    values: Tensor
    state: Tensor
    actions: Tensor
    q_values: Tensor
    avail_actions: Tensor
    alive: Tensor


class Mixer(Component, nn.Module, ABC):
    """Combines the agents' values into the team's. Built as `Mixer(settings, info)`.

    Define `forward(values, state)`, from [step, agent] and [step, state_size] to [step, 1], or override `mix`.
    """

    def __init__(self, settings: Settings, info: EnvInfo) -> None:
        super().__init__()

    def mix(self, inputs: MixerInputs) -> tuple[Tensor, Mapping[str, Tensor]]:
        """Return the team's [step, 1] value, and any [step, ...] auxiliary losses by name."""
        return self(inputs.values, inputs.state), {}
