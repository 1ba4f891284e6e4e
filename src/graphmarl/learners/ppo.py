"""Proximal policy optimization (Schulman et al., 2017) on each agent's own reward: SGA-RL and TRANSFER."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import compute_entropy, compute_log_probabilities, gather_action_values
from graphmarl.learners.base import LearnerContext, Schedule
from graphmarl.learners.gradient import GradientLearner
from graphmarl.learners.loss import Loss, LossTerms, Update, add_auxiliary_terms
from graphmarl.learners.targets import compute_td_target
from graphmarl.modules.critics.value import PPOCritic
from graphmarl.optimizers.factory import OptimizerName, OptimizerSettings
from graphmarl.settings import Count, Fraction, Positive


class RolloutSettings(OptimizerSettings):
    """The keys of every PPO learner, with MAPPO's defaults."""

    optimizer: OptimizerName = "adam"
    optim_alpha: float = Field(0.999, ge=0, lt=1)
    critic: str = "recurrent_value"
    """The critic."""
    gamma: Fraction = 0.99
    """Discount per step."""
    gae_lambda: Fraction = 0.95
    """Lambda of the advantages."""
    rollout_steps: Count = 3200
    """An update uses all new episodes, once they have this many steps."""
    minibatch_steps: Count = 6400
    """About how many steps of whole episodes go into each optimizer step."""
    epochs: int = Field(5, ge=1, le=1000)
    """Passes over the episodes of an update."""
    eps_clip: Positive = 0.2
    """How far the ratio of new to old probability may move from 1."""
    entropy_coef: float = Field(0.01, ge=0)
    """Weight of the entropy bonus."""
    anneal: bool = False
    """Whether `lr` and `entropy_coef` decrease linearly to 0 at `t_max`."""


class PPOSettings(RolloutSettings):
    optimizer: OptimizerName = "muon"
    lr: Positive = 3e-3
    grad_norm_clip: float = Field(0.5, gt=0)
    critic: str = "value"
    gamma: Fraction = 0.95
    gae_lambda: Fraction = 0.8
    rollout_steps: Count = 4096
    minibatch_steps: Count = 512
    epochs: int = Field(1, ge=1, le=1000)
    anneal: bool = True
    value_coef: float = Field(0.5, ge=0)
    """Weight of the Huber loss on the values."""


def compute_clipped_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def compute_acting_log_probabilities(batch: Batch) -> Tensor:
    """Return the [step, agent] log-probabilities of the batch's actions, under the scores that were acted on."""
    log_pi = compute_log_probabilities(batch.annotations["scores"], batch.avail_actions, batch.epsilon)
    return gather_action_values(log_pi, batch.actions)


class PPOTerms(Loss):
    """A loss with a PPO learner's `settings` and `networks`, which has `controller` and `critic`."""

    def __init__(self, settings: RolloutSettings, networks: nn.Module) -> None:
        super().__init__()
        self.settings: Any = settings
        self.networks: Any = networks

    def compute_policy_terms(self, batch: Batch, logits: Tensor) -> LossTerms:
        """Return the [step, agent] clipped surrogate less the entropy bonus as "loss", and its metrics."""
        settings = self.settings
        log_pi = compute_log_probabilities(logits, batch.avail_actions, batch.epsilon)
        ratio = (gather_action_values(log_pi, batch.actions) - batch.annotations["old_log_pi"]).exp()
        pg_loss = compute_clipped_loss(ratio, batch.annotations["advantage"], settings.eps_clip)
        entropy = compute_entropy(log_pi)
        entropy_coef = settings.entropy_coef * (1 - batch.progress) if settings.anneal else settings.entropy_coef
        return {
            "loss": pg_loss - entropy_coef * entropy,
            "pg_loss": pg_loss,
            "entropy": entropy,
            "clip_fraction": (ratio.detach() - 1).abs() > settings.eps_clip,
        }


class PPOAdvantages(PPOTerms):
    """Generalized advantage estimates, normalized over the rollout, from the outputs that the agents acted on."""

    outputs = ("old_log_pi", "advantage", "returns")

    def forward(self, batch: Batch) -> LossTerms:
        values = self.networks.critic(batch, batch.annotations["features"])
        returns = compute_td_target(batch, values, self.settings.gamma, self.settings.gae_lambda)
        centered = returns - values - batch.compute_mean(returns - values)
        return {
            "old_log_pi": compute_acting_log_probabilities(batch),
            "advantage": centered / (batch.compute_mean(centered.square()).sqrt() + 1e-8),
            "returns": returns,
        }


class PPOLoss(PPOTerms):
    """The clipped surrogate, an entropy bonus and the critic's Huber loss."""

    def forward(self, batch: Batch) -> LossTerms:
        outputs, returns = self.networks.controller(batch.observations), batch.annotations["returns"]
        terms = self.compute_policy_terms(batch, outputs.scores)
        critic_loss = nn.functional.huber_loss(self.networks.critic(batch, outputs.features), returns, reduction="none")
        terms["loss"] = terms["loss"] + self.settings.value_coef * critic_loss
        terms |= {"critic_loss": critic_loss, "target_mean": returns}
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)


class PPOLearner(GradientLearner):
    """Once `rollout_steps` steps are collected, computes their advantages and runs `epochs` passes over them."""

    Settings: type[RolloutSettings] = PPOSettings
    agent_output_type = "pi_logits"
    default_n_envs = 128
    needs_outputs = True
    required_base_classes: ClassVar = {"critic": PPOCritic}

    def __init__(
        self,
        settings: RolloutSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: ComponentSpec,
    ) -> None:
        networks = nn.ModuleDict(
            {"controller": controller, "critic": critic.build(info, controller.agent.feature_size)}
        )
        super().__init__(context, networks)
        self.settings = settings
        self.advantage_update, self.update, *self.further_updates = self.declare_updates(networks)

    def declare_updates(self, networks: nn.ModuleDict) -> list[Update]:
        """Return the update that annotates a rollout, then the policy's and any others that run on its minibatches."""
        settings = self.settings
        return [
            self.add_update(PPOAdvantages(settings, networks)),
            self.add_update(PPOLoss(settings, networks), settings),
        ]

    def run_updates(self, episodes: list[Episode], schedule: Schedule) -> None:
        settings = self.settings
        for episode in episodes:
            self.buffer.add(episode)
        if (n_steps := sum(map(len, self.buffer.episodes))) < settings.rollout_steps:
            return
        rollout = self.buffer.pop_all()
        self.backend.run(self.advantage_update, [Sample(rollout)])
        n_minibatches = min(max(round(n_steps / settings.minibatch_steps), 1), len(rollout))
        samples = [
            Sample(minibatch, with_final_rows=False)
            for _ in range(settings.epochs)
            for minibatch in self.buffer.partition_randomly(rollout, n_minibatches)
        ]
        for update in (self.update, *self.further_updates):
            self.backend.run(update, samples, 1 - schedule.progress if settings.anneal else 1)
        self.n_updates += 1
