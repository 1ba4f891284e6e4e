"""QTRAN's joint action-value and state-value networks (Son et al., 2019)."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.ops.linear import linear
from graphmarl.settings import Settings, Width


class QTranSettings(Settings):
    mixing_embed_dim: Width = 64
    """Width of both networks."""
    qtran_arch: Literal["qtran_paper", "coma_critic"] = "qtran_paper"
    """What Q_jt reads beside the state: the sum of the agents' encoded features and actions, or the joint action."""
    network_size: Literal["small", "big"] = "small"
    """Two hidden layers in each network, or three."""


class JointEncoding(NamedTuple):
    """The terms of Q_jt's first layers that do not depend on the joint action."""

    agents: Tensor  # [step, agent, feature]
    state: Tensor  # [step, feature]


def _build_value_head(settings: QTranSettings) -> nn.Module:
    width = settings.mixing_embed_dim
    hidden_layers = [Linear(width, width, relu=True) for _ in range(1 if settings.network_size == "small" else 2)]
    return nn.Sequential(nn.ReLU(), *hidden_layers, nn.Linear(width, 1))


class QTranNetworks(Component, nn.Module):
    """Q_jt is an MLP on [s, the sum over agents of an MLP on [features, action]], and V an MLP on s."""

    Settings = QTranSettings

    def __init__(self, settings: QTranSettings, info: EnvInfo, feature_size: int) -> None:
        super().__init__()
        width, size = settings.mixing_embed_dim, feature_size + info.n_actions
        self.feature_size, self.n_actions = feature_size, info.n_actions
        self._reads_features = settings.qtran_arch == "qtran_paper"
        if self._reads_features:
            self.agent_encoder, self.encode = nn.Linear(size, size), nn.Linear(size, size)
        else:
            size = info.n_agents * info.n_actions
        self.state_encoder, self.team_encoder = SparseLinear(info.state_size, width), nn.Linear(size, width, bias=False)
        self.joint_head = _build_value_head(settings)
        self.state_value = nn.Sequential(SparseLinear(info.state_size, width), _build_value_head(settings))

    def encode_inputs(self, features: Tensor, state: Tensor) -> JointEncoding:
        if not self._reads_features:
            return JointEncoding(features, self.state_encoder(state))
        weight = self.agent_encoder.weight[:, : self.feature_size]
        return JointEncoding(linear(features, weight, self.agent_encoder.bias), self.state_encoder(state))

    def compute_joint_value(self, encoding: JointEncoding, actions: Tensor) -> Tensor:
        """Return the [step, 1] value of [step, agent] actions."""
        if not self._reads_features:
            one_hot = actions[..., None] == torch.arange(self.n_actions, device=actions.device)
            return self.joint_head(encoding.state + self.team_encoder(one_hot.flatten(1).float()))
        action_terms = nn.functional.embedding(
            actions, self.agent_encoder.weight[:, self.feature_size :].T.contiguous()
        )
        # `encode` is linear, so it is applied to the team's mean rather than to each agent.
        team = actions.shape[1] * self.encode((encoding.agents + action_terms).relu_().mean(dim=1))
        return self.joint_head(encoding.state + self.team_encoder(team))
