"""Linear layers, and the input that an agent's first one reads."""

import torch
from torch import Tensor, nn

from graphmarl.ops.dispatch import define_operation


@define_operation("cpu", "cuda")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """`nn.functional.linear`, followed by a ReLU if `relu`."""
    out = nn.functional.linear(x, weight, bias)
    return out.relu() if relu else out


@define_operation("cpu", "cuda")
def sparse_input_linear(x: Tensor, table: Tensor, relu: bool = False) -> Tensor:
    """A linear layer over [..., feature] inputs that are mostly zeros, followed by a ReLU if `relu`.

    `table` is [feature + 1, out]: a row for each feature, then the bias.
    """
    return linear(x, table[:-1].T, table[-1], relu)


@define_operation("cpu", "cuda")
def build_agent_inputs(
    obs: Tensor, last_actions: Tensor, n_actions: int, with_last_action: bool, with_id: bool
) -> Tensor:
    """Concatenate [step, agent, feature] `obs` with the optional one-hots of the last action and the agent's index.

    `last_actions` is [step, agent] int64. A negative one gives zeros.
    """
    n_steps, n_agents, _ = obs.shape
    features = [obs]
    if with_last_action:
        features.append((last_actions[..., None] == torch.arange(n_actions, device=obs.device)).to(obs.dtype))
    if with_id:
        features.append(torch.eye(n_agents, dtype=obs.dtype, device=obs.device).expand(n_steps, -1, -1))
    return torch.cat(features, dim=2)
