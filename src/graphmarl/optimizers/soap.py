"""The SOAP optimizer (Vyas et al., 2024): Adam, in the eigenbases of each weight matrix's gradient covariances."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from graphmarl.optimizers.uncompiled import Optimizer

COVARIANCE_DECAY = 0.99
REFRESH_INTERVAL = 20  # steps between eigendecompositions
MAX_PRECONDITIONER_DIM = 512  # a longer side keeps its own axes, since decomposing it would cost more than the updates


def _project(matrices: Tensor, bases: dict[str, Tensor], inverse: bool = False) -> Tensor:
    """Return left^T matrices right, or the inverse of that."""
    if "left" in bases:
        matrices = (bases["left"] if inverse else bases["left"].mT) @ matrices
    if "right" in bases:
        matrices = matrices @ (bases["right"].mT if inverse else bases["right"])
    return matrices


def _get_preconditioned_sides(gradient: Tensor) -> dict[str, Tensor]:
    sides = {"left": gradient, "right": gradient.mT} if gradient.ndim > 1 else {}
    return {side: rows for side, rows in sides.items() if 1 < rows.shape[-2] <= MAX_PRECONDITIONER_DIM}


class Soap(Optimizer):
    """A parameter's last two axes are its matrices. Vectors follow plain Adam, and so does the first step.

    With `capturable`, `step` does not synchronize with the host, and the caller runs `refresh_bases` after each step.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Tensor,
        betas: tuple[float, float],
        eps: float,
        capturable: bool = False,
    ) -> None:
        super().__init__(parameters, {"lr": lr, "betas": betas, "eps": eps, "capturable": capturable})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters, (beta1, beta2) = group["params"], group["betas"]
        states = [self.state[parameter] or self._initialize_state(parameter) for parameter in parameters]
        torch._foreach_add_([state["step"] for state in states], 1)
        step = states[0]["step"].double() if group["capturable"] else states[0]["step"].item()
        step_size, correction = group["lr"] / (1 - beta1**step), 1 - beta2**step
        covariance_weight = 1 - COVARIANCE_DECAY + COVARIANCE_DECAY * (step == 1)
        for parameter, state in zip(parameters, states, strict=True):
            projected = _project(parameter.grad, state["bases"])
            exp_avg = state["exp_avg"].lerp_(projected, 1 - beta1)
            exp_avg_sq = state["exp_avg_sq"].lerp_(projected.square(), 1 - beta2)
            denominator = (exp_avg_sq / correction).sqrt_().add_(group["eps"])
            parameter.sub_(_project(exp_avg / denominator, state["bases"], inverse=True).mul_(step_size))
            for side, rows in _get_preconditioned_sides(parameter.grad).items():
                state["covariances"][side].lerp_(rows @ rows.mT, covariance_weight)
        if not group["capturable"]:
            self.refresh_bases(int(step))

    @torch.no_grad()
    def refresh_bases(self, step: int) -> None:
        """Recompute the eigenbases in place, if they are due after `step` steps.

        Eigenvectors are sorted, so the second moments stay with their directions. The first moment is rotated exactly.
        """
        if step % REFRESH_INTERVAL != 1:
            return
        beta1, beta2 = self.param_groups[0]["betas"]
        for state in self.state.values():
            exp_avg = _project(state["exp_avg"], state["bases"], inverse=True)
            for side, covariance in state["covariances"].items():
                # In float64, since features that are always zero leave many equal eigenvalues.
                state["bases"][side].copy_(torch.linalg.eigh(covariance.cpu().double())[1].to(covariance.dtype))
            state["exp_avg"].copy_(_project(exp_avg, state["bases"]))
            if step == 1:
                state["exp_avg_sq"].copy_((state["exp_avg"] / (1 - beta1)).square() * (1 - beta2))

    def _initialize_state(self, parameter: Tensor) -> dict[str, Any]:
        bases = {
            side: torch.diag_embed(rows.new_ones(rows.shape[:-1]))
            for side, rows in _get_preconditioned_sides(parameter).items()
        }
        self.state[parameter] = {
            "step": torch.zeros((), device=parameter.device if self.defaults["capturable"] else "cpu"),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
            "covariances": {side: torch.zeros_like(basis) for side, basis in bases.items()},
            "bases": bases,
        }
        return self.state[parameter]
