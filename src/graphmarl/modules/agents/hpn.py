"""The hyper policy network of HPN-QMIX (Hao et al., 2023)."""

from pydantic import Field
from torch import Tensor

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import AgentOutputs
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings
from graphmarl.modules.layers.entities import EntityLayers
from graphmarl.settings import Width


class HPNSettings(RNNSettings):
    hpn_hyper_dim: Width = 64
    """Hidden width of the hypernetworks of the entity-wise layers."""
    hpn_head_num: int = Field(1, ge=1, le=32)
    """Layers that each of those hypernetworks generates. A learned softmax merges them."""


class HPNAgent(RNNAgent):
    """`RNNAgent` whose encoder and head are `EntityLayers`, unless a subclass passes `has_entity_layers=False`."""

    Settings = HPNSettings

    def __init__(self, settings: HPNSettings, info: EnvInfo, input_size: int, has_entity_layers: bool = True) -> None:
        super().__init__(settings, info, input_size)
        self.entity_layers = None
        if has_entity_layers:
            del self.encoder, self.head
            sizes = settings.rnn_hidden_dim, settings.hpn_hyper_dim, settings.hpn_head_num
            self.entity_layers = EntityLayers(info, input_size, *sizes)

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        if (layers := self.entity_layers) is None:
            return super().forward(inputs, state, graph)
        hidden = self.rnn(layers.encode_inputs(inputs), inputs.packing, state)
        features = self.communicate(hidden, graph)
        return AgentOutputs(layers.compute_scores(inputs, features), features, inputs.packing.select_last(hidden))
