"""Relational graph convolution (Schlichtkrull et al., 2018)."""

import torch
from torch import Tensor

from graphmarl.ops.dispatch import define_operation


def relational_convolution(
    x: Tensor, messages: Tensor, relations: Tensor, weight: Tensor, root: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    """out_i = x_i W_0 + b + the sum over relations r of (the mean message of i's senders under r) W_r.

    Args:
        x: [step, agent, feature], each agent's own features.
        messages: [step, agent, feature], what each agent sent.
        relations: [step, receiver, sender] int64, with -1 for no edge.
        weight: [relation, feature, out].
        root: [feature, out], which is W_0.
        bias: [out].
        relu: Whether a ReLU follows.
    """
    is_sender = relations[:, :, None] == torch.arange(len(weight), device=x.device)[:, None]
    coefficients = is_sender.to(x.dtype) / is_sender.sum(dim=3, keepdim=True).clamp(min=1)
    means = torch.einsum("trks,tsf->trkf", coefficients, messages)  # [step, receiver, relation, feature]
    out = means.flatten(2) @ weight.flatten(0, 1) + x @ root + bias
    return out.relu() if relu else out


def get_type_relations(agent_types: Tensor, n_types: int, edges: Tensor) -> Tensor:
    """Return the relation, sender's type * `n_types` + receiver's type, of [step, receiver, sender] bool `edges`.

    `agent_types` is [agent] or [step, agent] int64. Missing edges get -1.
    """
    return torch.where(edges, agent_types[..., None, :] * n_types + agent_types[..., None], -1)


@define_operation("cpu", "cuda")
def type_convolution(
    x: Tensor, alive: Tensor, agent_types: Tensor, weight: Tensor, root: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    """`relational_convolution` in which every living agent sends `x` to every other agent, under their pair of types.

    `alive` is [step, agent] bool, `agent_types` is [agent] or [step, agent] int64, and `weight` is
    [sender's type, receiver's type, feature, out].
    """
    edges = alive[:, None] & ~torch.eye(x.shape[1], dtype=torch.bool, device=x.device)
    relations = get_type_relations(agent_types, len(weight), edges)
    return relational_convolution(x, x, relations, weight.flatten(0, 1), root, bias, relu)
