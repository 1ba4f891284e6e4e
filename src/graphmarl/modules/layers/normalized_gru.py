"""The body of MAPPO's actor and critic (Yu et al., 2022)."""

from torch import Tensor, nn

from graphmarl.data.packing import Packing
from graphmarl.modules.layers.gru import PackedGRU
from graphmarl.modules.layers.linear import Linear


def create_orthogonal_linear(in_features: int, out_features: int, gain: float, relu: bool = False) -> Linear:
    """Return a linear layer with an orthogonal weight times `gain`, and a zero bias."""
    layer = Linear(in_features, out_features, relu=relu)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class NormalizedGRU(nn.Module):
    """LayerNorm -> twice (linear, ReLU, LayerNorm) -> GRU -> LayerNorm, with orthogonal weights and zero biases."""

    outer_layer_names = ("encoder.1",)

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.LayerNorm(input_size))
        for in_features in (input_size, width):
            self.encoder.extend([create_orthogonal_linear(in_features, width, 2**0.5, relu=True), nn.LayerNorm(width)])
        self.rnn, self.output_norm = PackedGRU(width, width), nn.LayerNorm(width)
        for parameter in self.rnn.parameters():
            (nn.init.orthogonal_ if parameter.ndim == 2 else nn.init.zeros_)(parameter)

    def forward(self, x: Tensor, packing: Packing, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map [step, agent, input_size] `x` to [step, agent, width] features, and `state` to the final one.

        Both states are [sequence, agent, width].
        """
        hidden = self.rnn(self.encoder(x), packing, state)
        return self.output_norm(hidden), packing.select_last(hidden)
