"""PyMARL2's IPPO (Hu et al., 2021): PPO on a window of recent episodes, with an adaptive entropy weight."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import compute_entropy, compute_log_probabilities, gather_action_values
from graphmarl.learners.actor_critic import EpisodeBatchLearner, EpisodeBatchSettings
from graphmarl.learners.base import LearnerContext
from graphmarl.learners.loss import Loss, LossTerms, add_auxiliary_terms
from graphmarl.learners.mappo import ReturnNormalizer
from graphmarl.learners.ppo import compute_acting_log_probabilities, compute_clipped_loss
from graphmarl.learners.targets import compute_td_target
from graphmarl.modules.critics.pymarl2 import AgentCritic
from graphmarl.settings import Fraction, Positive


class PyMARL2PPOSettings(EpisodeBatchSettings):
    critic: str = "pymarl2_critic"
    """The critic."""
    gae_lambda: Fraction = 0.95
    """Lambda of the advantages."""
    epochs: int = Field(8, ge=1, le=1000)
    """Optimizer steps on each batch."""
    eps_clip: Positive = 0.2
    """How far the probability ratio may move from 1, and a value from its old one."""
    value_coef: float = Field(0.5, ge=0)
    """Weight of the critic's loss."""


class _NetworkLoss(Loss):
    def __init__(self, settings: PyMARL2PPOSettings, networks: nn.Module) -> None:
        super().__init__()
        self.settings = settings
        self.networks: Any = networks


class Advantages(_NetworkLoss):
    """Standardized generalized advantage estimates, and the critic's normalized targets."""

    outputs = ("old_log_pi", "old_values", "advantage", "returns")

    def forward(self, batch: Batch) -> LossTerms:
        normalizer, old_values = self.networks.normalizer, self.networks.critic(batch)
        mean, std = normalizer.compute_mean_and_std()
        values = old_values * std + mean
        returns = compute_td_target(batch, values, self.settings.gamma, self.settings.gae_lambda)
        normalizer.add_batch(batch, returns)
        mean, std = normalizer.compute_mean_and_std()
        centered = returns - values - batch.compute_mean(returns - values)
        return {
            "old_log_pi": compute_acting_log_probabilities(batch),
            "old_values": old_values,
            "advantage": centered / (batch.compute_mean(centered.square()).sqrt() + 1e-6),
            "returns": (returns - mean) / std,
        }


class MeanEntropy(_NetworkLoss):
    """The policy's mean entropy over the whole batch, in every row. A loss sees only its shard."""

    outputs = ("mean_entropy",)

    def forward(self, batch: Batch) -> LossTerms:
        log_pi = compute_log_probabilities(self.networks.controller(batch.observations).scores, batch.avail_actions)
        return {"mean_entropy": batch.compute_mean(compute_entropy(log_pi)).repeat(len(log_pi), 1)}


class PPOLoss(_NetworkLoss):
    """The clipped surrogate, the clipped value loss, and the entropy bonus divided by the mean entropy."""

    def forward(self, batch: Batch) -> LossTerms:
        settings, annotations, clip = self.settings, batch.annotations, self.settings.eps_clip
        outputs = self.networks.controller(batch.observations)
        log_pi = compute_log_probabilities(outputs.scores, batch.avail_actions)
        ratio = (gather_action_values(log_pi, batch.actions) - annotations["old_log_pi"]).exp()
        pg_loss, entropy = compute_clipped_loss(ratio, annotations["advantage"], clip), compute_entropy(log_pi)
        values, old_values, returns = self.networks.critic(batch), annotations["old_values"], annotations["returns"]
        clipped_values = old_values + (values - old_values).clamp(-clip, clip)
        critic_loss = 0.5 * torch.maximum((values - returns).square(), (clipped_values - returns).square())
        entropy_bonus = settings.entropy_coef * entropy / annotations["mean_entropy"].clamp(min=1e-8)
        terms = {
            "loss": pg_loss + settings.value_coef * critic_loss - entropy_bonus,
            "pg_loss": pg_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "target_mean": returns,
        }
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)


class PyMARL2PPOLearner(EpisodeBatchLearner):
    """One optimizer trains the actor and the critic. The old policy of an episode is the one that collected it."""

    Settings = PyMARL2PPOSettings
    needs_outputs = True
    required_base_classes: ClassVar = {"critic": AgentCritic}

    def __init__(
        self,
        settings: PyMARL2PPOSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: ComponentSpec,
    ) -> None:
        modules = {"controller": controller, "critic": critic.build(info), "normalizer": ReturnNormalizer()}
        super().__init__(settings, context, networks := nn.ModuleDict(modules))
        self._advantage_update = self.add_update(Advantages(settings, networks))
        self._epoch_updates = (
            self.add_update(MeanEntropy(settings, networks)),
            self.add_update(PPOLoss(settings, networks), settings),
        )

    def update_networks(self, episodes: list[Episode]) -> None:
        for update in (self._advantage_update, *self._epoch_updates * self.settings.epochs):
            self.backend.run(update, [Sample(episodes)])
