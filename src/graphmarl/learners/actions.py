"""Functions of an agent's [step, agent, action] scores."""

import torch
from torch import Tensor

_MASKED_LOGIT = -1e30  # finite, so that 0 times a log-probability is 0


def gather_action_values(scores: Tensor, actions: Tensor) -> Tensor:
    """Return the [step, agent] scores of [step, agent] `actions`."""
    return scores.gather(2, actions[:, :, None]).squeeze(2)


def compute_log_probabilities(logits: Tensor, avail_actions: Tensor, epsilon: Tensor | None = None) -> Tensor:
    """Return the log of (1 - epsilon) softmax + epsilon uniform, both over the available actions."""
    # torch's softmax is several times faster over a leading axis than over a short last one.
    masked_logits = torch.where(avail_actions, logits, _MASKED_LOGIT)
    log_softmax = masked_logits.permute(2, 0, 1).log_softmax(dim=0).permute(1, 2, 0)
    if epsilon is None:
        return log_softmax
    log_uniform = (epsilon / avail_actions.sum(dim=2, keepdim=True)).log().clamp(min=_MASKED_LOGIT)
    log_policy_weight = (-epsilon).log1p().clamp(min=_MASKED_LOGIT)
    return torch.logaddexp(log_softmax + log_policy_weight, torch.where(avail_actions, log_uniform, _MASKED_LOGIT))


def compute_entropy(log_probabilities: Tensor) -> Tensor:
    """Return the [step, agent] entropies."""
    return -(log_probabilities.exp() * log_probabilities).sum(dim=2)


def sample_gumbel_noise(logits: Tensor) -> Tensor:
    """Return standard Gumbel noise in the shape of `logits`."""
    return -(-torch.rand_like(logits).clamp(min=1e-20).log()).log()
