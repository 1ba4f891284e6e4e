from dataclasses import replace

import pytest
import torch

from graphmarl.optimizers.muon import Muon, orthogonalize
from tests.helpers import INFO, assert_close, make_learner


@pytest.mark.parametrize("shape", [(40, 96), (96, 40)])
def test_orthogonalizing_keeps_the_singular_vectors_and_levels_the_values(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * torch.tensor([1e-4, 1, 1e4])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalize(matrices) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert_close(core, values.diag_embed(), tolerance=1e-3)
    assert 0.65 < values.min() < values.max() < 1.25


def test_steps_follow_torchs_muon_for_hidden_matrices_and_adam_for_the_rest():
    torch.manual_seed(0)
    actual, expected = (
        [torch.zeros(shape, requires_grad=True) for shape in ((64, 32), (64, 32), (5, 64))] for _ in range(2)
    )
    optimizers = [
        Muon(actual, actual, lr=0.1),
        torch.optim.Muon(expected[:2], lr=0.1, momentum=0.9, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(expected[2:], lr=0.1),
    ]
    for _ in range(4):
        for parameter, other in zip(actual, expected, strict=True):
            parameter.grad = torch.randn_like(parameter)
            other.grad = parameter.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_close(actual[2], expected[2])
    assert all(
        (parameter - other).norm() < 0.03 * other.norm() for parameter, other in zip(actual, expected, strict=True)
    )  # bfloat16


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        ("iql", {"rnn.weight_ih", "rnn.weight_hh"}),
        ("maddpg", {"encoder.2.weight", "critic.head.1.weight"}),
    ],
)
def test_input_and_output_layers_follow_adam_however_wide_they_are(algorithm, expected):
    info = replace(INFO, obs_size=64, state_size=70, n_actions=64)
    learner = make_learner(algorithm, info, optimizer="muon")
    matrices = {matrix for group in learner.backend.optimizers[learner.update].matrix_groups for matrix in group}
    names = {name for name, parameter in learner.networks.named_parameters() if parameter in matrices}
    assert {name.removeprefix("controller.agent.") for name in names} == expected
