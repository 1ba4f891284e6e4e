"""QAtten's attention mixer (Yang et al., 2020)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.modules.mixers.base import Mixer
from graphmarl.settings import Settings, Width


class QAttenSettings(Settings):
    mixing_embed_dim: Width = 32
    """Width of queries and keys, and of the state's value."""
    hypernet_embed: Width = 64
    """Hidden width of the networks that give the queries and the heads' weights."""
    mixing_heads: int = Field(4, ge=1, le=64)
    """Heads of attention over the agents."""
    weighted_heads: bool = True
    """Whether the state weighs the heads. If not, they are summed."""


class QAttenMixer(Mixer):
    """Q_tot = c(s) + sum over heads h of |w_h(s)| sum_i softmax_i(query_h(s) . key_h(u_i) / sqrt(width)) Q_i."""

    Settings = QAttenSettings

    def __init__(self, settings: QAttenSettings, info: EnvInfo) -> None:
        super().__init__(settings, info)
        if not info.agent_state_size:
            raise ConfigError("mixer=qatten needs a state that starts with a row for each agent (agent_state_size).")
        width, hidden, heads = settings.mixing_embed_dim, settings.hypernet_embed, settings.mixing_heads
        self.unit_size = info.agent_state_size
        # The first layers of c, w and every query all read the state, so they are one layer.
        self.splits = [width, hidden * settings.weighted_heads, *[hidden] * heads]
        self.state_encoder = SparseLinear(info.state_size, sum(self.splits))
        self.state_value = nn.Linear(width, 1)
        self.head_weights = nn.Linear(hidden, heads) if settings.weighted_heads else None
        self.queries = nn.ModuleList(nn.Linear(hidden, width) for _ in range(heads))
        self.keys = nn.ModuleList(nn.Linear(self.unit_size, width, bias=False) for _ in range(heads))

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        value_input, weight_input, *query_inputs = self.state_encoder(state).relu().split(self.splits, dim=1)
        units = state[:, : values.shape[1] * self.unit_size].unflatten(1, (-1, self.unit_size))
        # query . (K u_i) = (query K) . u_i, which multiplies once per head rather than once per agent.
        queries = [query(x) @ key.weight for x, query, key in zip(query_inputs, self.queries, self.keys, strict=True)]
        logits = torch.stack(queries, dim=1) @ units.mT * self.splits[0] ** -0.5  # [step, head, agent]
        head_values = (logits.softmax(dim=2) * values[:, None]).sum(dim=2)
        if self.head_weights:
            head_values = head_values * self.head_weights(weight_input).abs()
        return head_values.sum(dim=1, keepdim=True) + self.state_value(value_input)
