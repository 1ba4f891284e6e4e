"""EPyMARL's standardization of rewards and returns by their running mean and variance."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from graphmarl.data.batch import Batch
from graphmarl.learners.loss import Loss, LossTerms
from graphmarl.settings import Settings

_PRIOR_COUNT = 1e-4  # the weight of the initial mean 0 and variance 1


class StandardizationSettings(Settings):
    standardise_rewards: bool = False
    """Whether the loss reads rewards minus their running mean, over their running standard deviation."""
    standardise_returns: bool = False
    """Whether values are trained to predict returns that are standardized in the same way."""


class RunningMoments(nn.Module):
    """A running mean and variance for each agent. A [step, 1] value of the team counts for every agent."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, n_agents: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_agents, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(n_agents, dtype=torch.float64))
        self.register_buffer("count", torch.tensor(_PRIOR_COUNT, dtype=torch.float64))

    def update(self, rows: Tensor, batch: Batch, padding: Tensor | float = 0.0) -> None:
        """Merge the [step, 1] or [step, agent] `rows` of a whole `batch`, which includes final rows.

        As in EPyMARL, each episode counts as if `padding` extended it to the longest one in the batch.
        """
        lengths = batch.packing.lengths
        batch_count = (lengths > 0).sum() * (lengths.max() - 1)
        deviations = torch.where(batch.is_transition[:, None], rows.double() - padding, 0)
        mean_deviation = deviations.sum(dim=0) / batch_count
        sum_of_squares = (deviations.square().sum(dim=0) - batch_count * mean_deviation.square()).clamp(min=0)
        batch_variance = sum_of_squares / (batch_count - 1).clamp(min=1)

        # The parallel algorithm of Chan et al. (1979).
        weight, delta = batch_count / (self.count + batch_count), mean_deviation + padding - self.mean
        self.variance.copy_((1 - weight) * (self.variance + weight * delta.square()) + weight * batch_variance)
        self.mean.add_(weight * delta)
        self.count.add_(batch_count)

    def standardize(self, rows: Tensor) -> Tensor:
        size = rows.shape[1]
        return (rows - self.mean[:size].float()) * self.variance[:size].rsqrt().float()

    def restore(self, rows: Tensor) -> Tensor:
        """Invert `standardize`."""
        size = rows.shape[1]
        return rows * self.variance[:size].sqrt().float() + self.mean[:size].float()


class Standardizer(nn.Module):
    """The statistics that `settings` enables. Each method returns its input unchanged if its statistic is disabled.

    Attributes:
        rewards: The moments of the rewards.
        returns: The moments of the returns, with the current batch.
        previous_returns: Those from before the current batch, which are the scale of the target networks' values.
    """

    def __init__(self, settings: StandardizationSettings | None = None, n_agents: int = 1) -> None:
        super().__init__()
        settings = settings or StandardizationSettings()
        self.rewards = RunningMoments(n_agents) if settings.standardise_rewards else None
        self.returns = RunningMoments(n_agents) if settings.standardise_returns else None
        self.previous_returns = RunningMoments(n_agents) if settings.standardise_returns else None

    @property
    def is_enabled(self) -> bool:
        return bool(self.rewards or self.returns)

    def standardize_rewards(self, batch: Batch) -> Batch:
        return replace(batch, reward=self.rewards.standardize(batch.reward)) if self.rewards else batch

    def restore_values(self, values: Tensor) -> Tensor:
        """Convert a target network's [step, 1] or [step, agent] `values` to the scale of the rewards."""
        return self.previous_returns.restore(values) if self.previous_returns else values

    def standardize_returns(self, returns: Tensor) -> Tensor:
        return self.returns.standardize(returns) if self.returns else returns

    def begin_batch(self) -> None:
        """Call this in an update without an optimizer, before the returns of a batch are computed."""
        if self.returns and self.previous_returns:
            torch._foreach_copy_(list(self.previous_returns.buffers()), list(self.returns.buffers()))


class RewardStatistics(Loss):
    """An update without an optimizer that merges a batch's rewards into `moments`."""

    def __init__(self, moments: RunningMoments) -> None:
        super().__init__()
        self.moments = moments

    def forward(self, batch: Batch) -> LossTerms:
        self.moments.update(batch.reward, batch)
        return {}


class ReturnStatistics(Loss):
    """An update without an optimizer that merges the TD targets of `td_loss` into the standardizer's `returns`."""

    def __init__(self, td_loss: Loss, standardizer: Standardizer) -> None:
        super().__init__()
        self.td_loss, self.standardizer = td_loss, standardizer

    def forward(self, batch: Batch) -> LossTerms:
        standardizer, moments = self.standardizer, self.standardizer.returns
        assert moments is not None
        standardizer.begin_batch()
        terms = self.td_loss(replace(batch, target_outputs=self.td_loss.compute_target_outputs(batch)))
        # EPyMARL's TD target at a padded step is the standardized reward 0.
        zero_reward = standardizer.standardize_rewards(replace(batch, reward=torch.zeros_like(batch.reward[:1]))).reward
        targets = moments.restore(terms["target_mean"])
        moments.update(targets, batch, zero_reward[0, : targets.shape[1]])
        return {}
