"""Learning from replayed episodes against target networks."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from graphmarl.data.batch import Batch
from graphmarl.data.buffer import ReplayBuffer
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.learners.base import LearnerContext, Schedule
from graphmarl.learners.gradient import GradientLearner
from graphmarl.learners.loss import Loss
from graphmarl.learners.standardization import ReturnStatistics, RewardStatistics, Standardizer
from graphmarl.learners.targets import compute_td_target, create_target_network
from graphmarl.optimizers.factory import OptimizerSettings
from graphmarl.settings import Count, Fraction

BatchSize = Annotated[int, Field(ge=1, le=100_000)]


def check_buffer_size(buffer_size: int, batch_size: int) -> None:
    if buffer_size < batch_size:
        raise ValueError(
            f"buffer_size={buffer_size} cannot hold a batch of batch_size={batch_size}, so nothing would be learned. "
            f"Use buffer_size={batch_size} or more."
        )


def estimate_buffer_bytes(buffer: ReplayBuffer) -> tuple[int, int]:
    """Return the bytes of `buffer` now, and an estimate for when it is full."""
    return buffer.nbytes, buffer.nbytes * (buffer.capacity or 0) // max(len(buffer), 1)


class ReplaySettings(OptimizerSettings):
    gamma: Fraction = 0.99
    """Discount per step."""
    td_lambda: Fraction = 0.0
    """Lambda of the returns, with no off-policy correction. 0 gives one-step targets."""
    lr_anneal: Fraction = 0.0
    """The final fraction of `t_max`, over which the learning rate decreases linearly to 0."""
    batch_size: BatchSize = 32
    """Episodes in an update."""
    buffer_size: Count = 5000
    """Episodes kept for replay."""
    updates_per_episode: float = Field(1.0, gt=0, le=1000)
    """Updates for each collected episode, however many environments run at once."""
    align_updates: bool = False
    """With `updates_per_episode` 1/n: whether updates follow episodes n, 2n, ..., not counting from the first batch."""
    target_update_interval: Count = 200
    """Collected episodes between updates of the target networks."""
    target_update_rate: float = Field(1.0, gt=0, le=1)
    """Interpolation factor of each of those updates. 1 is a copy."""

    @model_validator(mode="after")
    def _validate_buffer_size(self) -> Self:
        check_buffer_size(self.buffer_size, self.batch_size)
        return self


class ReplayLoss(Loss):
    """A loss with the learner's `settings`, its trained `networks`, and their target copies `targets`."""

    def __init__(self, settings: ReplaySettings, networks: nn.Module, targets: nn.Module) -> None:
        super().__init__()
        self.settings: Any = settings
        self.networks: Any = networks
        self.targets: Any = targets
        self.standardizer = Standardizer()  # the learner replaces it

    def compute_td_target(self, batch: Batch, values: Tensor) -> Tensor:
        """Return each row's lambda-return, from the target networks' [step, 1] or [step, agent] `values`."""
        standardizer, settings = self.standardizer, self.settings
        batch, values = standardizer.standardize_rewards(batch), standardizer.restore_values(values)
        return standardizer.standardize_returns(compute_td_target(batch, values, settings.gamma, settings.td_lambda))


class ReplayLearner(GradientLearner):
    """Minimizes `loss_class` on uniformly sampled episodes.

    Attributes:
        targets: The target copy of `networks`.
        update: The update that minimizes `loss_class`.
        batch_updates: The updates that run on each batch, in order. A subclass may append to them.
    """

    is_off_policy = True
    loss_class: ClassVar[type[ReplayLoss]]

    def __init__(
        self,
        settings: ReplaySettings,
        context: LearnerContext,
        networks: nn.Module,
        standardizer: Standardizer | None = None,
        trained: nn.Module | None = None,
    ) -> None:
        """`standardizer` scales the loss's TD targets. `trained` is what the loss trains, by default all `networks`."""
        super().__init__(context, networks, settings.buffer_size)
        self.settings = settings
        self.targets = self.checkpointed_modules["targets"] = create_target_network(networks)
        loss = self.loss_class(settings, networks, self.targets)
        self.update = self.add_update(loss, settings, trained, logs_mean=False)
        self.batch_updates = [self.update]
        if standardizer and standardizer.is_enabled:
            loss.standardizer = self.checkpointed_modules["standardizer"] = standardizer
            if standardizer.returns:
                self.batch_updates.insert(0, self.add_update(ReturnStatistics(loss, standardizer)))
            if standardizer.rewards:
                self.batch_updates.insert(0, self.add_update(RewardStatistics(standardizer.rewards)))

    def run_updates(self, episodes: list[Episode], schedule: Schedule) -> None:
        settings = self.settings
        lr_scale = min(1, (1 - schedule.progress) / settings.lr_anneal) if settings.lr_anneal else 1
        for samples, targets_are_due in self.sample_batches(self.buffer, episodes):
            # A backend overlaps the work on consecutive samples of one update, so a single update gets them together.
            for group in [samples] if len(self.batch_updates) == 1 else [[sample] for sample in samples]:
                for update in self.batch_updates:
                    self.backend.run(update, group, lr_scale)
            self.n_updates += len(samples)
            if targets_are_due:
                self.backend.update_target(self.targets, self.networks, settings.target_update_rate)

    def sample_batches(self, buffer: ReplayBuffer, episodes: list[Episode]) -> Iterator[tuple[list[Sample], bool]]:
        """Add `episodes` to `buffer`. Yield the batches that are due, and whether a target update follows them."""
        settings, n_sampled, samples = self.settings, self.n_updates, []
        for episode in episodes:
            buffer.add(episode)
            while n_sampled < self._count_due_updates(buffer.n_added):
                samples.append(Sample(buffer.sample(settings.batch_size)))
                n_sampled += 1
            if buffer.n_added % settings.target_update_interval == 0:
                yield samples, True
                samples = []
        yield samples, False

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        super().load_weights(weights)
        self.targets.load_state_dict(weights)

    def get_memory_usage(self) -> tuple[int, int]:
        return estimate_buffer_bytes(self.buffer)

    def _count_due_updates(self, episode_count: int) -> int:
        rate, warmup_count = self.settings.updates_per_episode, self.settings.batch_size - 1
        if self.settings.align_updates:  # 49 * (1 / 49) is below 1 in floating point
            return int(episode_count * rate + 1e-6) - int(warmup_count * rate + 1e-6)
        return int((episode_count - warmup_count) * rate)
