import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.data.sparse import SparseRows
from graphmarl.registry import MIXERS
from tests.helpers import (
    INFO,
    assert_close,
    linear,
    make_batch,
    make_info_with_types,
    make_learner,
    random_episode,
    run_controller,
)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("vdn", {}),
        ("qmix", {}),
        ("qmix", {"hypernet_layers": 1}),
        ("qatten", {}),
        ("qatten", {"weighted_heads": False}),
    ],
)
@given(seed=st.integers(0, 2**31))
def test_mixers_are_monotonic(name, settings, seed):
    torch.manual_seed(seed)
    mixer = MIXERS[name](MIXERS[name].Settings(**settings), INFO)
    values = (3 * torch.randn(7, INFO.n_agents)).requires_grad_()
    total = mixer(values, 3 * torch.randn(7, INFO.state_size))
    assert total.shape == (7, 1)
    assert (torch.autograd.grad(total.sum(), values)[0] >= 0).all()


@given(st.integers(0, 2**31), st.integers(1, 150), st.integers(1, 5), st.sampled_from([(32, 64), (16, 80), (48, 16)]))
def test_qmixs_kernel_equals_torchs_operations_in_double_precision(seed, n_steps, n_agents, widths):
    torch.manual_seed(seed)
    settings = MIXERS["qmix"].Settings(mixing_embed_dim=widths[0], hypernet_embed=widths[1])
    fast_mixer = MIXERS["qmix"](settings, make_info_with_types(*[0] * n_agents))
    values, state = torch.randn(n_steps, n_agents), torch.randn(n_steps, INFO.state_size)
    direction, results = torch.randn(n_steps, 1) / 64, []
    for mixer, inputs in ((fast_mixer, values.clone()), (copy.deepcopy(fast_mixer).double(), values.double())):
        total = mixer(inputs.requires_grad_(), state.to(inputs.dtype))
        gradients = torch.autograd.grad((total * direction).sum(), [inputs, *mixer.parameters()])
        results.append([item.float() for item in (total, *gradients)])
    assert_close(*results)


@pytest.mark.parametrize(
    ("algorithm", "sender_alive", "is_received"),
    [("graphcomm", True, True), ("graphcomm", False, False), ("qmix", True, False)],
)
def test_only_living_graphcomm_agents_send_messages(algorithm, sender_alive, is_received):
    episode = random_episode(np.random.default_rng(0), 3)
    episode.adjacency[:], episode.alive[:] = False, [sender_alive, True, True, True]
    changed = episode.obs.to_dense().numpy()
    changed[:: INFO.n_agents] += 1
    controller = make_learner(algorithm).networks.controller
    before, after = (
        run_controller(controller, item).scores
        for item in (episode, replace(episode, obs=SparseRows.from_dense(changed)))
    )
    assert torch.allclose(before[:, 1:], after[:, 1:], atol=1e-6) != is_received


@pytest.mark.parametrize("weighted", [True, False])
def test_qatten_follows_its_equation(weighted):
    torch.manual_seed(0)
    mixer = MIXERS["qatten"](MIXERS["qatten"].Settings(weighted_heads=weighted, mixing_heads=2), INFO)
    values, states = torch.randn(5, INFO.n_agents), torch.randn(5, INFO.state_size)
    for q, state, actual in zip(values, states, mixer(values, states), strict=True):
        baseline, weight_input, *query_inputs = (
            linear(mixer.state_encoder, state).relu().split([32, 64 * weighted, 64, 64])
        )
        expected = mixer.state_value(baseline)
        for head in range(2):
            keys = torch.stack([mixer.keys[head](state[3 * agent : 3 * agent + 3]) for agent in range(4)])
            attention_weights = (keys @ mixer.queries[head](query_inputs[head]) / 32**0.5).softmax(0)
            expected = expected + (mixer.head_weights(weight_input)[head].abs() if weighted else 1) * (
                attention_weights @ q
            )
        assert_close(actual, expected)


def test_transfer_follows_its_equations():
    episode, controller = random_episode(np.random.default_rng(0), 3), make_learner("transfer").networks.controller
    agent, observations = controller.agent, make_batch([episode]).observations
    hidden = linear(agent.encoder, observations.obs).relu()
    for _ in range(3):
        projected = agent.query(hidden), agent.key(hidden), agent.value(hidden)
        attended = torch.nn.functional.scaled_dot_product_attention(
            *projected, observations.adjacency | torch.eye(4, dtype=bool)
        )
        hidden = agent.update(torch.cat([hidden, agent.output(attended)], dim=2)).relu()
    assert_close(controller(observations).features, hidden)
