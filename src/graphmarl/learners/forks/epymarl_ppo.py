"""EPyMARL's MAPPO and IPPO (Papoudakis et al., 2021): PPO on n-step returns of a target critic, without GAE."""

from typing import ClassVar

from pydantic import Field
from torch import nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import compute_entropy, compute_log_probabilities, gather_action_values
from graphmarl.learners.actor_critic import ActorCriticLearner, ActorCriticSettings, CriticTargets, ReturnSteps
from graphmarl.learners.base import LearnerContext
from graphmarl.learners.loss import Loss, LossTerms, add_auxiliary_terms
from graphmarl.learners.ppo import compute_clipped_loss
from graphmarl.modules.critics.epymarl import StateValueCritic
from graphmarl.settings import Count, Positive


class EPyMARLPPOSettings(ActorCriticSettings):
    critic: str = "cv_critic"
    """The critic."""
    q_nstep: ReturnSteps = 5
    critic_target_interval: Count = 200
    """Updates, each of `epochs` optimizer steps, between updates of the target critic."""
    epochs: int = Field(4, ge=1, le=1000)
    """Optimizer steps of the critic and of the actor on each batch."""
    eps_clip: Positive = 0.2
    """How far the ratio of new to old probability may move from 1."""


class OldPolicy(Loss):
    """The [step, agent] log-probabilities of the actions, before the first epoch."""

    outputs = ("old_log_pi",)

    def __init__(self, controller: BasicController) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, batch: Batch) -> LossTerms:
        log_pi = compute_log_probabilities(self.controller(batch.observations).scores, batch.avail_actions)
        return {"old_log_pi": gather_action_values(log_pi, batch.actions)}


class ValueTargets(CriticTargets):
    def forward(self, batch: Batch) -> LossTerms:
        return {"returns": self.compute_returns(batch, self.target_critic(batch))}


class ValueLoss(Loss):
    """The squared TD error. The error from before the step is the actor's advantage, and is not normalized."""

    outputs = ("advantage",)

    def __init__(self, critic: nn.Module) -> None:
        super().__init__()
        self.critic = critic

    def forward(self, batch: Batch) -> LossTerms:
        td_error = batch.annotations["returns"] - self.critic(batch)
        return {"loss": td_error.square(), "advantage": td_error}


class ClippedPolicyLoss(Loss):
    """The clipped surrogate and an entropy bonus."""

    def __init__(self, settings: EPyMARLPPOSettings, controller: BasicController) -> None:
        super().__init__()
        self.settings, self.controller = settings, controller

    def forward(self, batch: Batch) -> LossTerms:
        advantage, returns = batch.annotations["advantage"], batch.annotations["returns"]
        outputs = self.controller(batch.observations)
        log_pi = compute_log_probabilities(outputs.scores, batch.avail_actions)
        ratio = (gather_action_values(log_pi, batch.actions) - batch.annotations["old_log_pi"]).exp()
        entropy = compute_entropy(log_pi)
        pg_loss = compute_clipped_loss(ratio, advantage, self.settings.eps_clip) - self.settings.entropy_coef * entropy
        terms = {
            "loss": pg_loss,
            "pg_loss": pg_loss,
            "entropy": entropy,
            "pi_max": log_pi.detach().amax(dim=2).exp(),
            "advantage_mean": advantage,
            "td_error_abs": advantage.abs(),
            "q_taken_mean": returns - advantage,
            "target_mean": returns,
        }
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)


class EPyMARLPPOLearner(ActorCriticLearner):
    """In each epoch the critic, and then the actor, takes one step on the whole batch. With one epoch this is A2C."""

    Settings = EPyMARLPPOSettings
    required_base_classes: ClassVar = {"critic": StateValueCritic}

    def __init__(
        self,
        settings: EPyMARLPPOSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: ComponentSpec,
    ) -> None:
        super().__init__(settings, info, controller, context, critic.build(info))
        self._old_policy_update = self.add_update(OldPolicy(controller))
        self._epoch_updates = (
            self.add_update(ValueTargets(settings, self.target_critic, self.standardizer)),
            self.add_update(ValueLoss(self.critic), settings.critic_optimizer, self.critic, "critic_"),
            self.add_update(ClippedPolicyLoss(settings, controller), settings, controller),
        )

    def update_networks(self, episodes: list[Episode]) -> None:
        self.update_reward_statistics(episodes)
        self.backend.run(self._old_policy_update, [Sample(episodes)])
        for update in self._epoch_updates * self.settings.epochs:
            self.backend.run(update, [Sample(episodes)])
        self.update_target_critic(1)
