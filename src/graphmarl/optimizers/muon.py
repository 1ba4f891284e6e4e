"""The Muon optimizer (Jordan et al., 2024), in float32. torch's own uses bfloat16, which many CPUs only emulate."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphmarl.optimizers.uncompiled import Adam

MIN_MATRIX_DIM = 32
MOMENTUM = 0.9
STEP_SIZE = 0.2  # the root mean square of an entry's change, in units of lr: about what Adam gives
_ITERATIONS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.775, 2.0315


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move every singular value of [matrix, row, column] `matrices` close to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x


def group_by_shape(matrices: Sequence[Tensor]) -> list[list[Tensor]]:
    """Group the tensors that are matrices with at least MIN_MATRIX_DIM rows and columns."""
    groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
    for matrix in matrices:
        if matrix.ndim == 2 and min(matrix.shape) >= MIN_MATRIX_DIM:
            groups[matrix.shape].append(matrix)
    return list(groups.values())


class Muon(Adam):
    """Matrices among `hidden_parameters` follow their orthogonalized Nesterov momentum, and all else follows Adam."""

    def __init__(self, parameters: Sequence[Tensor], hidden_parameters: Sequence[Tensor], **options: Any) -> None:
        super().__init__(parameters, **options)
        self.matrix_groups = group_by_shape(hidden_parameters)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        lr = self.param_groups[0]["lr"]
        for matrices in self.matrix_groups:
            for matrix in matrices:
                if not self.state[matrix]:  # Adam's loader expects a step in every state
                    self.state[matrix] = {"momentum": torch.zeros_like(matrix), "step": matrix.new_zeros(())}
            gradients: list[Any] = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            directions = orthogonalize(torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM))
            torch._foreach_sub_(matrices, (directions * (lr * STEP_SIZE * max(matrices[0].shape) ** 0.5)).unbind())
            for matrix in matrices:
                matrix.grad = None  # so that Adam skips it
        super().step()
