"""Operations within `assume_constant_weights`, which is how agents act."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import Tensor, nn

from benchmarks.operation_inputs import CASES, Case, Sizes
from graphmarl.ops.dispatch import force_implementation
from graphmarl.ops.weight_cache import assume_constant_weights, cache_by_weights


@cache_by_weights
def double_weight(weight):
    return 2 * weight


def convert_to_parameters(argument):
    if isinstance(argument, list):
        return list(map(convert_to_parameters, argument))
    return nn.Parameter(argument) if isinstance(argument, Tensor) and argument.requires_grad else argument


@pytest.mark.parametrize("feature_count", [64, 48])
@pytest.mark.parametrize("name", CASES)
def test_each_rollout_uses_the_current_weights(name, feature_count):
    case = Case(name, Sizes(lengths=(1, 1, 1), feature_count=feature_count, width=feature_count), torch.device("cpu"))
    arguments = list(map(convert_to_parameters, case.arguments))
    for _ in range(2):
        with torch.no_grad(), force_implementation("reference"):
            for leaf in case.leaves:  # which share their memory with the parameters
                leaf.mul_(-0.9)
            expected = case.operation(*arguments)
        with torch.inference_mode(), assume_constant_weights():
            for _ in range(2):
                torch.testing.assert_close(case.operation(*arguments).clone(), expected)


def test_results_of_parameters_and_of_cached_results_are_reused():
    weight = nn.Parameter(torch.ones(2))
    with torch.inference_mode(), assume_constant_weights():
        assert double_weight(double_weight(weight)) is double_weight(double_weight(weight))


def test_weights_that_a_network_generates_are_not_cached():
    with torch.inference_mode(), assume_constant_weights():
        weight = torch.ones(2)
        assert double_weight(weight).tolist() == [2, 2]
        assert double_weight(weight.add_(1)).tolist() == [4, 4]


def test_the_cache_is_bypassed_with_gradients_and_in_other_threads():
    weight = nn.Parameter(torch.ones(2))
    with assume_constant_weights(), ThreadPoolExecutor(1) as executor:
        cached = torch.no_grad()(double_weight)(weight)
        assert double_weight(weight).grad_fn is not None
        assert executor.submit(torch.no_grad()(double_weight), weight).result() is not cached
