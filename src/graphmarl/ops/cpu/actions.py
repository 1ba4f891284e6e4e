"""The masked argmax on the CPU."""

import numpy as np
import torch
from torch import Tensor

from graphmarl.errors import GraphMarlError
from graphmarl.jit import kernel


def select_greedy_actions(scores: Tensor, avail_actions: Tensor) -> Tensor:
    return torch.from_numpy(compute_masked_argmax(scores.numpy(force=True), avail_actions.numpy()))


def compute_masked_argmax(scores: np.ndarray, avail_actions: np.ndarray) -> np.ndarray:
    """Return the [step, agent] available actions with the highest [step, agent, action] `scores`."""
    if scores.shape != avail_actions.shape:
        raise GraphMarlError(f"The agent's outputs have the shape {scores.shape}, not {avail_actions.shape}.")
    actions = np.empty(scores.shape[:2], np.int64)
    if (agent := _fill_argmax(scores, avail_actions, actions)) >= 0:
        raise GraphMarlError(f"Agent {agent} has no available action. An environment must offer at least a no-op.")
    return actions


@kernel
def _fill_argmax(scores: np.ndarray, avail_actions: np.ndarray, actions: np.ndarray) -> int:
    """Fill `actions`. Return the index of an agent that has no available action, or -1."""
    for step, agent in np.ndindex(actions.shape):
        best_action, max_score = -1, scores[step, agent, 0]
        for action in range(scores.shape[2]):
            score = scores[step, agent, action]
            is_better = avail_actions[step, agent, action] & ((best_action < 0) | (score > max_score))
            best_action = action if is_better else best_action
            max_score = score if is_better else max_score
        if best_action < 0:
            return agent
        actions[step, agent] = best_action
    return -1
