"""Double Q-learning, with or without a mixer: IQL, VDN, QMIX, QAtten, DGN and GraphComm."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor, nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import gather_action_values
from graphmarl.learners.base import LearnerContext
from graphmarl.learners.loss import LossTerms, add_auxiliary_terms
from graphmarl.learners.replay import ReplayLearner, ReplayLoss, ReplaySettings
from graphmarl.learners.standardization import StandardizationSettings, Standardizer
from graphmarl.learners.targets import compute_td_terms
from graphmarl.modules.mixers.base import Mixer, MixerInputs
from graphmarl.ops.actions import select_greedy_actions
from graphmarl.settings import Positive


class QLearnerSettings(ReplaySettings, StandardizationSettings):
    mixer: str | None = None
    """The mixer. With none, each agent learns independently."""
    double_q: bool = True
    """Whether the online network, rather than the target network, selects the next action."""
    td_loss_coef: Positive = 1.0
    """Weight of the squared TD error. It changes what `grad_norm_clip` and `optim_eps` do."""


class QNetworks(nn.Module):
    def __init__(self, controller: BasicController, mixer: Mixer | None) -> None:
        super().__init__()
        self.controller, self.mixer = controller, mixer

    def compute_joint_value(
        self, q_values: Tensor, actions: Tensor, batch: Batch
    ) -> tuple[Tensor, Mapping[str, Tensor]]:
        """Return the value of [step, agent] `actions`, and the mixer's auxiliary losses.

        The value is [step, 1] for the team, or [step, agent] without a mixer.
        """
        values = gather_action_values(q_values, actions)
        if self.mixer is None:
            return values, {}
        alive = batch.observations.alive
        return self.mixer.mix(MixerInputs(values, batch.state, actions, q_values, batch.avail_actions, alive))


class QLoss(ReplayLoss):
    """The squared error of Q_tot(s, u) against the lambda-return of the target networks."""

    def compute_target_outputs(self, batch: Batch) -> Tensor:
        return self.targets.controller(batch.observations).scores

    def forward(self, batch: Batch) -> LossTerms:
        outputs, target_q = self.networks.controller(batch.observations), batch.target_outputs
        assert target_q is not None
        chosen_value, mixer_losses = self.networks.compute_joint_value(outputs.scores, batch.actions, batch)
        with torch.no_grad():
            selecting_q = outputs.scores if self.settings.double_q else target_q
            greedy_actions = select_greedy_actions(selecting_q, batch.avail_actions)
            target_max_value, _ = self.targets.compute_joint_value(target_q, greedy_actions, batch)
            target = self.compute_td_target(batch, target_max_value)
        terms = compute_td_terms(chosen_value, target, self.settings.td_loss_coef)
        return add_auxiliary_terms(terms, {**outputs.losses, **mixer_losses}, outputs.metrics)


class QLearner(ReplayLearner):
    Settings = QLearnerSettings
    required_base_classes: ClassVar = {"mixer": Mixer}
    loss_class: ClassVar[type[ReplayLoss]] = QLoss

    def __init__(
        self,
        settings: QLearnerSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        mixer: ComponentSpec | None,
    ) -> None:
        networks = QNetworks(controller, mixer.build(info) if mixer else None)
        super().__init__(settings, context, networks, Standardizer(settings, info.n_agents))
