import subprocess
import sys

import pytest
import torch

from graphmarl.optimizers.factory import OptimizerSettings, create_optimizer
from tests.helpers import CHECKOUT

DECAY = 0.5  # takes a square below the normal floats within the test


def make_optimizer(name, parameter, eps):
    return create_optimizer(OptimizerSettings(optimizer=name, lr=0.1, optim_alpha=DECAY, optim_eps=eps), [parameter])


def make_gradients():
    """Ordinary ones, tiny ones, ones that are always zero, and ones that fall to zero and return."""
    torch.manual_seed(0)
    steps = torch.randn(160, 4, 8) * torch.tensor([1, 1e-7, 0, 1])[:, None]
    steps[5:150, 3] = 0
    return steps.flatten(1)


@pytest.mark.parametrize("eps", [1e-5, 1e-8])
@pytest.mark.parametrize(
    ("optimizer_name", "oracle"),
    [
        ("rmsprop", lambda parameters, eps: torch.optim.RMSprop(parameters, 0.1, DECAY, eps)),
        ("adam", lambda parameters, eps: torch.optim.Adam(parameters, 0.1, (0.9, DECAY), eps)),
    ],
)
def test_clamping_the_second_moments_changes_no_step(optimizer_name, oracle, eps):
    actual, expected = torch.zeros(32, requires_grad=True), torch.zeros(32, requires_grad=True)
    optimizers = make_optimizer(optimizer_name, actual, eps), oracle([expected], eps)
    for gradient in make_gradients():
        actual.grad, expected.grad = gradient, gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    ("optimizer_name", "name"), [("rmsprop", "square_avg"), ("adam", "exp_avg_sq"), ("soap", "exp_avg_sq")]
)
def test_squares_stay_among_the_normal_floats(optimizer_name, name):
    parameter = torch.zeros(32, requires_grad=True)
    optimizer = make_optimizer(optimizer_name, parameter, 1e-8)
    for parameter.grad in make_gradients()[:150]:
        optimizer.step()
    assert optimizer.state[parameter][name].min() >= torch.finfo().smallest_normal


def test_no_optimizer_imports_torchs_compiler():
    program = """
import sys, torch
from graphmarl.optimizers.factory import *
for name in OptimizerName.__args__:
    weight = torch.ones(32, 32, requires_grad=True)
    weight.grad = torch.ones(32, 32)
    optimizer = create_optimizer(OptimizerSettings(optimizer=name), [weight], [weight])
    optimizer.step()
    load_optimizer_state(optimizer, optimizer.state_dict()["state"])
print("torch._dynamo" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=CHECKOUT / "src") == b"False\n"
