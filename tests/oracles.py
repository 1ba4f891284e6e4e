"""Our networks rebuilt from torch's and torch-geometric's layers.

`in_our_layout(get)` arranges `get(parameter)` under our parameters' names and shapes, so that one
mapping serves both to copy weights and to compare gradients.
"""

from unittest.mock import patch

import torch
from torch import nn

from benchmarks.padded import WIDTH, PaddedNetworks
from tests.helpers import assert_close

# torch-geometric's import scripts two classes that we do not use, and torch 2.16 has no `jit.script`.
with patch.object(torch.jit, "script", lambda unscripted: unscripted, create=True):
    from torch_geometric import inspector
    from torch_geometric.nn import GATConv, RGCNConv

# It reads its layers' type hints through a private function of `typing`, whose arguments changed in Python 3.15.
inspector.eval_type = lambda hint, names: eval(hint, names) if isinstance(hint, str) else hint


def _edges(adjacency):
    """Edges (sender, receiver) of a [graph, receiver, sender] batch, taken as one large graph."""
    graph, receiver, sender = adjacency.nonzero(as_tuple=True)
    return torch.stack([sender, receiver]) + graph * adjacency.shape[1]


class Attention(nn.Module):
    def __init__(self, features, heads, width):
        super().__init__()
        self.conv = GATConv(features, width, heads)
        nn.init.normal_(self.conv.bias, std=0.1)

    def forward(self, x, adjacency):
        return self.conv(x.flatten(0, 1), _edges(adjacency)).unflatten(0, x.shape[:2])

    def in_our_layout(self, get):
        conv = self.conv
        scores = torch.cat([get(conv.att_src), get(conv.att_dst)])
        return {"weight": get(conv.lin.weight), "attention_vectors": scores, "bias": get(conv.bias)}


class Relational(nn.Module):
    def __init__(self, features, outputs, types):
        super().__init__()
        self.types, self.n_types = torch.tensor(types), max(types) + 1
        self.conv = RGCNConv(features, outputs, self.n_types**2)
        nn.init.normal_(self.conv.bias, std=0.1)

    def forward(self, x, alive):
        edges = _edges(alive[:, None] & ~torch.eye(x.shape[1], dtype=torch.bool))
        sender, receiver = self.types[edges % x.shape[1]]
        return self.conv(x.flatten(0, 1), edges, sender * self.n_types + receiver).unflatten(0, x.shape[:2])

    def in_our_layout(self, get):
        conv = self.conv
        weight = get(conv.weight).unflatten(0, (self.n_types, self.n_types))
        return {"weight": weight, "root": get(conv.root), "bias": get(conv.bias)}


class GraphModule(nn.Module):
    def __init__(self, types):
        super().__init__()
        self.implicit, self.explicit = Attention(WIDTH, 4, WIDTH // 4), Relational(WIDTH, WIDTH, types)

    def forward(self, hidden, adjacency, alive):
        return hidden + self.explicit(self.implicit(hidden, adjacency).relu(), alive).relu()


class Networks(PaddedNetworks):
    def in_our_layout(self, get):
        def table(*layers):
            return torch.cat([torch.cat([get(layer.weight).T, get(layer.bias)[None]]) for layer in layers], dim=1)

        def under(prefix, module):
            return {prefix + name: get(parameter) for name, parameter in module.named_parameters()}

        agent = {"encoder.table": table(self.encoder)} | under("head.", self.head)
        agent |= under("rnn.", self.cell)
        for part, layer in self.communicate.named_children() if self.communicate else ():
            agent |= {f"{part}.{name}": value for name, value in layer.in_our_layout(get).items()}
        ours = {f"controller.agent.{name}": value for name, value in agent.items()}
        if self.mixer == "qmix":
            ours["mixer.state_encoder.table"] = table(self.w1[0], self.w2[0], self.b1, self.v[0])
            for name, layers in (("hyper_w1", self.w1), ("hyper_w2", self.w2), ("hyper_b2", self.v)):
                ours |= under(f"mixer.{name}.", layers[2])
        return ours


def copy_weights(oracle, ours):
    ours.load_state_dict(oracle.in_our_layout(lambda parameter: parameter.detach()))


def assert_same_gradients(oracle, ours):
    expected = oracle.in_our_layout(lambda parameter: parameter.grad)
    assert_close({name: parameter.grad for name, parameter in ours.named_parameters()}, expected)
