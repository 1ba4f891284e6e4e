"""QMIX's monotonic mixing network (Rashid et al., 2018)."""

from pydantic import Field
from torch import Tensor, nn

from graphmarl.envs.base import EnvInfo
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.modules.mixers.base import Mixer
from graphmarl.ops.mixing import hypernetwork_mixing, mix_monotonically
from graphmarl.settings import Settings, Width


class QMixSettings(Settings):
    mixing_embed_dim: Width = 32
    """Width of the mixing layer."""
    hypernet_layers: int = Field(2, ge=1, le=2)
    """Depth of the hypernetworks that give the mixing weights."""
    hypernet_embed: Width = 64
    """Hidden width of two-layer hypernetworks."""


class QMixer(Mixer):
    """Q_tot = ELU(q |w1(s)| + b1(s)) . |w2(s)| + b2(s)."""

    Settings = QMixSettings

    def __init__(self, settings: QMixSettings, info: EnvInfo) -> None:
        super().__init__(settings, info)
        width, hidden_size = settings.mixing_embed_dim, settings.hypernet_embed
        is_deep, weight_sizes = settings.hypernet_layers == 2, (info.n_agents * width, width)
        # The state encoder is the first layers of w1, w2, b1 and b2, side by side.
        self.splits = [*((hidden_size, hidden_size) if is_deep else weight_sizes), width, width]
        self.state_encoder = SparseLinear(info.state_size, sum(self.splits))
        self.hyper_w1, self.hyper_w2 = (nn.Linear(hidden_size, size) if is_deep else None for size in weight_sizes)
        self.hyper_b2 = nn.Linear(width, 1)

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        embedding = self.state_encoder(state)
        if self.hyper_w1 is None or self.hyper_w2 is None:
            w1, w2, b1, b2_input = embedding.split(self.splits, dim=1)
            return mix_monotonically(values, w1, b1, w2, self.hyper_b2(b2_input.relu()))
        layers = self.hyper_w1, self.hyper_w2, self.hyper_b2
        weights, biases = [layer.weight for layer in layers], [layer.bias for layer in layers]
        return hypernetwork_mixing(values, embedding, weights, biases)
