"""What all built-in learners have: networks, updates that a backend executes, and a buffer of episodes."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from graphmarl.data.episode import Episode
from graphmarl.learners.base import Learner, LearnerContext, Schedule
from graphmarl.learners.loss import Loss, Update
from graphmarl.modules.parameters import get_hidden_parameters
from graphmarl.optimizers.factory import OptimizerSettings


class GradientLearner(Learner, ABC):
    """A subclass declares its updates with `add_update`, and schedules them in `run_updates`.

    Attributes:
        backend: Executes the updates.
        buffer: The stored episodes.
        checkpointed_modules: The modules in a checkpoint, by stored key. A subclass adds its target networks.
        n_updates: Logged as `updates`.
    """

    def __init__(self, context: LearnerContext, networks: nn.Module, capacity: int | None = None) -> None:
        """`capacity` is the number of episodes that the buffer keeps, or None for all."""
        self.backend, self.networks = context.backend, networks
        self.buffer = self.backend.create_buffer(capacity)
        self.checkpointed_modules: dict[str, nn.Module] = {"networks": networks}
        self.n_updates = 0

    def add_update(
        self,
        loss: Loss,
        settings: OptimizerSettings | None = None,
        trained: nn.Module | None = None,
        metric_prefix: str = "",
        logs_mean: bool = True,
    ) -> Update:
        """Declare an `Update` of the module `trained`, by default `networks`. Each needs its own `metric_prefix`."""
        trained = self.networks if trained is None else trained
        parameters = [parameter for parameter in trained.parameters() if parameter.requires_grad and settings]
        hidden_parameters = get_hidden_parameters(trained) if settings else ()
        update = Update(loss, settings, parameters, hidden_parameters, metric_prefix, logs_mean)
        self.backend.register_update(update)
        return update

    @abstractmethod
    def run_updates(self, episodes: list[Episode], schedule: Schedule) -> None:
        """Add `episodes` to the buffer, and pass the updates that are due to `backend.run`."""

    def learn(self, episodes: list[Episode], schedule: Schedule) -> dict[str, float]:
        self.backend.begin_round(episodes, schedule)
        self.run_updates(episodes, schedule)
        metrics = self.backend.finish_round()
        return metrics and metrics | {"updates": self.n_updates}

    def state_dict(self) -> dict[str, Any]:
        state = self.backend.state_dict()  # first, since it brings the modules up to date
        modules = {key: module.state_dict() for key, module in self.checkpointed_modules.items()}
        return state | modules | {"buffer": self.buffer.state_dict(), "n_updates": self.n_updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, module in self.checkpointed_modules.items():
            module.load_state_dict(state[key])
        self.buffer.load_state_dict(state["buffer"])
        self.backend.load_state_dict(state)
        self.n_updates = state["n_updates"]

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        self.backend.invalidate_weights()
        super().load_weights(weights)

    def close(self) -> None:
        self.backend.close()
