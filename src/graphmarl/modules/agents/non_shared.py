"""Agents without parameter sharing: EPyMARL's `rnn_ns`."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.data.inputs import AgentInputs
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.base import Agent, AgentOutputs
from graphmarl.modules.agents.mlp import MLPAgent
from graphmarl.modules.agents.rnn import RNNAgent


class NonSharedAgent(Agent):
    """A separate `network_class` for each agent."""

    network_class: ClassVar[Any]

    def __init__(self, settings: Any, info: EnvInfo, input_size: int) -> None:
        super().__init__()
        networks = [self.network_class(settings, info, input_size) for _ in range(info.n_agents)]
        self.networks = nn.ModuleList(networks)
        self.feature_size, self.state_size = networks[0].feature_size, networks[0].state_size
        self.outer_layer_names = tuple(f"networks.{index}.head" for index in range(info.n_agents))

    def forward(self, inputs: AgentInputs, state: Tensor, graph: Graph | None) -> AgentOutputs:
        outputs = [
            network(replace(inputs, features=features.contiguous()), own_state.contiguous(), None)[:3]
            for network, features, own_state in zip(
                self.networks, inputs.features.split(1, dim=1), state.split(1, dim=1), strict=True
            )
        ]
        scores, features, state = (torch.cat(tensors, dim=1) for tensors in zip(*outputs, strict=True))
        return AgentOutputs(scores, features, state)


class NonSharedRNNAgent(NonSharedAgent):
    Settings, network_class = RNNAgent.Settings, RNNAgent


class NonSharedMLPAgent(NonSharedAgent):
    Settings, network_class = MLPAgent.Settings, MLPAgent
