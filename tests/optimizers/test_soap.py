from unittest.mock import patch

import numpy as np
import pytest
import torch

from graphmarl.optimizers.soap import Soap
from tests.helpers import assert_close

SETTINGS = {"lr": 0.1, "betas": (0.9, 0.99), "eps": 1e-8}


def run_optimizer(optimizer_class, gradients):
    parameter = torch.zeros_like(gradients[0], requires_grad=True)
    optimizer = optimizer_class([parameter], **SETTINGS)
    for gradient in gradients:
        parameter.grad = gradient.clone()
        optimizer.step()
    return parameter.detach()


def run_reference_soap(gradients, rotates_rows):
    """Algorithm 3, which keeps the mean in the weights' own axes."""
    weights, mean, square = np.zeros((3, *gradients[0].shape))
    left, right = (np.eye(side) for side in weights.shape)
    rows, columns = gradients[0] @ gradients[0].T, gradients[0].T @ gradients[0]
    for step, gradient in enumerate(gradients, 1):
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.99 * square + 0.01 * (left.T @ gradient @ right) ** 2
        adam = (left.T @ mean @ right) / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        weights = weights - 0.1 * left @ adam @ right.T
        rows, columns = 0.99 * rows + 0.01 * gradient @ gradient.T, 0.99 * columns + 0.01 * gradient.T @ gradient
        if step in (1, 21, 41):
            left, right = np.linalg.eigh(rows)[1] if rotates_rows else left, np.linalg.eigh(columns)[1]
        if step == 1:
            square = 0.01 * (left.T @ gradient @ right) ** 2
    return weights


@pytest.mark.parametrize("n_rows", [5, 9])
def test_each_matrix_of_a_parameter_follows_the_papers_algorithm(n_rows):
    gradients = np.random.default_rng(0).normal(size=(45, 2, n_rows, 5))
    with patch("graphmarl.optimizers.soap.MAX_PRECONDITIONER_DIM", 8):
        actual = run_optimizer(Soap, torch.from_numpy(gradients))
    expected = [run_reference_soap(gradients[:, matrix], rotates_rows=n_rows <= 8) for matrix in range(2)]
    assert_close(actual, torch.from_numpy(np.array(expected)))


def test_vectors_follow_adam():
    gradients = torch.randn(25, 7, generator=torch.Generator().manual_seed(0))
    expected = run_optimizer(torch.optim.Adam, gradients)
    assert_close(run_optimizer(Soap, gradients), expected)


def test_a_matrix_without_gradient_stays_as_it_is():
    assert not run_optimizer(Soap, torch.zeros(25, 4, 3)).any()
