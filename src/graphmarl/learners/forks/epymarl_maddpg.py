"""EPyMARL's MADDPG (Papoudakis et al., 2021)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.data.episode import Episode
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import compute_log_probabilities, sample_gumbel_noise
from graphmarl.learners.base import LearnerContext, Schedule
from graphmarl.learners.loss import Loss, LossTerms, add_auxiliary_terms
from graphmarl.learners.replay import ReplayLearner, ReplayLoss, ReplaySettings
from graphmarl.learners.standardization import StandardizationSettings, Standardizer
from graphmarl.learners.targets import compute_td_terms
from graphmarl.modules.critics.epymarl import JointActionCritic
from graphmarl.ops.actions import select_greedy_actions

_METRIC_NAMES = {"loss": "critic_loss", "grad_norm": "critic_grad_norm", "agent_loss": "pg_loss"}


class EPyMARLMADDPGSettings(ReplaySettings, StandardizationSettings):
    critic: str = "maddpg_critic"
    """The critic."""
    logit_penalty: float = Field(0.001, ge=0)
    """Weight of the mean squared logit in the actor's loss. Unavailable actions count as 0."""


class CriticLoss(ReplayLoss):
    """The squared TD error, with the target agents' greedy actions at the next step."""

    def forward(self, batch: Batch) -> LossTerms:
        critic = self.networks.critic
        with torch.no_grad():
            target_logits = self.targets.controller(batch.observations).scores
            target_actions = critic.encode_actions(select_greedy_actions(target_logits, batch.avail_actions))
            target = self.compute_td_target(batch, self.targets.critic(batch, target_actions.flatten(1)))
        return compute_td_terms(critic(batch, critic.encode_actions(batch.actions).flatten(1)), target)


class ActorLoss(Loss):
    """Minus each agent's value of a joint action that all agents resample, with the gradient through its own only."""

    def __init__(self, settings: EPyMARLMADDPGSettings, controller: BasicController, critic: JointActionCritic) -> None:
        super().__init__()
        self.settings, self.controller, self.critic = settings, controller, critic

    def forward(self, batch: Batch) -> LossTerms:
        outputs = self.controller(batch.observations)
        noisy_logits = outputs.scores + sample_gumbel_noise(outputs.scores)
        one_hot = self.critic.encode_actions(select_greedy_actions(noisy_logits.detach(), batch.avail_actions))
        softmax = compute_log_probabilities(noisy_logits, batch.avail_actions).exp()
        is_own = self.critic.create_identity_matrix(softmax)[..., None]
        # Straight-through Gumbel-softmax, as [step, valuing agent, acting agent, action].
        joint_actions = one_hot[:, None] + is_own * (softmax - softmax.detach())[:, None]
        penalty = self.settings.logit_penalty * (outputs.scores * batch.avail_actions).square().mean(dim=2)
        terms = {"loss": penalty - self.critic(batch, joint_actions.flatten(2))}
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)


class EPyMARLMADDPGLearner(ReplayLearner):
    """On each batch the critic takes a step, and then the actor takes one against the updated critic."""

    Settings = EPyMARLMADDPGSettings
    agent_output_type = "pi_logits"
    required_base_classes: ClassVar = {"critic": JointActionCritic}
    loss_class = CriticLoss

    def __init__(
        self,
        settings: EPyMARLMADDPGSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: ComponentSpec,
    ) -> None:
        network = critic.build(info)
        networks = nn.ModuleDict({"controller": controller, "critic": network})
        super().__init__(settings, context, networks, Standardizer(settings, info.n_agents), trained=network)
        actor_loss = ActorLoss(settings, controller, network)
        self.batch_updates.append(self.add_update(actor_loss, settings, controller, "agent_", logs_mean=False))

    def learn(self, episodes: list[Episode], schedule: Schedule) -> dict[str, float]:
        metrics = super().learn(episodes, schedule)
        return {_METRIC_NAMES.get(name, name): value for name, value in metrics.items()}
