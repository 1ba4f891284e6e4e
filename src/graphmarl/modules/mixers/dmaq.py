"""QPLEX's duplex dueling mixer (Wang et al., 2021)."""

import itertools

import torch
from pydantic import Field
from torch import Tensor, nn

from graphmarl.envs.base import EnvInfo
from graphmarl.modules.layers.linear import Linear
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.modules.mixers.base import Mixer, MixerInputs
from graphmarl.ops.actions import select_greedy_actions
from graphmarl.settings import Settings, Width

MIN_WEIGHT = 1e-10


class DMAQSettings(Settings):
    hypernet_embed: Width = 64
    """Hidden width of the networks that give each agent's weight and bias."""
    num_kernel: int = Field(4, ge=1, le=64)
    """Heads of the attention that weighs the agents' advantages."""
    adv_hypernet_layers: int = Field(1, ge=1, le=3)
    """Depth of each head's three networks."""
    adv_hypernet_embed: Width = 64
    """Hidden width of those networks, if they have more than one layer."""


class _HeadLayers(nn.Module):
    """All but the first layer of an MLP for each head. `sizes` are the widths of all its layers."""

    def __init__(self, n_heads: int, sizes: list[int]) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.tables = nn.ParameterList(  # each [head, in + 1, out], with the bias last
            torch.empty(n_heads, fan_in + 1, fan_out).uniform_(-(fan_in**-0.5), fan_in**-0.5)
            for fan_in, fan_out in itertools.pairwise(sizes)
        )

    def forward(self, first_layer: Tensor) -> Tensor:
        """Map the first layer's [step, head * sizes[0]] output, before its ReLU, to [head, step, sizes[-1]]."""
        x = first_layer.unflatten(1, (self.n_heads, -1)).transpose(0, 1)
        for table in self.tables:
            x = torch.baddbmm(table[:, -1:], x.relu(), table[:, :-1])
        return x


class DMAQMixer(Mixer):
    """Q_tot = sum_i (w_i Q_i + b_i) + sum_i (lambda_i - 1) stopgrad(w_i (Q_i - V_i)).

    V_i is agent i's best available Q-value. w > 0 and b depend on the state s. With the joint action u,
    lambda_i = the sum over heads k of |key_k(s)| sigmoid(g_ki(s)) sigmoid(f_ki(s, u)).
    """

    Settings = DMAQSettings
    outer_layer_names = ("action_encoder",)

    def __init__(self, settings: DMAQSettings, info: EnvInfo) -> None:
        super().__init__(settings, info)
        n_agents, n_heads, width = info.n_agents, settings.num_kernel, settings.hypernet_embed
        hidden_sizes = [settings.adv_hypernet_embed] * (settings.adv_hypernet_layers - 1)
        head_sizes = [[*hidden_sizes, output_size] for output_size in (1, n_agents, n_agents)]
        # The state encoder is the first layers of w, b, and all heads' key, g and f, side by side.
        self.splits = [width, width, *(n_heads * sizes[0] for sizes in head_sizes)]
        self.state_encoder = SparseLinear(info.state_size, sum(self.splits))
        self.action_encoder = nn.Linear(n_agents * info.n_actions, self.splits[-1], bias=False)
        bound = (info.state_size + n_agents * info.n_actions) ** -0.5
        nn.init.uniform_(self.action_encoder.weight, -bound, bound)
        self.hyper_w, self.hyper_b = Linear(width, n_agents), Linear(width, n_agents)
        self.key, self.agent_gate, self.action_gate = (_HeadLayers(n_heads, sizes) for sizes in head_sizes)

    def mix(self, inputs: MixerInputs) -> tuple[Tensor, dict[str, Tensor]]:
        w_input, b_input, key_input, g_input, f_input = self.state_encoder(inputs.state).split(self.splits, dim=1)
        w, b = self.hyper_w(w_input.relu()).abs() + MIN_WEIGHT, self.hyper_b(b_input.relu())
        one_hots = torch.zeros_like(inputs.q_values).scatter_(2, inputs.actions[..., None], 1)
        f_input = f_input + self.action_encoder(one_hots.flatten(1))
        keys = self.key(key_input).abs() + MIN_WEIGHT
        lambdas = (keys * self.agent_gate(g_input).sigmoid() * self.action_gate(f_input).sigmoid()).sum(dim=0)
        with torch.no_grad():
            greedy_actions = select_greedy_actions(inputs.q_values, inputs.avail_actions)
            advantages = w * (inputs.values - inputs.q_values.gather(2, greedy_actions[..., None]).squeeze(2))
        return (w * inputs.values + b + (lambdas - 1) * advantages).sum(dim=1, keepdim=True), {}
