"""CommNet's agent (Sukhbaatar et al., 2016), with a GRU cell as the module of each round."""

import torch
from pydantic import Field
from torch import Tensor

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings
from graphmarl.modules.layers.gru import GRUCell


class CommNetSettings(RNNSettings):
    comm_rounds: int = Field(3, ge=1, le=32)
    """Rounds of the communication cell, all with the same weights. The first receives no messages."""


class CommNetAgent(RNNAgent):
    """linear, sigmoid -> GRU, then in each round h = cell(the mean h of the other living agents, h)."""

    Settings = CommNetSettings
    communicates = True

    def __init__(self, settings: CommNetSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__(settings, info, input_size)
        width, self.n_exchanges = settings.rnn_hidden_dim, settings.comm_rounds - 1
        self.encoder.relu, self.message_size = False, self.n_exchanges * width
        self.cell = GRUCell(width, width)

    def compute_hidden(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> Tensor:
        return self.rnn(self.encoder(inputs.features).sigmoid(), inputs.packing, state)

    def communicate(self, hidden: Tensor, graph: Graph | None) -> Tensor:
        assert graph is not None
        edges = graph.broadcast_adjacency.to(hidden.dtype)
        weights = edges / edges.sum(dim=2, keepdim=True).clamp(min=1)
        hidden = self.cell(torch.zeros_like(hidden), hidden)
        for _ in range(self.n_exchanges):
            hidden = self.cell(weights @ graph.send(hidden), hidden)
        return hidden
