"""The input and output layers of a hyper policy network (Hao et al., 2023)."""

import torch
from torch import Tensor, nn

from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError
from graphmarl.modules.layers.linear import Linear
from graphmarl.ops.entities import embed_entities, score_entities
from graphmarl.ops.linear import linear
from graphmarl.ops.weight_cache import cache_by_weights


def _create_parameter(fan_in: int, *shape: int) -> nn.Parameter:
    """Initialize as `nn.Linear` does."""
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))


@cache_by_weights
def _merge_heads(heads: Tensor, logits: Tensor | None) -> Tensor:
    return heads.squeeze(0) if logits is None else (logits.softmax(dim=0) * heads).sum(dim=0)


@cache_by_weights
def _split_bias(weight: Tensor) -> tuple[Tensor, Tensor]:
    return weight[:, :-1].contiguous(), weight[:, -1].contiguous()


class _MergedHeads(nn.Module):
    """A weight that is the mean of `n_heads` others under a learned softmax, whose logits have `logit_shape`."""

    def __init__(self, n_heads: int, fan_in: int, shape: tuple[int, ...], logit_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.heads = _create_parameter(fan_in, n_heads, *shape)
        self.logits = nn.Parameter(torch.zeros(n_heads, *logit_shape)) if n_heads > 1 else None

    def forward(self) -> Tensor:
        return _merge_heads(self.heads, self.logits)


class EntityHypernetwork(nn.Module):
    """Generates, from an entity's row x, the matrix W(x) that embeds it, and v(x) and c(x) that score it as a target.

    Args:
        row_size: The features of a row.
        width: The size of the embedding, and of the agent's features h.
        hyper_size: The width of the hypernetwork's hidden layer.
        n_heads: Generated layers, merged by a softmax: for each feature at the input, and once at the output.
        is_target: Whether actions target these entities.
    """

    def __init__(self, row_size: int, width: int, hyper_size: int, n_heads: int, is_target: bool) -> None:
        super().__init__()
        self.table = _create_parameter(row_size, row_size + 1, hyper_size)
        self.input_weight = _MergedHeads(n_heads, hyper_size, (row_size, hyper_size + 1, width), (1, 1, width))
        if is_target:
            self.output_weight = _MergedHeads(n_heads, hyper_size, (hyper_size + 1, width + 1), (1, 1))

    def embed_rows(self, rows: Tensor) -> Tensor:
        """Map [step, agent, entity, row_size] `rows` to the [step, agent, width] sum of x W(x)."""
        return embed_entities(rows, self.table, self.input_weight())

    def score_rows(self, rows: Tensor, features: Tensor) -> Tensor:
        """Return the [step, agent, entity] scores h . v(x) + c(x), for [step, agent, width] `features` h."""
        return score_entities(rows, self.table, linear(features, *_split_bias(self.output_weight())))


class EntityLayers(nn.Module):
    """An encoder that is invariant to the order of allies and enemies, and an action head that is equivariant to it.

    `info` must have an `entity_layout`. `input_size` is the agent's, and the rest are as in `EntityHypernetwork`.
    """

    outer_layer_names = ("own_encoder", "enemies", "allies", "untargeted_head")
    fixed_types: Tensor
    is_healer_type: Tensor
    heal_rows: Tensor

    def __init__(self, info: EnvInfo, input_size: int, width: int, hyper_size: int, n_heads: int) -> None:
        super().__init__()
        if (layout := info.entity_layout) is None:
            raise ConfigError(
                "agent=hpn_rnn and entity_layers=True need observations with a row for each enemy and ally, as in "
                "SMAC and SMACv2. This environment's EnvInfo has no entity_layout."
            )
        self.layout, self.n_targets = layout, info.n_actions - layout.first_target_action
        self.own_encoder = Linear(input_size - layout.obs_size + layout.own_size, width)
        self.enemies = EntityHypernetwork(layout.enemy_size, width, hyper_size, n_heads, is_target=True)
        self.has_healers = bool(layout.healer_types) and layout.n_allies > 0
        self.allies = EntityHypernetwork(layout.ally_size, width, hyper_size, n_heads, is_target=self.has_healers)
        self.untargeted_head = Linear(width, layout.first_target_action)
        types = range(info.n_episode_types or max(info.agent_types) + 1)
        # A healer's own index, and one beyond the team, are never available. They take the first ally's score.
        heal_rows = [[row.index(j) if j in row else 0 for j in range(self.n_targets)] for row in layout.ally_indices]
        self.register_buffer("heal_rows", torch.tensor(heal_rows), persistent=False)  # [agent, target]
        self.register_buffer("is_healer_type", torch.tensor([t in layout.healer_types for t in types]), False)
        self.register_buffer("fixed_types", torch.tensor(info.agent_types), persistent=False)

    def encode_inputs(self, inputs: AgentInputs) -> Tensor:
        """Return the [step, agent, width] ReLU of a linear layer on the agent's own features plus all embeddings."""
        features = inputs.features[...]  # a plain tensor, also where the backend's is sparse
        leading, enemy_rows, ally_rows, _ = self.layout.split_obs(features)
        own = torch.cat([leading, features[..., self.layout.ally_features.stop :]], dim=2)  # with the one-hots
        return (self.own_encoder(own) + self.enemies.embed_rows(enemy_rows) + self.allies.embed_rows(ally_rows)).relu()

    def compute_scores(self, inputs: AgentInputs, features: Tensor) -> Tensor:
        """Map [step, agent, width] `features` to [step, agent, action] scores."""
        _, enemy_rows, ally_rows, _ = self.layout.split_obs(inputs.features)
        target_scores = self.enemies.score_rows(enemy_rows, features)
        if missing_count := self.n_targets - self.layout.n_enemies:
            target_scores = nn.functional.pad(target_scores, (0, missing_count))
        if self.has_healers:
            agent_types = inputs.observations.agent_types
            is_healer = self.is_healer_type[self.fixed_types if agent_types is None else agent_types]
            heal_scores = self.allies.score_rows(ally_rows, features).gather(2, self.heal_rows.expand_as(target_scores))
            target_scores = torch.where(is_healer[..., None], heal_scores, target_scores)
        return torch.cat([self.untargeted_head(features), target_scores], dim=2)
