"""Passing tensors to numba kernels.

An acting step is short, and each call into torch then costs as much as a kernel. The implementations therefore reshape
and allocate in NumPy, and convert only their result to a tensor.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.ops.cpu.kernels.simd import LANES
from graphmarl.ops.weight_cache import are_weights_constant, cache_by_weights


class _DiscardedContext:
    """Stands in for autograd's context when there will be no backward pass."""

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        pass


class KernelFunction(torch.autograd.Function):
    """An autograd function that `run` calls directly while gradients are disabled."""

    @classmethod
    def run(cls, *args: Any) -> Tensor:
        return cls.apply(*args) if torch.is_grad_enabled() else cls.forward(_DiscardedContext(), *args)


def supports_kernels(tensor: Tensor, *widths: int) -> bool:
    """Whether `tensor` is float32 and all `widths` are multiples of the vector length."""
    return tensor.dtype is torch.float32 and all(width % LANES == 0 for width in widths)


def as_array(tensor: Tensor) -> np.ndarray:
    """Return a C-contiguous array of `tensor`, sharing its memory if possible."""
    return tensor.contiguous().numpy(force=True)


as_weight_array = cache_by_weights(as_array)


def as_rows(values: Tensor | np.ndarray) -> np.ndarray:
    """Return [..., feature] `values` as a C-contiguous [row, feature] array, sharing their memory if possible."""
    array = values if type(values) is np.ndarray else as_array(values)  # type: ignore[arg-type]
    return array.reshape(-1, array.shape[-1])


def allocate_array(*shape: int) -> np.ndarray:
    """Return an uninitialized float32 array. torch aligns it to cache lines, but NumPy is faster for acting."""
    return np.empty(shape, np.float32) if are_weights_constant() else torch.empty(shape).numpy()
