"""The tensor computations of an update, which both backends share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from graphmarl.data.batch import Batch
from graphmarl.errors import ConfigError
from graphmarl.learners.loss import Loss, Update, compute_row_means


class LossResult(NamedTuple):
    """A batch's, or a shard's, contribution to an update."""

    loss: Tensor | None  # a scalar
    metric_names: tuple[str, ...]
    metrics: Tensor  # [metric]
    outputs: dict[str, Tensor]  # [step, ...]


def evaluate_loss(loss: Loss, batch: Batch, row_weight: Tensor | float) -> LossResult:
    """Sum the terms of `loss` over the transitions, times `row_weight`: 1 / the transitions of the whole batch."""
    if batch.target_outputs is None:
        with torch.no_grad():
            batch = replace(batch, target_outputs=loss.compute_target_outputs(batch))
    terms = dict(loss(batch))
    for name, rows in terms.items():
        if rows.shape[:1] != batch.is_transition.shape:
            raise ConfigError(
                f"The loss term {name!r} needs a row for each step, but its shape is {tuple(rows.shape)}."
            )
    outputs = {name: terms.pop(name).detach() for name in loss.outputs}
    if not terms:
        return LossResult(None, (), batch.reward.new_zeros(0), outputs)
    row_means = {name: compute_row_means(rows if name == "loss" else rows.detach()) for name, rows in terms.items()}
    weights = batch.is_transition * row_weight
    with torch.no_grad():
        metrics = torch.where(batch.is_transition, torch.stack(list(row_means.values())), 0).mul_(weights).sum(dim=1)
    return LossResult(row_means["loss"] @ weights if "loss" in terms else None, tuple(terms), metrics, outputs)


def compute_gradients(result: LossResult, update: Update) -> Sequence[Tensor]:
    """Return the gradient of each of the update's parameters."""
    if result.loss is None:
        raise ConfigError(f'{type(update.loss).__name__} returns no term named "loss".')
    return torch.autograd.grad(result.loss, update.parameters, materialize_grads=True)


def clip_gradients(update: Update) -> Tensor:
    """Clip the parameters' gradients, and return their norm before clipping."""
    assert update.settings is not None
    return nn.utils.clip_grad_norm_(update.parameters, update.settings.grad_norm_clip, foreach=True)


@torch.no_grad()
def interpolate_module(target: nn.Module, source: nn.Module, rate: float) -> None:
    """See `Backend.update_target`."""
    target_parameters: list[Tensor] = list(target.parameters())
    if rate == 1:
        torch._foreach_copy_(target_parameters, list(source.parameters()))
    else:
        torch._foreach_lerp_(target_parameters, list(source.parameters()), rate)
    for target_buffer, source_buffer in zip(target.buffers(), source.buffers(), strict=True):
        target_buffer.copy_(source_buffer)
