"""Attention between agents. Every agent attends to its senders in `adjacency` and to itself."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from graphmarl.ops.dispatch import define_operation
from graphmarl.ops.linear import linear

NEGATIVE_SLOPE = 0.2

recorded_attention: ContextVar[list[Tensor] | None] = ContextVar("recorded attention", default=None)


@contextlib.contextmanager
def record_attention() -> Iterator[list[Tensor]]:
    """Collect the [step, receiver, sender, head] weights of every attention layer that runs in this thread."""
    weights: list[Tensor] = []
    token = recorded_attention.set(weights)
    try:
        yield weights
    finally:
        recorded_attention.reset(token)


def check_adjacency(x: Tensor, adjacency: Tensor) -> None:
    if adjacency.shape != (*x.shape[:2], x.shape[1]):
        raise ValueError(
            f"adjacency of shape {tuple(adjacency.shape)} does not match features of shape {tuple(x.shape)}."
        )


def softmax_over_senders(logits: Tensor, adjacency: Tensor) -> Tensor:
    """Normalize [step, receiver, sender, head] `logits` over the senders in `adjacency` and the receiver itself."""
    check_adjacency(logits, adjacency)
    edges = adjacency | torch.eye(adjacency.shape[1], dtype=torch.bool, device=adjacency.device)
    weights = logits.masked_fill(~edges[..., None], -torch.inf).softmax(dim=2)
    if (recorded := recorded_attention.get()) is not None:
        recorded.append(weights)
    return weights


@define_operation("cpu", "cuda")
def graph_attention(
    x: Tensor, adjacency: Tensor, weight: Tensor, attention_vectors: Tensor, bias: Tensor, relu: bool = False
) -> Tensor:
    """Multi-head additive attention (Velickovic et al., 2018), followed by a ReLU if `relu`.

    Args:
        x: [step, agent, feature].
        adjacency: [step, receiver, sender] bool.
        weight: [head * width, feature].
        attention_vectors: [2, head, width], for the sender and then the receiver.
        bias: [head * width].

    Returns:
        [step, agent, head * width].
    """
    values = linear(x, weight).unflatten(2, attention_vectors.shape[1:])  # [step, agent, head, width]
    sender_logits, receiver_logits = ((values * vector).sum(dim=3) for vector in attention_vectors)
    logits = nn.functional.leaky_relu(receiver_logits[:, :, None] + sender_logits[:, None], NEGATIVE_SLOPE)
    out = torch.einsum("trsh,tshf->trhf", softmax_over_senders(logits, adjacency), values).flatten(2) + bias
    return out.relu() if relu else out


@define_operation("cpu", "cuda")
def dot_attention(queries: Tensor, keys: Tensor, values: Tensor, adjacency: Tensor) -> Tensor:
    """One head of scaled dot-product attention. The first three, and the result, are [step, agent, feature]."""
    logits = queries @ keys.mT * keys.shape[2] ** -0.5
    return softmax_over_senders(logits[..., None], adjacency)[..., 0] @ values


@define_operation("cpu", "cuda")
def attention_update(
    x: Tensor, adjacency: Tensor, projections: Sequence[Tensor], weight: Tensor, bias: Tensor
) -> Tensor:
    """ReLU(linear([x, W_o attention(W_q x, W_k x, W_v x)])), for [step, agent, feature] `x`.

    `projections` holds the square W_q, W_k, W_v and W_o. `weight` is [feature, 2 * feature].
    """
    query_weight, key_weight, value_weight, output_weight = projections
    attended = dot_attention(linear(x, query_weight), linear(x, key_weight), linear(x, value_weight), adjacency)
    return linear(torch.cat([x, linear(attended, output_weight)], dim=2), weight, bias, relu=True)


@define_operation("cpu", "cuda")
def soft_gate(x: Tensor, heads: Tensor, query_weight: Tensor, key_weight: Tensor, value_weight: Tensor) -> Tensor:
    """ReLU(sum over heads m of a_m V h_m), with h_m = ReLU(head m) and a = softmax(Q x . K h_m / sqrt(width)).

    `x` and the result are [step, agent, width], and `heads` is [step, agent, head, width].
    """
    heads = heads.relu()
    logits = (linear(x, query_weight)[:, :, None] * linear(heads, key_weight)).sum(dim=3) * x.shape[2] ** -0.5
    return (logits.softmax(dim=2)[..., None] * linear(heads, value_weight)).sum(dim=2).relu()
