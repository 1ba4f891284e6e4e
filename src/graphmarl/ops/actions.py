"""Selecting among the available actions."""

import torch
from torch import Tensor

from graphmarl.ops.dispatch import define_operation


@define_operation("cpu", "cuda")
def select_greedy_actions(scores: Tensor, avail_actions: Tensor) -> Tensor:
    """Return the [step, agent] available actions with the highest [step, agent, action] `scores`."""
    return torch.where(avail_actions, scores.detach(), -torch.inf).argmax(dim=2)
