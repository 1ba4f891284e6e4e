"""State-value critics: their interface, and the one that reads the agents' features."""

from abc import ABC, abstractmethod

from pydantic import Field
from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.data.batch import Batch
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.layers.linear import Linear
from graphmarl.settings import Settings


class PPOCritic(Component, nn.Module, ABC):
    """The critic of `ppo_learner` and `mappo_learner`. Built as `Critic(settings, info, feature_size)`."""

    @abstractmethod
    def forward(self, batch: Batch, features: Tensor) -> Tensor:
        """Return [step, agent] values, from the `batch` and the agents' [step, agent, feature_size] `features`."""


class ValueSettings(Settings):
    critic_hidden_dim: int = Field(0, ge=0, le=4096)
    """Width of a hidden layer. With 0, the value is linear in the features."""


class ValueCritic(PPOCritic):
    """Each agent's value, from the features that its policy is computed from."""

    Settings: type[Settings] = ValueSettings

    def __init__(self, settings: ValueSettings, info: EnvInfo, feature_size: int) -> None:
        super().__init__()
        width = settings.critic_hidden_dim
        hidden = [Linear(feature_size, width, relu=True)] if width else []
        self.layers = nn.Sequential(*hidden, Linear(width or feature_size, 1))

    def forward(self, batch: Batch, features: Tensor) -> Tensor:
        return self.layers(features).squeeze(2)
