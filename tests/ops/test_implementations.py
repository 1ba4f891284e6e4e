"""Every implementation against its reference. Without a GPU, the Triton kernels run in Triton's interpreter."""

import pkgutil
from dataclasses import replace
from typing import NamedTuple

import pytest
import torch

from benchmarks.operation_inputs import CASES, Case, Sizes, build_packing, compute_relative_errors
from benchmarks.operations import use_matmul_precision
from graphmarl.ops.actions import select_greedy_actions
from graphmarl.ops.attention import record_attention
from graphmarl.ops.dispatch import force_implementation
from graphmarl.ops.linear import build_agent_inputs
from graphmarl.ops.recurrent import gru


class Implementation(NamedTuple):
    name: str
    device: torch.device
    precision: str = "ieee"

    def run(self, function, *args):
        with force_implementation(self.name), use_matmul_precision(self.precision):
            return function(*args)


HAS_GPU = torch.cuda.is_available()
NUMBA = Implementation("cpu", torch.device("cpu"))
TRITON_IEEE = Implementation("cuda", torch.device("cuda" if HAS_GPU else "cpu"))
TRITON = TRITON_IEEE._replace(precision="tf32") if HAS_GPU else TRITON_IEEE
IMPLEMENTATIONS = {"numba": NUMBA, "triton_ieee": TRITON_IEEE} | ({"triton_tf32": TRITON} if HAS_GPU else {})
IMPLEMENTED_CASES = {
    "cpu": [name for name in CASES if name != "discounted_sum"],
    "cuda": [name for name in CASES if name != "encoded_gru"],
}
for_each_implementation = pytest.mark.parametrize("implementation", IMPLEMENTATIONS.values(), ids=IMPLEMENTATIONS)
for_each_implemented_case = pytest.mark.parametrize(
    ("implementation", "name"),
    [
        pytest.param(implementation, name, id=f"{label}-{name}")
        for label, implementation in IMPLEMENTATIONS.items()
        for name in IMPLEMENTED_CASES[implementation.name]
    ],
)

SMALL = Sizes(lengths=(5, 3, 1), filler_steps=2)
SIZES = {
    "default": SMALL,
    # Longer than a tile of the scan, with two splits of each parameter gradient.
    "unaligned": Sizes(
        lengths=(34, 4), filler_steps=0, agent_count=7, obs_size=13, action_count=7, type_count=2, feature_count=20,
        width=40, head_count=3, head_width=5, mixing_width=12, relu=False,
    ),
    "wide": Sizes(
        lengths=(2,), filler_steps=1, agent_count=9, type_count=2, feature_count=128, width=128, head_count=2,
        head_width=64,
    ),
    "large_team": Sizes(
        lengths=(1, 1), obs_size=8, agent_count=35, type_count=2, feature_count=32, width=32, head_count=2
    ),
    "single_agent": Sizes(
        lengths=(1,), agent_count=1, type_count=1, feature_count=16, width=16, head_count=1, relu=False
    ),
}  # fmt: skip
ATTENTION_CASES = ["graph_attention", "dot_attention", "attention_update"]
# Relative errors of the output and of the gradients. In TF32, a few arguments of ReLU and abs change sign.
TOLERANCES = {"ieee": (1e-5, 2e-5), "tf32": (5e-3, 0.15)}


def compute_reference_results(name, sizes):
    with force_implementation("reference"):
        return Case(name, sizes, torch.device("cpu")).compute_results()


def assert_matches_reference(implementation, name, sizes):
    results = implementation.run(Case(name, sizes, implementation.device).compute_results)
    expected_results = compute_reference_results(name, sizes)
    assert [(result.shape, result.dtype) for result in results] == [
        (each.shape, each.dtype) for each in expected_results
    ]
    output_error, *gradient_errors = compute_relative_errors([result.cpu() for result in results], expected_results)
    output_tolerance, gradient_tolerance = TOLERANCES[implementation.precision]
    assert output_error < output_tolerance
    assert all(error < gradient_tolerance for error in gradient_errors), gradient_errors


def call_implementation(implementation, case):
    """Call the implementation directly, so that NotImplemented is returned rather than replaced by the reference."""
    module_name = case.operation.__module__.rpartition(".")[2]
    function = pkgutil.resolve_name(f"graphmarl.ops.{implementation.name}.{module_name}:{case.operation.__name__}")
    return implementation.run(function, *case.arguments)


@pytest.fixture(autouse=True)
def _fill_uninitialized_memory_with_nan(monkeypatch):
    """Make a kernel's failure to write an element visible."""
    new_empty, empty_like = torch.Tensor.new_empty, torch.empty_like

    def fill(tensor):
        return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *args, **kwargs: fill(new_empty(*args, **kwargs)))
    monkeypatch.setattr(torch, "empty_like", lambda *args, **kwargs: fill(empty_like(*args, **kwargs)))


@pytest.mark.parametrize("size_name", SIZES)
@for_each_implemented_case
def test_outputs_and_gradients_match_the_reference(implementation, name, size_name):
    if implementation.name == "cpu":  # The CPU back end adds no filler rows, so its GRU leaves them to the reference.
        assert_matches_reference(implementation, name, replace(SIZES[size_name], filler_steps=0))
    else:
        assert_matches_reference(implementation, name, SIZES[size_name])


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("name", IMPLEMENTED_CASES["cpu"])
def test_numba_matches_the_reference_over_many_chunks_of_rows(name, relu):
    assert_matches_reference(NUMBA, name, Sizes(lengths=tuple(range(45, 0, -2)), relu=relu))


@for_each_implemented_case
def test_the_default_networks_do_not_fall_back_to_the_reference(implementation, name):
    case = Case(name, replace(SMALL, lengths=(2, 1), filler_steps=0), implementation.device)
    with torch.no_grad():
        assert call_implementation(implementation, case) is not NotImplemented


@pytest.mark.parametrize("name", ["gru", "discounted_sum"])
@for_each_implementation
def test_filler_outputs_are_finite(implementation, name):
    case = Case(name, replace(SMALL, lengths=(2, 1), filler_steps=120), implementation.device)
    assert implementation.run(case.operation, *case.arguments).isfinite().all()


def test_the_gru_gives_filler_rows_and_empty_sequences_zero_gradients():
    case = Case("gru", SMALL, TRITON.device)
    out = TRITON.run(gru, *case.arguments)
    d_x, d_initial = TRITON.run(torch.autograd.grad, out.sum(), case.leaves[:2])
    assert d_x[: case.real_steps].all()
    assert not d_x[case.real_steps :].any()
    assert not d_initial[-1].any()


@for_each_implementation
def test_single_gru_steps_equal_a_whole_sequence(implementation):
    case = Case("gru", replace(SMALL, lengths=(3, 3), filler_steps=0), implementation.device)
    (x, _, state, weights), packing = case.arguments, build_packing((1, 1), 0, implementation.device)
    with torch.no_grad():
        for inputs, expected in zip(x.split(2), implementation.run(gru, *case.arguments).split(2), strict=True):
            state = implementation.run(gru, inputs, packing, state, weights)
            torch.testing.assert_close(state, expected)


@pytest.mark.parametrize("name", ATTENTION_CASES)
@for_each_implementation
def test_recorded_attention_comes_from_the_reference(implementation, name):
    case = Case(name, SMALL, implementation.device)
    with record_attention() as recorded:
        implementation.run(case.operation, *case.arguments)
    assert [weights.shape[:3] for weights in recorded] == [(11, 10, 10)]


@pytest.mark.parametrize("name", ["gru", "graph_attention", "type_convolution", "hypernetwork_mixing", "soft_gate"])
def test_sizes_beyond_the_triton_kernels_fall_back_to_the_reference(name):
    sizes = replace(SMALL, lengths=(2,), agent_count=65, feature_count=130, width=130)
    assert call_implementation(TRITON, Case(name, sizes, TRITON.device)) is NotImplemented


@pytest.mark.parametrize(("with_last_action", "with_id"), [(False, False), (False, True), (True, False)])
@for_each_implementation
def test_agent_inputs_omit_the_disabled_one_hots(implementation, with_last_action, with_id):
    arguments = *Case("build_agent_inputs", SMALL, implementation.device).arguments[:3], with_last_action, with_id
    with force_implementation("reference"):
        expected = build_agent_inputs(*arguments)
    assert torch.equal(implementation.run(build_agent_inputs, *arguments), expected)


@for_each_implementation
def test_greedy_actions_are_available_for_tied_and_nan_scores(implementation):
    scores = torch.tensor([[[5.0, 1.0, 1.0], [torch.nan] * 3, [0.0, -torch.inf, 2.0]]], device=implementation.device)
    avail_actions = torch.tensor([False, True, True], device=implementation.device).expand(1, 3, 3)
    assert implementation.run(select_greedy_actions, scores, avail_actions).tolist() == [[1, 1, 2]]


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize("name", ["gru", "linear", "graph_attention", "type_convolution", "hypernetwork_mixing"])
def test_triton_kernels_propagate_nan(name):
    case = Case(name, replace(SMALL, lengths=(1,), filler_steps=0), TRITON.device)
    case.arguments[0].detach().fill_(torch.nan)
    assert TRITON.run(case.operation, *case.arguments).isnan().all()


@pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA device")
@pytest.mark.parametrize("name", CASES)
def test_a_cuda_graph_repeats_the_eager_results_exactly(name):
    case, graph = Case(name, Sizes(filler_steps=32), TRITON.device), torch.cuda.CUDAGraph()
    expected_results = TRITON.run(case.compute_results)
    with torch.cuda.graph(graph):
        results = TRITON.run(case.compute_results)
    for _ in range(3):
        graph.replay()
        assert compute_relative_errors(results, expected_results) == [0] * len(results)
