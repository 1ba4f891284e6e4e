"""Classifying a network's parameters."""

from torch import Tensor, nn

from graphmarl.modules.layers.sparse_linear import SparseLinear


def get_hidden_parameters(network: nn.Module) -> list[Tensor]:
    """Return the trained parameters of `network` that are outside its input and output layers.

    Those are the embeddings, every `SparseLinear`, and the attributes that a module lists in `outer_layer_names`. A
    controller, which has `input_size` and `n_actions`, also identifies its agent's `nn.Linear` layers by their sizes.
    """
    outer_layers: list[nn.Module] = [
        module for module in network.modules() if isinstance(module, SparseLinear | nn.Embedding)
    ]
    excluded: set[Tensor] = set()
    for module in network.modules():
        prefixes = tuple(f"{name}." for name in getattr(module, "outer_layer_names", ()))
        excluded |= {parameter for name, parameter in module.named_parameters() if f"{name}.".startswith(prefixes)}
        if hasattr(module, "input_size") and hasattr(module, "n_actions"):
            linear_layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
            outer_layers += [layer for layer in linear_layers if layer.out_features == module.n_actions][-1:]
            if not any(isinstance(layer, SparseLinear) for layer in module.modules()):
                outer_layers += [layer for layer in linear_layers if layer.in_features == module.input_size][:1]
    excluded |= {parameter for layer in outer_layers for parameter in layer.parameters()}
    return [parameter for parameter in network.parameters() if parameter.requires_grad and parameter not in excluded]
