"""The layers of a hyper policy network (Hao et al., 2023), without building a weight matrix for each entity.

A hypernetwork maps an entity's row x to its hidden layer z = ReLU([x, 1] table), where `table` is [feature + 1, hyper].
The weights that it generates are linear in [z, 1], so they can be applied after the sum over the entities.
"""

import torch
from torch import Tensor, nn

from graphmarl.ops.dispatch import define_operation


def _compute_hypernetwork_hidden(rows: Tensor, table: Tensor) -> Tensor:
    return nn.functional.linear(rows, table[:-1].T, table[-1]).relu()


@define_operation("cpu")
def embed_entities(rows: Tensor, table: Tensor, weight: Tensor) -> Tensor:
    """Return the [step, agent, out] sum over the entities of x W(x), where W(x)[f] = [z, 1] weight[f].

    `rows` is [step, agent, entity, feature], and `weight` is [feature, hyper + 1, out].
    """
    outer_products = rows.mT @ _compute_hypernetwork_hidden(rows, table)  # [step, agent, feature, hyper]
    return outer_products.flatten(2) @ weight[:, :-1].flatten(0, 1) + rows.sum(dim=2) @ weight[:, -1]


@define_operation("cpu")
def score_entities(rows: Tensor, table: Tensor, queries: Tensor) -> Tensor:
    """Return the [step, agent, entity] products [z, 1] . query.

    `rows` is [step, agent, entity, feature], and `queries` is [step, agent, hyper + 1].
    """
    products = torch.linalg.vecdot(_compute_hypernetwork_hidden(rows, table), queries[:, :, None, :-1])
    return products + queries[:, :, -1:]
