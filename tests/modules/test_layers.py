from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from graphmarl.data.graph import Graph
from graphmarl.data.packing import Packing
from graphmarl.modules.layers.gat import GraphAttention
from graphmarl.modules.layers.gru import PackedGRU
from graphmarl.modules.layers.rgcn import RelationalConv, TypeRelationalConv
from graphmarl.modules.layers.soft_gate import SoftGate
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.ops.attention import dot_attention
from graphmarl.ops.linear import linear
from tests import oracles
from tests.helpers import assert_close, pack, unpack
from tests.oracles import RGCNConv

seeds = st.integers(0, 2**31)
fractions = st.sampled_from([0, 0.3, 0.8, 1])


def assert_same_layer(layer, oracle, x, graph, device, get_arguments=lambda graph: (graph,)):
    oracles.copy_weights(oracle, layer.to(device))
    actual_x, expected_x = x.clone().to(device).requires_grad_(), x.clone().requires_grad_()
    actual, expected = layer(actual_x, *get_arguments(graph.to(device))), oracle(expected_x, graph)
    direction = torch.randn_like(expected) / 4
    actual.backward(direction.to(device))
    expected.backward(direction)
    assert_close(actual, expected)
    assert_close(actual_x.grad, expected_x.grad)
    oracles.assert_same_gradients(oracle, layer)


@given(seeds, st.integers(1, 19), st.sampled_from([(4, 16), (1, 32), (6, 16), (3, 5)]), fractions)
def test_attention_equals_gatconv(device, seed, n_agents, shape, density):
    torch.manual_seed(seed)
    adjacency = (torch.rand(3, n_agents, n_agents) < density) & ~torch.eye(n_agents, dtype=torch.bool)
    x = torch.randn(3, n_agents, 7)
    assert_same_layer(GraphAttention(7, *shape), oracles.Attention(7, *shape), x, adjacency, device)


@given(seeds, st.lists(st.integers(0, 3), min_size=2, max_size=9), st.sampled_from([(32, 16), (7, 5)]), fractions)
def test_relational_convolution_equals_rgcnconv(device, seed, types, widths, survival):
    torch.manual_seed(seed)
    x, alive = torch.randn(29, len(types), widths[0]), torch.rand(29, len(types)) < survival
    layers = TypeRelationalConv(*widths, max(types) + 1), oracles.Relational(*widths, types)
    assert_same_layer(*layers, x, alive, device, lambda alive: (Graph(None, alive), torch.tensor(types, device=device)))


@given(seeds, st.sampled_from([16, 80, 7]), st.integers(1, 150), st.booleans(), st.booleans(), st.integers(1, 150))
def test_the_linear_layer_equals_torchs(device, seed, n_in, n_out, has_bias, relu, n_rows):
    torch.manual_seed(seed)
    x, weight, bias = torch.randn(n_rows, 2, n_in)[:, 0], torch.randn(n_out, n_in) / 8, torch.randn(n_out)
    layer = [tensor.to(device).requires_grad_() for tensor in (x, weight, bias)[: 2 + has_bias]]
    oracle_inputs = [tensor.detach().cpu().double().requires_grad_() for tensor in layer]
    with patch.multiple("graphmarl.ops.cpu.linear", MIN_ROWS=10, MIN_ROWS_WITH_RELU=10):  # on any processor
        actual, expected = linear(*layer, relu=relu), nn.functional.linear(*oracle_inputs)
    direction = torch.randn(expected.shape) / 16 * (expected.abs() > 1e-4)  # away from the ReLU's kink
    expected = expected.relu() if relu else expected
    assert_close(actual, expected.float())
    gradients = torch.autograd.grad(expected, oracle_inputs, direction.double())
    assert_close(torch.autograd.grad(actual, layer, direction.to(device)), [tensor.float() for tensor in gradients])


def test_attention_survives_huge_scores(device):
    torch.manual_seed(0)
    x = (1e4 * torch.randn(2, 5, 7, device=device)).requires_grad_()
    out = GraphAttention(7, 4, 16).to(device)(x, torch.rand(2, 5, 5, device=device) < 0.5)
    out.sum().backward()
    assert out.isfinite().all()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("width", [10, 16, 32, 64, 80, 128])
@given(seeds, st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 4))
def test_packed_gru_equals_torch_gru(device, width, seed, lengths, n_agents):
    torch.manual_seed(seed)
    packing = Packing.from_lengths(sorted(lengths, reverse=True))
    layer, oracle = PackedGRU(80, width).to(device), nn.GRU(80, width)
    layer.load_state_dict({name.removesuffix("_l0"): value for name, value in oracle.state_dict().items()})
    inputs = (torch.randn(len(packing), n_agents, 80) * (torch.rand(len(packing), n_agents, 80) < 0.5)).requires_grad_()
    state = torch.randn(len(lengths), n_agents, width, requires_grad=True)
    sequences = unpack(packing, inputs)
    expected = pack([oracle(sequence, start[None])[0] for sequence, start in zip(sequences, state, strict=True)])
    tensors = {name: value.to(device) for name, value in vars(packing).items() if torch.is_tensor(value)}
    actual = layer(inputs.to(device), replace(packing, **tensors), state.to(device))
    direction = torch.randn_like(expected) / 4
    assert_close(actual, expected)
    assert_close(
        torch.autograd.grad(actual, [inputs, state, *layer.parameters()], direction.to(device)),
        torch.autograd.grad(expected, [inputs, state, *oracle.parameters()], direction),
    )


@pytest.mark.parametrize("scale", [1e-3, 1, 30, 1e6])
def test_gru_gates_are_accurate_from_tiny_inputs_to_saturation(scale):
    torch.manual_seed(0)
    layer, inputs, state = (
        PackedGRU(16, 64),
        scale * torch.randn(1, 500, 16) * (torch.arange(16) == 0),
        torch.rand(1, 500, 64),
    )
    with torch.no_grad():
        assert_close(
            layer(inputs, Packing.from_lengths([1]), state),
            torch.gru_cell(inputs[0], state[0], *layer.weights)[None],
            tolerance=1e-6,
        )


def test_gru_propagates_nan():
    inputs = torch.full((1, 1, 16), torch.nan)
    assert PackedGRU(16, 16)(inputs, Packing.from_lengths([1]), torch.zeros(1, 1, 16)).isnan().all()


@given(seeds, st.sampled_from([1, 40, 64, 192]), fractions, st.booleans(), st.integers(1, 150))
def test_sparse_linear_equals_a_dense_layer(device, seed, width, density, relu, n_rows):
    torch.manual_seed(seed)
    x, layer = torch.randn(11, 23) * (torch.rand(11, 23) < density), SparseLinear(23, width, relu).to(device)
    rows = np.random.default_rng(seed).integers(0, 11, n_rows)
    actual = layer(x[rows].to(device))
    expected = x[rows].to(device) @ layer.table[:-1] + layer.table[-1]
    direction = torch.randn_like(expected) / 4 * (expected.abs() > 1e-4)  # away from the ReLU's kink
    expected = expected.relu() if relu else expected
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out, layer.table, direction) for out in (actual, expected)))


def test_kernels_are_never_given_shapes_that_do_not_fit():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        SparseLinear(3, 64)(torch.ones(2, 4))
    with pytest.raises(RuntimeError, match="split"):
        PackedGRU(16, 16)(torch.zeros(4, 2, 16), Packing.from_lengths([3, 2]), torch.zeros(2, 2, 16))
    with pytest.raises(ValueError, match="does not match"):
        GraphAttention(3, 1, 16)(torch.zeros(4, 2, 3), torch.ones(4, 3, 3, dtype=torch.bool))


@given(seeds, st.integers(1, 9), st.sampled_from([32, 5]), fractions)
def test_dot_attention_equals_torchs(device, seed, n_agents, width, density):
    torch.manual_seed(seed)
    inputs = [torch.randn(3, n_agents, width, device=device, requires_grad=True) for _ in range(3)]
    loops = torch.eye(n_agents, dtype=torch.bool, device=device)
    adjacency = (torch.rand(3, n_agents, n_agents, device=device) < density) & ~loops
    actual = dot_attention(*inputs, adjacency)
    expected = nn.functional.scaled_dot_product_attention(*inputs, attn_mask=adjacency | loops)
    direction = torch.randn_like(expected)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out, inputs, direction) for out in (actual, expected)))


@given(seeds, st.integers(1, 4), st.sampled_from([32, 5]))
def test_the_soft_gate_is_attention_of_a_virtual_head_over_the_real_ones(device, seed, n_heads, width):
    torch.manual_seed(seed)
    gate = SoftGate(width).to(device)
    x, heads = (torch.randn(2, 7, *shape, device=device, requires_grad=True) for shape in ([width], [n_heads, width]))
    projected = gate.query(x)[:, :, None], gate.key(heads.relu()), gate.value(heads.relu())
    actual, expected = gate(x, heads), nn.functional.scaled_dot_product_attention(*projected)[:, :, 0].relu()
    direction = torch.randn_like(expected)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out, [x, heads, *gate.parameters()], direction) for out in (actual, expected)))


@given(seeds, fractions)
def test_a_table_of_relations_with_dropped_messages_equals_rgcnconv(seed, arrival):
    torch.manual_seed(seed)
    table, x, alive = torch.randint(-1, 3, (5, 5)), torch.randn(1, 5, 7), torch.rand(1, 5) < 0.8
    table[0, 1], delivery_mask = 2, torch.rand(1, 5, 5) < arrival
    layer, oracle = RelationalConv(7, 4, table.tolist()), RGCNConv(7, 4, num_relations=3)
    layer.load_state_dict(oracle.state_dict())
    receiver, sender = ((table >= 0) & alive & delivery_mask[0]).fill_diagonal_(False).nonzero(as_tuple=True)
    assert_close(
        layer(x, Graph(None, alive, delivery_mask))[0],
        oracle(x[0], torch.stack([sender, receiver]), table[receiver, sender]),
    )
