"""QPLEX's mixer and loss."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.modules.mixers.base import MixerInputs
from graphmarl.registry import MIXERS
from tests.helpers import (
    INFO,
    assert_close,
    compute_gradients,
    linear,
    make_info_with_types,
    make_learner,
    random_episode,
    run_controller,
)


def compute_head_output(layers, first_layer, head):
    x = first_layer.chunk(layers.n_heads)[head]
    for table in layers.tables:
        x = x.relu() @ table[head, :-1] + table[head, -1]
    return x


def compute_joint_value(mixer, q_values, actions, state, available):
    """The paper's equations for one time step."""
    w_input, b_input, key_input, g_input, f_input = linear(mixer.state_encoder, state).split(mixer.splits)
    f_input = f_input + mixer.action_encoder(torch.eye(INFO.n_actions)[actions].flatten())
    w, b, total = mixer.hyper_w(w_input.relu()).abs(), mixer.hyper_b(b_input.relu()), 0
    for i, action in enumerate(actions):
        advantage = (w[i] * (q_values[i, action] - q_values[i, available[i]].max())).detach()
        weight = sum(
            compute_head_output(mixer.key, key_input, head)[0].abs()
            * compute_head_output(mixer.agent_gate, g_input, head)[i].sigmoid()
            * compute_head_output(mixer.action_gate, f_input, head)[i].sigmoid()
            for head in range(mixer.key.n_heads)
        )
        total = total + w[i] * q_values[i, action] + b[i] + (weight - 1) * advantage
    return total


@pytest.mark.parametrize("layer_count", [1, 3])
def test_the_loss_and_its_gradients_equal_a_loop_over_transitions(layer_count):
    learner, rng, errors = make_learner("qplex", adv_hypernet_layers=layer_count), np.random.default_rng(0), []
    online, target = learner.networks, learner.targets
    for parameter in target.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))  # so that the target's advantage term is not zero
    episodes = [random_episode(rng, 4), random_episode(rng, 3, terminated=False)]
    for episode in episodes:
        q, target_q = (run_controller(networks.controller, episode).scores for networks in (online, target))
        states, available = episode.state.to_dense(), torch.from_numpy(episode.avail_actions)
        for t, actions in enumerate(episode.actions.tolist()):
            greedy = q[t + 1].masked_fill(~available[t + 1], -torch.inf).argmax(dim=1).tolist()
            next_value = compute_joint_value(target.mixer, target_q[t + 1], greedy, states[t + 1], available[t + 1])
            is_terminal = episode.terminated and t == len(episode) - 1
            td_target = episode.reward[t, 0].item() + 0.99 * (not is_terminal) * next_value
            errors.append(compute_joint_value(online.mixer, q[t], actions, states[t], available[t]) - td_target)
    loss, parameters = torch.stack(errors).square().mean(), list(online.parameters())
    assert compute_gradients(learner, episodes)["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert_close([parameter.grad for parameter in parameters], list(torch.autograd.grad(loss, parameters)), 1e-4)


@given(seed=st.integers(0, 2**31), layer_count=st.integers(1, 3))
def test_the_greedy_joint_action_is_the_agents_greedy_actions(seed, layer_count):
    torch.manual_seed(seed)
    mixer = MIXERS["dmaq"](
        MIXERS["dmaq"].Settings(adv_hypernet_layers=layer_count), make_info_with_types(0, 0, 0)
    ).double()
    q_values, state = 3 * torch.randn(3, INFO.n_actions).double(), 3 * torch.randn(INFO.state_size).double()
    available = (torch.rand(3, INFO.n_actions) < 0.7).index_fill(1, torch.tensor(1), True)
    actions = torch.tensor(list(itertools.product(*(row.nonzero().flatten().tolist() for row in available))))
    states, all_q_values, avail_actions = (x.expand(len(actions), *x.shape) for x in (state, q_values, available))
    inputs = MixerInputs(q_values[range(3), actions], states, actions, all_q_values, avail_actions, actions >= 0)
    best_actions = actions[mixer.mix(inputs)[0].argmax()]
    assert best_actions.tolist() == q_values.masked_fill(~available, -torch.inf).argmax(dim=1).tolist()
