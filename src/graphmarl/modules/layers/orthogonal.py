"""Orthogonal initialization, which preserves the scale of activations in a deep ReLU network."""

from collections.abc import Sequence

from torch import Tensor, nn

from graphmarl.modules.layers.sparse_linear import SparseLinear

POLICY_GAIN = 0.01  # so that the policy starts uniform


def init_orthogonal_(weight: Tensor, gain: float = 2**0.5) -> None:
    """Make an [out, in] weight orthogonal, with rows about `gain` long however few the inputs are."""
    nn.init.orthogonal_(weight, gain * max(weight.shape[0] / weight.shape[1], 1) ** 0.5)


def init_network_orthogonal(network: nn.Module, policy_layer: nn.Linear, obs_gains: Sequence[float]) -> None:
    """Initialize every linear layer. Only the first keeps its random bias, which spreads its ReLU thresholds."""
    for layer in network.modules():
        if isinstance(layer, SparseLinear):
            init_orthogonal_(layer.table.data[:-1].T)
            layer.scale_input_weights(obs_gains)
        elif isinstance(layer, nn.Linear) and layer.bias is not None:
            init_orthogonal_(layer.weight)
            nn.init.zeros_(layer.bias)
    init_orthogonal_(policy_layer.weight, POLICY_GAIN)
