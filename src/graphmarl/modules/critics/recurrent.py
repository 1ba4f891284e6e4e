"""The critic of MAPPO and IPPO (Yu et al., 2022), which shares no weights with the actor."""

import torch
from torch import Tensor

from graphmarl.data.batch import Batch
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.critics.value import PPOCritic
from graphmarl.modules.layers.normalized_gru import NormalizedGRU, create_orthogonal_linear
from graphmarl.settings import Settings, Width


class RecurrentCriticSettings(Settings):
    critic_hidden_dim: Width = 64
    """Width of the critic's layers and its GRU."""
    critic_state: bool = True
    """Whether the critic reads the state, as well as the agent's observation and index."""


class RecurrentCritic(PPOCritic):
    """`NormalizedGRU` -> linear, on [state, observation, index]. A dead agent's input is zeros and its index."""

    Settings = RecurrentCriticSettings

    def __init__(self, settings: RecurrentCriticSettings, info: EnvInfo, feature_size: int) -> None:
        super().__init__()
        self.width, self.reads_state = settings.critic_hidden_dim, settings.critic_state
        self.body = NormalizedGRU(self.reads_state * info.state_size + info.obs_size + info.n_agents, self.width)
        self.head = create_orthogonal_linear(self.width, 1, gain=1)

    def forward(self, batch: Batch, features: Tensor) -> Tensor:
        obs, alive, packing = batch.observations.obs, batch.observations.alive, batch.packing
        n_steps, n_agents = alive.shape
        parts = [batch.state[:, None].expand(-1, n_agents, -1), obs] if self.reads_state else [obs]
        indices = torch.eye(n_agents, dtype=obs.dtype, device=obs.device).expand(n_steps, -1, -1)
        inputs = torch.cat([*parts, indices], dim=2)
        inputs[..., :-n_agents] *= alive[..., None]
        hidden, _ = self.body(inputs, packing, inputs.new_zeros(len(packing.lengths), n_agents, self.width))
        return self.head(hidden).squeeze(2)
