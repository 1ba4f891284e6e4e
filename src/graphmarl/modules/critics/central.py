"""Critics of the state and the joint action. All agents share one network, which reads the agent's index."""

import torch
from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.settings import Settings, Width


class CentralSettings(Settings):
    critic_hidden_dim: Width = 128
    """Width of the critic's two hidden layers."""


class _TeamActions(nn.Module):
    """A linear layer over all agents' one-hot actions, as the term of each agent. NO_ACTION gives zeros."""

    def __init__(self, info: EnvInfo, width: int) -> None:
        super().__init__()
        bound = (info.state_size + info.n_agents * info.n_actions) ** -0.5
        self.table = nn.Parameter(torch.empty(info.n_agents, info.n_actions, width).uniform_(-bound, bound))

    def forward(self, actions: Tensor) -> Tensor:
        """[step, agent, width] from [step, agent]."""
        first_rows = torch.arange(actions.shape[1], device=actions.device) * self.table.shape[1]
        terms = nn.functional.embedding(first_rows + actions.clamp(min=0), self.table.flatten(0, 1))
        return terms * (actions >= 0)[..., None]


class CentralCritic(Component, nn.Module):
    """An MLP on [state, own observation, id, the others' actions] and whatever a subclass adds."""

    Settings = CentralSettings
    outer_layer_names = ("id_embedding", "own_action_encoder", "head.2")

    def __init__(self, settings: CentralSettings, info: EnvInfo, n_outputs: int) -> None:
        super().__init__()
        width = settings.critic_hidden_dim
        self.state_encoder, self.obs_encoder = SparseLinear(info.state_size, width), SparseLinear(info.obs_size, width)
        self.id_embedding = nn.Parameter(torch.empty(info.n_agents, width).uniform_(-0.1, 0.1))
        self.action_embedding = _TeamActions(info, width)
        self.head = nn.Sequential(nn.ReLU(), Linear(width, width, relu=True), Linear(width, n_outputs))

    def encode_inputs(self, state: Tensor, obs: Tensor, actions: Tensor) -> Tensor:
        """Return the [step, agent, width] first layer, before its ReLU. An agent's own action does not enter its row.

        `state` is [step, feature], `obs` [step, agent, feature] and `actions` [step, agent] int64.
        """
        action_terms = self.action_embedding(actions)
        shared = self.state_encoder(state) + action_terms.sum(dim=1)
        return self.obs_encoder(obs) + self.id_embedding + shared[:, None] - action_terms


class COMACritic(CentralCritic):
    """Also reads everyone's last actions, and values each action that an agent could have taken."""

    def __init__(self, settings: CentralSettings, info: EnvInfo) -> None:
        super().__init__(settings, info, info.n_actions)
        self.last_action_embedding = _TeamActions(info, settings.critic_hidden_dim)

    def forward(self, state: Tensor, obs: Tensor, actions: Tensor, last_actions: Tensor) -> Tensor:
        """Return [step, agent, action] values. `last_actions` is [step, agent] int64, with NO_ACTION at time 0."""
        last_action_terms = self.last_action_embedding(last_actions).sum(dim=1, keepdim=True)
        return self.head(self.encode_inputs(state, obs, actions) + last_action_terms)


class MADDPGCritic(CentralCritic):
    """Also reads the agent's own action, as a vector through which a gradient can flow."""

    def __init__(self, settings: CentralSettings, info: EnvInfo) -> None:
        super().__init__(settings, info, 1)
        self.own_action_encoder = nn.Linear(info.n_actions, settings.critic_hidden_dim, bias=False)

    def forward(self, encoding: Tensor, own_action: Tensor) -> Tensor:
        """Return the [step, agent] values of [step, agent, action] one-hots, given the result of `encode_inputs`."""
        return self.head(encoding + self.own_action_encoder(own_action)).squeeze(2)
