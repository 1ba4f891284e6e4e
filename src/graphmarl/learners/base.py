"""The interface between the training loop and a learner."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import nn

from graphmarl.components import Component
from graphmarl.data.episode import Episode
from graphmarl.errors import ConfigError
from graphmarl.registry import ROLES

if TYPE_CHECKING:
    from graphmarl.backends.base import Backend


@dataclass(frozen=True)
class LearnerContext:
    """What a run provides to its learner: the `backend` that executes updates, and a `seed`."""

    backend: Backend
    seed: int


@dataclass(frozen=True)
class Schedule:
    """The state of training when some episodes were collected."""

    progress: float = 0.0  # t_env / t_max
    epsilon: float = 0.0  # the probability of a uniformly random action


class Learner(Component, ABC):
    """Built as `Learner(settings, info, controller, context, **components)`.

    Attributes:
        agent_output_type: "q" or "pi_logits". The action selector must agree.
        default_n_envs: The episodes collected at once, unless the config or the environment sets that.
        needs_outputs: Whether episodes keep the scores and features that were acted on.
        is_off_policy: Whether it can learn from episodes that older weights collected.
        required_base_classes: For a role, such as "mixer", the class that its component must extend.
        networks: Everything that is trained, the controller included.
    """

    agent_output_type: ClassVar[str] = "q"
    default_n_envs: ClassVar[int] = 16
    needs_outputs: ClassVar[bool] = False
    is_off_policy: ClassVar[bool] = False
    required_base_classes: ClassVar[dict[str, type]] = {}
    renamed_members: ClassVar = {
        "terms": "loss_class",
        "memory": "get_memory_usage",
        "accepts": "required_base_classes",
    }

    networks: nn.Module

    @classmethod
    def check(cls, settings: Any) -> None:
        for role, base_class in cls.required_base_classes.items():
            name = getattr(settings, role)
            if name is not None and not issubclass(ROLES[role][name], base_class):
                suitable = [name for name in ROLES[role] if issubclass(ROLES[role][name], base_class)]
                raise ConfigError(f"{role}={name} does not suit this learner. Use {' or '.join(suitable)}.")

    @abstractmethod
    def learn(self, episodes: list[Episode], schedule: Schedule) -> dict[str, float]:
        """Learn from newly collected `episodes`. Return the metrics of the updates, or {} if there were none."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return everything that `load_state_dict` needs to continue exactly."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def load_weights(self, weights: dict[str, torch.Tensor]) -> None:
        """Start from the saved `networks` of another run."""
        self.networks.load_state_dict(weights)

    def get_memory_usage(self) -> tuple[int, int]:
        """Return the bytes of stored experience now, and an estimate of their maximum."""
        return 0, 0

    def close(self) -> None:
        """Release the learner's resources."""
