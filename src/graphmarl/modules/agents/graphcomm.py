"""GraphComm's agent (Shen et al., ICASSP 2021)."""

from typing import Annotated, Literal, Self

import torch
from pydantic import BeforeValidator, Field, model_validator
from torch import Tensor

from graphmarl.data.graph import Graph
from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError
from graphmarl.modules.agents.gat import GATSettings
from graphmarl.modules.agents.hpn import HPNAgent, HPNSettings
from graphmarl.modules.layers.rgcn import RelationalConv, TypeRelationalConv
from graphmarl.settings import parse_list

Relation = Annotated[int, Field(ge=-1, le=255)]


class GraphCommSettings(HPNSettings, GATSettings):
    graph_layers: Literal["both", "reversed", "implicit", "explicit"] = "both"
    """Which layers of the graph module to use. With both the implicit one is first, and with reversed it is last."""
    graph_skip: bool = True
    """Whether the graph module's output is added to the GRU's, rather than replacing it."""
    relations: Annotated[tuple[tuple[Relation, ...], ...], BeforeValidator(parse_list)] | None = None
    """The explicit layer's relation for each [receiver][sender], or -1 for no edge. With none, it goes by type."""
    entity_layers: bool = False
    """Whether the encoder and the action head are HPN's, which treat each enemy and ally alike."""

    @model_validator(mode="after")
    def _validate_relations(self) -> Self:
        if self.relations is not None and self.graph_layers == "implicit":
            raise ValueError("relations are for the explicit layer, which graph_layers=implicit leaves out.")
        return self


def get_relation_types(agent_types: tuple[int, ...]) -> tuple[int, ...]:
    """Apply the paper's rule: in a team of one type, the first agent counts as a type of its own."""
    return agent_types if len(set(agent_types)) > 1 else (0, *[1] * (len(agent_types) - 1))


def _build_explicit_layer(settings: GraphCommSettings, info: EnvInfo) -> RelationalConv | TypeRelationalConv:
    width, table = settings.rnn_hidden_dim, settings.relations
    if table is None:
        n_types = info.n_episode_types or max(get_relation_types(info.agent_types)) + 1
        return TypeRelationalConv(width, width, n_types, relu=True)
    if [len(row) for row in table] != [info.n_agents] * info.n_agents:
        raise ConfigError(
            f"relations needs {info.n_agents} rows of {info.n_agents} numbers: one for each pair of agents."
        )
    return RelationalConv(width, width, table, relu=True)


class GraphCommAgent(HPNAgent):
    """The recurrent agent, with the relational graph module between its GRU and its head."""

    Settings = GraphCommSettings
    communicates = True
    fixed_types: Tensor

    def __init__(self, settings: GraphCommSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__(settings, info, input_size, settings.entity_layers)
        self.implicit = None if settings.graph_layers == "explicit" else settings.build_attention_layer()
        self.explicit = None if settings.graph_layers == "implicit" else _build_explicit_layer(settings, info)
        self.message_size = settings.rnn_hidden_dim * (2 if self.implicit and self.explicit else 1)
        self._is_reversed, self._has_skip = settings.graph_layers == "reversed", settings.graph_skip
        self.register_buffer("fixed_types", torch.tensor(get_relation_types(info.agent_types)), persistent=False)

    def communicate(self, hidden: Tensor, graph: Graph | None) -> Tensor:
        assert graph is not None
        aggregated = hidden
        if self.implicit and not self._is_reversed:
            aggregated = graph.to_neighbours(self.implicit, aggregated)
        if isinstance(self.explicit, TypeRelationalConv):
            agent_types = self.fixed_types if graph.agent_types is None else graph.agent_types
            aggregated = self.explicit(aggregated, graph, agent_types)
        elif self.explicit:
            aggregated = self.explicit(aggregated, graph)
        if self.implicit and self._is_reversed:
            aggregated = graph.to_neighbours(self.implicit, aggregated)
        # Attention cannot distinguish the receiver from its senders, so without the skip nearby agents look alike.
        return hidden + aggregated if self._has_skip else aggregated
