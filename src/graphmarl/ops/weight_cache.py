"""Reusing what is computed from weights alone, while they do not change."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, cast

import torch
from torch import Tensor, nn

# An entry holds its arguments as well as its result, so that the ids in its key are not reused.
_cache: ContextVar[dict[tuple[Any, ...], tuple[Any, Any]] | None] = ContextVar("weight cache", default=None)


@contextlib.contextmanager
def assume_constant_weights() -> Iterator[None]:
    """Let this thread's operations transpose, pad and fold each `nn.Parameter` once. None may change meanwhile."""
    token = _cache.set({})
    try:
        yield
    finally:
        _cache.reset(token)


def are_weights_constant() -> bool:
    """Whether this thread is within `assume_constant_weights`, with gradients disabled."""
    return _cache.get() is not None and not torch.is_grad_enabled()


def cache_by_weights[Function: Callable[..., Any]](function: Function) -> Function:
    """Reuse the result of `function` while `are_weights_constant`, if each argument is an `nn.Parameter` or None.

    A cached tensor is returned as a parameter, so that what is computed from it can be cached in turn.
    """

    @functools.wraps(function)
    def get_result(*weights: Tensor | None) -> Any:
        if (cache := _cache.get()) is None or torch.is_grad_enabled():
            return function(*weights)
        if entry := cache.get(key := (function, *map(id, weights))):
            return entry[0]
        result = function(*weights)
        if all(weight is None or type(weight) is nn.Parameter for weight in weights):
            result = nn.Parameter(result, requires_grad=False) if isinstance(result, Tensor) else result
            cache[key] = result, weights
        return result

    return cast(Function, get_result)
