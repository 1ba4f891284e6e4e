"""Counterfactual multi-agent policy gradients (Foerster et al., 2018)."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.data.episode import Episode
from graphmarl.data.table import Sample
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import compute_entropy, compute_log_probabilities, gather_action_values
from graphmarl.learners.actor_critic import ActorCriticLearner, ActorCriticSettings, CriticTargets
from graphmarl.learners.base import LearnerContext
from graphmarl.learners.loss import Loss, LossTerms, add_auxiliary_terms
from graphmarl.learners.standardization import Standardizer
from graphmarl.modules.critics.central import COMACritic
from graphmarl.modules.critics.epymarl import CounterfactualCritic
from graphmarl.ops.actions import select_greedy_actions


class COMASettings(ActorCriticSettings):
    critic: str = "coma"
    """The critic."""
    critic_steps: Literal["per_time", "per_batch"] = "per_time"
    """Whether the critic takes an optimizer step for each time step of a batch, last to first, or one for the batch."""
    critic_reduction: Literal["mean", "sum"] = "mean"
    """How the critic's loss combines the agents' squared errors. It changes what `grad_norm_clip` does."""
    mask_before_softmax: bool = True
    """The action selector's key of this name, which the loss follows."""
    epsilon_in_loss: bool = True
    """Whether the policy in the loss includes the selector's uniformly random actions."""


def compute_counterfactual_advantage(q_values: Tensor, policy: Tensor, actions: Tensor) -> Tensor:
    """Return each [step, agent] action's value minus the mean under its agent's policy, given the others' actions."""
    return gather_action_values(q_values, actions) - (policy * q_values).sum(dim=2)


class COMATargets(CriticTargets):
    """The critic's [step, agent] returns. After a truncated episode, agents are assumed to act greedily."""

    def __init__(
        self, settings: COMASettings, target_critic: nn.Module, standardizer: Standardizer, controller: BasicController
    ) -> None:
        super().__init__(settings, target_critic, standardizer)
        self.controller = controller

    def forward(self, batch: Batch) -> LossTerms:
        observations = batch.observations
        greedy_actions = select_greedy_actions(self.controller(observations).scores, batch.avail_actions)
        actions = torch.where(batch.is_transition[:, None], batch.actions, greedy_actions)
        q_values = self.target_critic(batch.state, observations.obs, actions, observations.last_actions)
        return {"returns": self.compute_returns(batch, gather_action_values(q_values, actions))}


class COMACriticLoss(Loss):
    """The squared error against those returns. The actor uses the Q-values from before the step."""

    outputs = ("q_values",)

    def __init__(self, settings: COMASettings, critic: nn.Module) -> None:
        super().__init__()
        self.settings, self.critic = settings, critic

    def forward(self, batch: Batch) -> LossTerms:
        q_values = self.critic(batch.state, batch.observations.obs, batch.actions, batch.observations.last_actions)
        td_error = gather_action_values(q_values, batch.actions) - batch.annotations["returns"]
        loss = td_error.square() if self.settings.critic_reduction == "mean" else td_error.square().sum(dim=1)
        return {"loss": loss, "q_values": q_values}


class COMAActorLoss(Loss):
    """The policy gradient with the counterfactual baseline."""

    def __init__(self, settings: COMASettings, controller: BasicController) -> None:
        super().__init__()
        self.settings, self.controller = settings, controller

    def forward(self, batch: Batch) -> LossTerms:
        outputs = self.controller(batch.observations)
        q_values, returns = batch.annotations["q_values"], batch.annotations["returns"]
        log_pi = self._compute_log_policy(outputs.scores, batch)
        policy = log_pi.detach().exp()
        advantage = compute_counterfactual_advantage(q_values, policy, batch.actions)
        coma_loss = -advantage * gather_action_values(log_pi, batch.actions)
        q_taken = gather_action_values(q_values, batch.actions)
        entropy_coef = self.settings.entropy_coef
        entropy = compute_entropy(log_pi if entropy_coef else log_pi.detach())
        terms = {
            "loss": coma_loss - entropy_coef * entropy if entropy_coef else coma_loss,
            "coma_loss": coma_loss,
            "advantage_mean": advantage,
            "pi_max": policy.amax(dim=2),
            "entropy": entropy,
            "td_error_abs": (q_taken - returns).abs(),
            "q_taken_mean": q_taken,
            "target_mean": returns,
        }
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)

    def _compute_log_policy(self, logits: Tensor, batch: Batch) -> Tensor:
        epsilon = batch.epsilon if self.settings.epsilon_in_loss else None
        if self.settings.mask_before_softmax:
            return compute_log_probabilities(logits, batch.avail_actions, epsilon)
        unmasked = compute_log_probabilities(logits, torch.ones_like(batch.avail_actions), epsilon)
        return compute_log_probabilities(unmasked, batch.avail_actions)


class COMALearner(ActorCriticLearner):
    """The critic takes its optimizer steps on a batch. Then the actor takes one."""

    Settings = COMASettings
    required_base_classes: ClassVar = {"critic": COMACritic | CounterfactualCritic}  # type: ignore[dict-item]

    def __init__(
        self,
        settings: COMASettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        critic: ComponentSpec,
    ) -> None:
        super().__init__(settings, info, controller, context, critic.build(info))
        self._returns_update = self.add_update(COMATargets(settings, self.target_critic, self.standardizer, controller))
        self._critic_update = self.add_update(
            COMACriticLoss(settings, self.critic), settings.critic_optimizer, self.critic, "critic_"
        )
        self._actor_update = self.add_update(COMAActorLoss(settings, controller), settings, controller)

    def update_networks(self, episodes: list[Episode]) -> None:
        transitions = Sample(episodes, with_final_rows=False)
        if self.settings.critic_steps == "per_time":
            critic_samples = [Sample(episodes, time=time) for time in reversed(range(max(map(len, episodes))))]
        else:
            critic_samples = [transitions]
        self.update_reward_statistics(episodes)
        self.backend.run(self._returns_update, [Sample(episodes)])
        self.backend.run(self._critic_update, critic_samples)
        self.update_target_critic(len(critic_samples))
        self.backend.run(self._actor_update, [transitions])
