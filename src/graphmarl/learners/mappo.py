"""MAPPO and IPPO (Yu et al., 2022): PPO with a separate critic that predicts normalized returns."""

import torch
from torch import Tensor, nn

from graphmarl.data.batch import Batch
from graphmarl.learners.loss import LossTerms, Update, add_auxiliary_terms
from graphmarl.learners.ppo import PPOLearner, PPOTerms, RolloutSettings, compute_acting_log_probabilities
from graphmarl.learners.targets import compute_td_target

HUBER_DELTA = 10.0
STATISTICS_DECAY = 0.99999
MIN_RETURN_VARIANCE = 0.01


class ReturnNormalizer(nn.Module):
    """A debiased running mean and variance of the returns."""

    moments: Tensor  # the running means of 1, the return and its square

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3))

    def add_batch(self, batch: Batch, returns: Tensor) -> None:
        """Update the statistics with the [step, agent] `returns` of the transitions of `batch`."""
        self.moments.lerp_(
            torch.stack([batch.compute_mean(returns**power) for power in range(3)]), 1 - STATISTICS_DECAY
        )

    def compute_mean_and_std(self) -> tuple[Tensor, Tensor]:
        _, mean, mean_square = self.moments / self.moments[0].clamp(min=1e-12)
        return mean, (mean_square - mean.square()).clamp(min=MIN_RETURN_VARIANCE).sqrt()


class MAPPOAdvantages(PPOTerms):
    """Generalized advantage estimates, standardized over the living agents' steps, and the critic's targets."""

    outputs = ("old_log_pi", "advantage", "actor_weight", "old_values", "returns", "normalized_returns")

    def forward(self, batch: Batch) -> LossTerms:
        normalizer, old_values = self.networks.normalizer, self.networks.critic(batch, batch.annotations["features"])
        mean, std = normalizer.compute_mean_and_std()
        values = old_values * std + mean
        returns = compute_td_target(batch, values, self.settings.gamma, self.settings.gae_lambda)
        normalizer.add_batch(batch, returns)
        mean, std = normalizer.compute_mean_and_std()
        alive = batch.observations.alive.to(values.dtype)
        weight = alive / batch.compute_mean(alive).clamp(min=1e-12)  # turns a mean into one over the living agents
        centered = returns - values - batch.compute_mean(weight * (returns - values))
        return {
            "old_log_pi": compute_acting_log_probabilities(batch),
            "advantage": centered / (batch.compute_mean(weight * centered.square()).sqrt() + 1e-5),
            "actor_weight": weight,
            "old_values": old_values,
            "returns": returns,
            "normalized_returns": (returns - mean) / std,
        }


class MAPPOActorLoss(PPOTerms):
    """The clipped surrogate and an entropy bonus, over the living agents."""

    def forward(self, batch: Batch) -> LossTerms:
        outputs = self.networks.controller(batch.observations)
        terms = self.compute_policy_terms(batch, outputs.scores)
        weighted = {name: rows * batch.annotations["actor_weight"] for name, rows in terms.items()}
        return add_auxiliary_terms(weighted, outputs.losses, outputs.metrics)


class MAPPOCriticLoss(PPOTerms):
    """The larger Huber error of the value, and of the value clipped to within `eps_clip` of its old one."""

    def forward(self, batch: Batch) -> LossTerms:
        annotations, clip = batch.annotations, self.settings.eps_clip
        values, old_values = self.networks.critic(batch, annotations["features"]), annotations["old_values"]
        errors = [
            nn.functional.huber_loss(prediction, annotations["normalized_returns"], reduction="none", delta=HUBER_DELTA)
            for prediction in (values, old_values + (values - old_values).clamp(-clip, clip))
        ]
        return {"loss": torch.maximum(*errors), "target_mean": annotations["returns"]}


class MAPPOLearner(PPOLearner):
    """The actor and the critic each have their own optimizer and gradient clipping."""

    Settings = RolloutSettings
    default_n_envs = 32

    def declare_updates(self, networks: nn.ModuleDict) -> list[Update]:
        settings, networks["normalizer"] = self.settings, ReturnNormalizer()
        return [
            self.add_update(MAPPOAdvantages(settings, networks)),
            self.add_update(MAPPOActorLoss(settings, networks), settings, networks["controller"]),
            self.add_update(MAPPOCriticLoss(settings, networks), settings, networks["critic"], "critic_"),
        ]
