"""A CPU tensor that carries its sparse form, so that an input layer need not expand and scan it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmarl.data.sparse import SparseRows

_NAN = torch.tensor(math.nan)
_METADATA_GETTERS = {
    *(getattr(Tensor, name).__get__ for name in ("ndim", "device", "is_cuda")),
    *(Tensor.size, Tensor.dim, Tensor.__len__),
}


class SparseBackedTensor(Tensor):
    """Behaves as the dense float32 tensor, which the first torch function that reads its values creates.

    Attributes:
        rows: The sparse rows.
        row_indices: The index in `rows` of each feature vector, or None if they correspond one to one.
    """

    # These hide Tensor's properties, each of which would cost a call of `__torch_function__`.
    shape, dtype, is_cpu = torch.Size(), torch.float32, True

    rows: SparseRows
    row_indices: np.ndarray | None  # type: ignore[assignment]
    _placeholder: Tensor
    _dense: Tensor | None

    @classmethod
    def wrap(
        cls, rows: SparseRows, leading_shape: tuple[int, ...], row_indices: np.ndarray | None = None
    ) -> SparseBackedTensor:
        """Return a [*leading_shape, feature] tensor of `rows`."""
        placeholder = _create_placeholder(*leading_shape, rows.width)
        tensor = placeholder.as_subclass(cls)
        tensor.rows, tensor.row_indices, tensor._placeholder, tensor._dense = rows, row_indices, placeholder, None
        tensor.shape = placeholder.shape
        return tensor

    def dense(self, device: torch.device | str = "cpu") -> Tensor:
        """Return the values as a plain tensor on `device`."""
        if self._dense is None:
            rows = self.rows if self.row_indices is None else self.rows.take_groups(self.row_indices)
            self._dense = rows.to_dense().view(self._placeholder.shape)
        return self._dense.to(device)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function in _METADATA_GETTERS:
            return function(args[0]._placeholder, *args[1:], **(kwargs or {}))
        return function(*_densify(args), **{name: _densify(value) for name, value in (kwargs or {}).items()})


def get_sparse_form(tensor: Tensor) -> tuple[SparseRows, np.ndarray | None]:
    """Return the `rows` and `row_indices` of any [..., feature] CPU tensor, compressing it if it carries none."""
    # Once the dense values exist, an in-place operation may have changed them.
    if isinstance(tensor, SparseBackedTensor) and tensor._dense is None:
        return tensor.rows, tensor.row_indices
    return SparseRows.from_dense(tensor.numpy(force=True)), None


@functools.lru_cache(maxsize=256)
@torch.inference_mode(False)
def _create_placeholder(*shape: int) -> Tensor:
    """Return a tensor of `shape` that takes no memory."""
    return _NAN.expand(shape)


def _densify(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_densify, value))
    return value.dense() if isinstance(value, SparseBackedTensor) else value
