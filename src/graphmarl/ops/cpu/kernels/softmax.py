"""A softmax over a short vector, for use inside kernels."""

import math

import numpy as np

from graphmarl.jit import jit_inline


@jit_inline
def apply_softmax(logits: np.ndarray) -> None:
    """Replace `logits` by their softmax."""
    max_logit, denominator = np.float32(-np.inf), np.float32(0)
    for index in range(len(logits)):
        max_logit = max(max_logit, logits[index])
    for index in range(len(logits)):
        logits[index] = math.exp(logits[index] - max_logit)
        denominator += logits[index]
    for index in range(len(logits)):
        logits[index] /= denominator


@jit_inline
def backpropagate_softmax(weights: np.ndarray, gradient: np.ndarray) -> None:
    """Replace the `gradient` of the softmax's `weights` by that of its logits."""
    mean = np.float32(0)
    for index in range(len(weights)):
        mean += weights[index] * gradient[index]
    for index in range(len(weights)):
        gradient[index] = weights[index] * (gradient[index] - mean)
