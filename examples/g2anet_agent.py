"""An agent: G2ANet (Liu et al., 2020), with a loss that closes its gates. Tests and targets use the likelier gate.

./run.sh --plugin examples/g2anet_agent.py --config=graphcomm --env-config=sc2sim with agent=g2anet sparsity_coef=0.02
"""

import torch
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import AgentOutputs
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings
from graphmarl.registry import AGENTS
from graphmarl.settings import Fraction, Positive, Width


class G2ANetSettings(RNNSettings):
    attention_dim: Width = 32
    gate_temperature: Positive = 0.01
    sparsity_coef: Fraction = 0.01


@AGENTS.register("g2anet")
class G2ANetAgent(RNNAgent):
    Settings = G2ANetSettings
    communicates = True

    def __init__(self, settings: G2ANetSettings, info: EnvInfo, input_size: int) -> None:
        width, size = settings.rnn_hidden_dim, settings.attention_dim
        super().__init__(settings, info, input_size, feature_size=width + size)
        self.settings, self.message_size = settings, width
        self.pair_rnn = nn.GRU(2 * width, width, batch_first=True, bidirectional=True)
        self.gate, self.value = nn.Linear(2 * width, 2), nn.Linear(width, size)
        self.query, self.key = nn.Linear(width, size, bias=False), nn.Linear(width, size, bias=False)

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph) -> AgentOutputs:
        hidden = self.compute_hidden(inputs, state, graph)
        received, edges = graph.send(hidden), graph.broadcast_adjacency  # edges is [step, receiver, sender]
        # Hard attention: a GRU over each receiver's pairs [h_i, h_j], in which a missing message is zeros.
        pairs = torch.cat(torch.broadcast_tensors(hidden[:, :, None], received[:, None] * edges[..., None]), dim=3)
        logits = self.gate(self.pair_rnn(pairs.flatten(0, 1))[0]).view(*edges.shape, 2)
        if self.training:
            gates = nn.functional.gumbel_softmax(logits, tau=self.settings.gate_temperature)[..., 1] * edges
        else:
            gates = logits.argmax(dim=3) * edges
        # Soft attention, which the gates multiply after the softmax.
        scores = self.query(hidden) @ self.key(received).mT * self.settings.attention_dim**-0.5
        attention = scores.masked_fill(~edges, -1e9).softmax(dim=2) * gates
        features = torch.cat([hidden, attention @ self.value(received).relu()], dim=2)
        losses = {"sparsity_loss": self.settings.sparsity_coef * logits.softmax(dim=3)[..., 1] * edges}
        final_state = inputs.packing.select_last(hidden)
        return AgentOutputs(self.head(features), features, final_state, losses, {"gate_rate": gates}, attention)
