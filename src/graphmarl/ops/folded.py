"""Forms of the attention operations in which consecutive linear maps are multiplied first, for any device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from graphmarl.ops.attention import dot_attention
from graphmarl.ops.linear import linear
from graphmarl.ops.weight_cache import cache_by_weights


def attention_update(
    x: Tensor, adjacency: Tensor, projections: Sequence[Tensor], weight: Tensor, bias: Tensor
) -> Tensor:
    """`ops.attention.attention_update`, with half the work on the rows."""
    query_weight, key_weight, value_weight, output_weight = projections
    attended = dot_attention(linear(x, _fold_key_weight(query_weight, key_weight)), x, x, adjacency)
    folded_weight = _fold_message_weight(weight, output_weight, value_weight)
    return linear(torch.cat([x, attended], dim=2), folded_weight, bias, relu=True)


def apply_soft_gate(
    combine_heads: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    heads: Tensor,
    query_weight: Tensor,
    key_weight: Tensor,
    value_weight: Tensor,
) -> Tensor:
    """`ops.attention.soft_gate`, with K and V applied once rather than to every head.

    `combine_heads(queries, heads)` returns the sum over heads m of softmax(queries . h_m) h_m, with h = ReLU(heads).
    """
    queries = linear(x, _fold_scaled_key_weight(query_weight, key_weight))
    return linear(combine_heads(queries, heads), value_weight, relu=True)


@cache_by_weights
def _fold_key_weight(query_weight: Tensor, key_weight: Tensor) -> Tensor:
    """Return W such that Q x . K y = W x . y."""
    return key_weight.T @ query_weight


@cache_by_weights
def _fold_scaled_key_weight(query_weight: Tensor, key_weight: Tensor) -> Tensor:
    return _fold_key_weight(query_weight, key_weight) * query_weight.shape[1] ** -0.5


@cache_by_weights
def _fold_message_weight(weight: Tensor, output_weight: Tensor, value_weight: Tensor) -> Tensor:
    self_weight, message_weight = weight.chunk(2, dim=1)
    return torch.cat([self_weight, message_weight @ output_weight @ value_weight], dim=1)
