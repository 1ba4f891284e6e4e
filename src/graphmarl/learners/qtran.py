"""QTRAN-base (Son et al., 2019)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import nn

from graphmarl.components import ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import Batch
from graphmarl.envs.base import EnvInfo
from graphmarl.learners.actions import gather_action_values
from graphmarl.learners.base import LearnerContext
from graphmarl.learners.loss import LossTerms, add_auxiliary_terms
from graphmarl.learners.replay import ReplayLearner, ReplayLoss, ReplaySettings
from graphmarl.learners.targets import compute_td_terms
from graphmarl.modules.mixers.qtran import QTranNetworks
from graphmarl.ops.actions import select_greedy_actions


class QTranLearnerSettings(ReplaySettings):
    mixer: str = "qtran_base"
    """The joint networks."""
    double_q: bool = True
    """Whether the online agents, rather than the target agents, select the next joint action."""
    opt_loss: float = Field(1.0, ge=0)
    """Weight of the loss on the greedy joint action."""
    nopt_min_loss: float = Field(0.1, ge=0)
    """Weight of the loss on the joint action that was taken."""


class QTranLoss(ReplayLoss):
    """L_td + opt_loss L_opt + nopt_min_loss L_nopt."""

    def forward(self, batch: Batch) -> LossTerms:
        mixer, target_mixer = self.networks.mixer, self.targets.mixer
        outputs = self.networks.controller(batch.observations)
        greedy_actions = select_greedy_actions(outputs.scores, batch.avail_actions)
        encoding = mixer.encode_inputs(outputs.features, batch.state)
        joint_value = mixer.compute_joint_value(encoding, batch.actions)
        with torch.no_grad():
            greedy_joint_value = mixer.compute_joint_value(encoding, greedy_actions)
            target_outputs, next_actions = self.targets.controller(batch.observations), greedy_actions
            if not self.settings.double_q:
                next_actions = select_greedy_actions(target_outputs.scores, batch.avail_actions)
            target_encoding = target_mixer.encode_inputs(target_outputs.features, batch.state)
            target = self.compute_td_target(batch, target_mixer.compute_joint_value(target_encoding, next_actions))
        terms = compute_td_terms(joint_value, target)

        state_value = mixer.state_value(batch.state)
        greedy_sum, chosen_sum = (
            gather_action_values(outputs.scores, actions).sum(dim=1, keepdim=True)
            for actions in (greedy_actions, batch.actions)
        )
        opt_loss = (greedy_sum - greedy_joint_value + state_value).square()
        nopt_loss = (chosen_sum - joint_value.detach() + state_value).clamp(max=0).square()
        loss = terms["loss"] + self.settings.opt_loss * opt_loss + self.settings.nopt_min_loss * nopt_loss
        terms |= {"loss": loss, "td_loss": terms["loss"], "opt_loss": opt_loss, "nopt_loss": nopt_loss}
        return add_auxiliary_terms(terms, outputs.losses, outputs.metrics)


class QTranLearner(ReplayLearner):
    Settings = QTranLearnerSettings
    required_base_classes: ClassVar = {"mixer": QTranNetworks}
    loss_class = QTranLoss

    def __init__(
        self,
        settings: QTranLearnerSettings,
        info: EnvInfo,
        controller: BasicController,
        context: LearnerContext,
        mixer: ComponentSpec,
    ) -> None:
        networks = {"controller": controller, "mixer": mixer.build(info, controller.agent.feature_size)}
        super().__init__(settings, context, nn.ModuleDict(networks))
