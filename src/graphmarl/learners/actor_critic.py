"""What COMA and the forks' PPO learners share: one update per batch of whole episodes, and a target critic."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.base import LearnerContext, Schedule
from graphmarl.learners.gradient import GradientLearner
from graphmarl.learners.loss import Loss
from graphmarl.learners.replay import BatchSize, check_buffer_size, estimate_buffer_bytes
from graphmarl.learners.standardization import RewardStatistics, StandardizationSettings, Standardizer
from graphmarl.learners.targets import compute_nstep_target, compute_td_target, create_target_network
from graphmarl.optimizers.factory import OptimizerSettings
from graphmarl.settings import Count, Fraction, Positive

ReturnSteps = Annotated[int, Field(ge=0, le=1000)]


class EpisodeBatchSettings(OptimizerSettings):
    gamma: Fraction = 0.99
    """Discount per step."""
    batch_size: BatchSize = 8
    """An update uses all new episodes, once there are this many."""
    buffer_size: Count | None = None
    """If set, this many episodes are kept, and each round makes one update on `batch_size` of them."""
    entropy_coef: float = Field(0.0, ge=0)
    """Weight of the entropy bonus."""

    @model_validator(mode="after")
    def _validate_buffer_size(self) -> Self:
        check_buffer_size(self.buffer_size or self.batch_size, self.batch_size)
        return self


class EpisodeBatchLearner(GradientLearner):
    """A policy learner that makes at most one update per round. A subclass implements `update_networks`."""

    agent_output_type = "pi_logits"
    default_n_envs = 8

    def __init__(self, settings: EpisodeBatchSettings, context: LearnerContext, networks: nn.Module) -> None:
        super().__init__(context, networks, settings.buffer_size)
        self.settings: Any = settings

    def update_networks(self, episodes: list[Episode]) -> None:
        """Pass the steps of one update on `episodes` to `backend.run`."""
        raise NotImplementedError

    def run_updates(self, episodes: list[Episode], schedule: Schedule) -> None:
        settings = self.settings
        for episode in episodes:
            self.buffer.add(episode)
        if len(self.buffer) >= settings.batch_size:
            self.update_networks(
                self.buffer.sample(settings.batch_size) if settings.buffer_size else self.buffer.pop_all()
            )
            self.n_updates += 1

    def get_memory_usage(self) -> tuple[int, int]:
        return estimate_buffer_bytes(self.buffer) if self.settings.buffer_size else super().get_memory_usage()


class ActorCriticSettings(EpisodeBatchSettings, StandardizationSettings):
    critic_lr: Positive = 5e-4
    """The critic's learning rate."""
    td_lambda: Fraction = 0.8
    """Lambda of the critic's returns, if `q_nstep` is 0."""
    q_nstep: ReturnSteps = 0
    """If above 0, the critic learns n-step returns with this n instead of lambda-returns."""
    critic_target_interval: Count = 200
    """The critic's optimizer steps between updates of its target."""
    critic_target_rate: float = Field(1.0, gt=0, le=1)
    """Interpolation factor of each of those updates. 1 is a copy."""

    @property
    def critic_optimizer(self) -> OptimizerSettings:
        return self.model_copy(update={"lr": self.critic_lr})


class CriticTargets(Loss):
    """An update without an optimizer whose subclass outputs the critic's [step, agent] "returns"."""

    outputs = ("returns",)

    def __init__(self, settings: ActorCriticSettings, target_critic: nn.Module, standardizer: Standardizer) -> None:
        super().__init__()
        self.settings, self.target_critic, self.standardizer = settings, target_critic, standardizer

    def compute_returns(self, batch: Batch, values: Tensor) -> Tensor:
        """Return the [step, agent] returns that bootstrap from the target critic's [step, agent] `values`."""
        settings, standardizer = self.settings, self.standardizer
        standardizer.begin_batch()
        batch, values = standardizer.standardize_rewards(batch), standardizer.restore_values(values)
        if settings.q_nstep:
            returns = compute_nstep_target(batch, values, settings.gamma, settings.q_nstep)
        else:
            returns = compute_td_target(batch, values, settings.gamma, settings.td_lambda)
        if standardizer.returns:
            standardizer.returns.update(returns, batch)
        return standardizer.standardize_returns(returns)


class ActorCriticLearner(EpisodeBatchLearner):
    """Has a `critic` that shares no weights with the controller, its `target_critic`, and a `standardizer`."""

    def __init__(
        self,
        settings: ActorCriticSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: nn.Module,
    ) -> None:
        super().__init__(settings, context, nn.ModuleDict({"controller": controller, "critic": critic}))
        self.critic, self.standardizer = critic, Standardizer(settings, info.n_agents)
        self.target_critic = self.checkpointed_modules["target_critic"] = create_target_network(critic)
        if self.standardizer.is_enabled:
            self.checkpointed_modules["standardizer"] = self.standardizer
        reward_moments = self.standardizer.rewards
        self._reward_update = self.add_update(RewardStatistics(reward_moments)) if reward_moments else None
        self._steps_since_copy = 0

    def update_reward_statistics(self, episodes: list[Episode]) -> None:
        if self._reward_update:
            self.backend.run(self._reward_update, [Sample(episodes)])

    def update_target_critic(self, step_count: int) -> None:
        """Count `step_count` steps towards `critic_target_interval`, and update the target if it is due."""
        self._steps_since_copy += step_count
        if self._steps_since_copy >= self.settings.critic_target_interval:
            self.backend.update_target(self.target_critic, self.critic, self.settings.critic_target_rate)
            self._steps_since_copy = 0

    def learn(self, episodes: list[Episode], schedule: Schedule) -> dict[str, float]:
        metrics = super().learn(episodes, schedule)
        return {"agent_grad_norm" if name == "grad_norm" else name: value for name, value in metrics.items()}

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        super().load_weights(weights)
        self.target_critic.load_state_dict(self.critic.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"steps_since_copy": self._steps_since_copy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._steps_since_copy = state["steps_since_copy"]
