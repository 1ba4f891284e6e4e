"""Target networks and temporal-difference targets."""

import copy

import torch
from torch import Tensor, nn

from graphmarl.data.batch import Batch
from graphmarl.learners.loss import LossTerms
from graphmarl.ops.returns import compute_lambda_returns


def create_target_network[Network: nn.Module](network: Network) -> Network:
    """Return a frozen copy of `network` in `eval()` mode."""
    return copy.deepcopy(network).requires_grad_(False).eval()


def compute_td_target(batch: Batch, values: Tensor, gamma: float, td_lambda: float = 0.0) -> Tensor:
    """Return each row's lambda-return, bootstrapping from the [step, 1] or [step, agent] `values` of later rows.

    A value of the whole team learns from the agents' mean reward.
    """
    reward = batch.reward.mean(dim=1, keepdim=True) if batch.reward.shape[1] > values.shape[1] else batch.reward
    return compute_lambda_returns(reward, gamma * ~batch.terminated, values, batch.packing, td_lambda)


def compute_nstep_target(batch: Batch, values: Tensor, gamma: float, n_steps: int) -> Tensor:
    """Return each row's `n_steps`-step return, bootstrapping from [step, agent] `values`, or at the episode's end."""
    returns, discount = values, gamma * ~batch.terminated
    for _ in range(n_steps):
        one_step_longer = batch.reward + discount * batch.packing.select_next(returns)
        returns = torch.where(batch.is_transition[:, None], one_step_longer, values)
    return returns


def compute_td_terms(value: Tensor, target: Tensor, weight: float = 1.0) -> LossTerms:
    """Return `weight` times the squared TD error as the loss, and PyMARL's metrics about it."""
    td_error = value - target
    return {
        "loss": td_error.square() if weight == 1 else weight * td_error.square(),
        "td_error_abs": td_error.detach().abs(),
        "q_taken_mean": value.detach(),
        "target_mean": target,
    }
