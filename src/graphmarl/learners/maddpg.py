"""MADDPG with discrete actions (Lowe et al., 2017)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import compute_log_probabilities, sample_gumbel_noise
from graphmarl.learners.base import LearnerContext
from graphmarl.learners.loss import LossTerms, add_auxiliary_terms
from graphmarl.learners.replay import ReplayLearner, ReplayLoss, ReplaySettings
from graphmarl.learners.targets import compute_td_terms
from graphmarl.modules.critics.central import MADDPGCritic
from graphmarl.ops.actions import select_greedy_actions


class MADDPGSettings(ReplaySettings):
    critic: str = "maddpg"
    """The critic."""
    logit_penalty: float = Field(0.001, ge=0)
    """Weight of the mean squared logit in the actor's loss."""


class MADDPGLoss(ReplayLoss):
    """The critic's TD loss plus the actor's. Each trains only its own network."""

    def forward(self, batch: Batch) -> LossTerms:
        critic, target_critic, obs = self.networks.critic, self.targets.critic, batch.observations.obs

        def encode_one_hot(actions: Tensor) -> Tensor:
            return (actions[..., None] == torch.arange(batch.avail_actions.shape[2], device=actions.device)).float()

        encoding = critic.encode_inputs(batch.state, obs, batch.actions)
        with torch.no_grad():
            target_logits = self.targets.controller(batch.observations).scores
            noisy_target_logits = target_logits + sample_gumbel_noise(target_logits)
            target_actions = select_greedy_actions(noisy_target_logits, batch.avail_actions)
            target_encoding = target_critic.encode_inputs(batch.state, obs, target_actions)
            target = self.compute_td_target(batch, target_critic(target_encoding, encode_one_hot(target_actions)))
        terms = compute_td_terms(critic(encoding, encode_one_hot(batch.actions)), target)

        # Each agent resamples its action while the others keep theirs. Straight-through Gumbel-softmax: evaluate
        # dQ/da at the one-hot action and backpropagate it through the softmax, so that the critic gets no gradient.
        outputs = self.networks.controller(batch.observations)
        noisy_logits = outputs.scores + sample_gumbel_noise(outputs.scores)
        one_hot = encode_one_hot(select_greedy_actions(noisy_logits, batch.avail_actions)).requires_grad_()
        value = critic(encoding.detach(), one_hot)
        (action_gradient,) = torch.autograd.grad(value.sum(), one_hot)
        surrogate = (action_gradient * compute_log_probabilities(noisy_logits, batch.avail_actions).exp()).sum(dim=2)
        penalty = self.settings.logit_penalty * outputs.scores.square().mean(dim=2)
        pg_loss = penalty - (value.detach() + surrogate - surrogate.detach())
        terms |= {"loss": terms["loss"] + pg_loss, "critic_loss": terms["loss"], "pg_loss": pg_loss}
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)


class MADDPGLearner(ReplayLearner):
    Settings = MADDPGSettings
    agent_output_type = "pi_logits"
    default_n_envs = 32
    required_base_classes: ClassVar = {"critic": MADDPGCritic}
    loss_class = MADDPGLoss

    def __init__(
        self,
        settings: MADDPGSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: ComponentSpec,
    ) -> None:
        super().__init__(settings, context, nn.ModuleDict({"controller": controller, "critic": critic.build(info)}))
