"""Creating an optimizer from its settings, and restoring its state."""

import copy
from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.optim import Optimizer

from graphmarl.optimizers.moments import BETA1, clamp_second_moments
from graphmarl.optimizers.muon import Muon
from graphmarl.optimizers.soap import Soap
from graphmarl.optimizers.uncompiled import Adam, RMSprop
from graphmarl.settings import Positive, Settings

OptimizerName = Literal["rmsprop", "adam", "muon", "soap"]


class OptimizerSettings(Settings):
    optimizer: OptimizerName = "rmsprop"
    """The optimizer."""
    lr: Positive = 5e-4
    """Learning rate."""
    optim_alpha: float = Field(0.99, ge=0, lt=1)
    """Decay of the running mean of squared gradients: RMSprop's alpha, or Adam's second beta."""
    optim_eps: Positive = 1e-5
    """Added to the root of that mean."""
    grad_norm_clip: float = Field(10.0, gt=0)
    """Gradients with a larger norm are scaled down to it."""


def create_optimizer(
    settings: OptimizerSettings,
    parameters: Sequence[Tensor],
    hidden_parameters: Sequence[Tensor] = (),
    capturable: bool = False,
) -> Optimizer:
    """Create the optimizer of `parameters`. `hidden_parameters` are those outside input and output layers.

    With `capturable`, its step can be captured in a CUDA graph, and its learning rate is a tensor.
    """
    lr = torch.tensor(settings.lr, device=parameters[0].device) if capturable else settings.lr
    options: dict[str, Any] = {"lr": lr, "eps": settings.optim_eps, "capturable": capturable}
    betas, kernels = (BETA1, settings.optim_alpha), {"fused" if capturable else "foreach": True}
    optimizer: Optimizer
    match settings.optimizer:
        case "rmsprop":
            optimizer = RMSprop(parameters, alpha=settings.optim_alpha, foreach=True, **options)
        case "adam":
            optimizer = Adam(parameters, betas=betas, **options | kernels)
        case "muon":
            optimizer = Muon(parameters, hidden_parameters, betas=betas, **options | kernels)
        case "soap":
            optimizer = Soap(parameters, betas=betas, **options)
    if parameters[0].is_cpu:
        optimizer.register_step_pre_hook(clamp_second_moments)
    return optimizer


def load_optimizer_state(optimizer: Optimizer, state: dict[int, dict[str, Any]]) -> None:
    """Load a copy of the per-parameter `state` of another optimizer's `state_dict`, and keep the hyperparameters."""
    optimizer.load_state_dict(optimizer.state_dict() | {"state": copy.deepcopy(state)})
