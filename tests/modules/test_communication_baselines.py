"""CommNet and TarMAC against loops over time and agents."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from graphmarl.ops.cell import gru_cell
from tests.helpers import INFO, assert_close, linear, make_batch, make_learner, random_episode, unpack

AGENTS = range(INFO.n_agents)


def make_episodes():
    rng = np.random.default_rng(1)
    episodes = [random_episode(rng, length) for length in (6, 4, 1)]
    assert not episodes[0].alive.all()
    return [replace(episode, delivery_mask=rng.random(episode.adjacency.shape) < 0.8) for episode in episodes]


def encode_step(agent, episode, time):
    """Return the encoder's [agent, width] output, before its activation."""
    last_actions = torch.eye(INFO.n_actions)[episode.actions[time - 1].tolist()] * (time > 0)
    obs = episode.obs.to_dense().view(-1, INFO.n_agents, INFO.obs_size)[time]
    return linear(agent.encoder, torch.cat([obs, last_actions, torch.eye(INFO.n_agents)], dim=1))


def list_senders(episode, time, receiver):
    if time < 0:
        return []
    return [j for j in AGENTS if j != receiver and episode.alive[time, j] and episode.delivery_mask[time, receiver, j]]


def test_commnet_follows_its_equations():
    controller, episodes = make_learner("commnet").networks.controller, make_episodes()
    agent, batch = controller.agent, make_batch(episodes)
    for episode, scores in zip(episodes, unpack(batch.packing, controller(batch.observations).scores), strict=True):
        state = torch.zeros(INFO.n_agents, 64)
        for time, actual in enumerate(scores):
            hidden = state = torch.gru_cell(encode_step(agent, episode, time).sigmoid(), state, *agent.rnn.weights)
            for round_index in range(3):
                messages = torch.zeros_like(hidden)
                for i in AGENTS:
                    if round_index and (senders := list_senders(episode, time, i)):
                        messages[i] = hidden[senders].mean(dim=0)
                hidden = torch.nn.GRUCell.forward(agent.cell, messages, hidden)
            assert_close(actual, agent.head(hidden))


@pytest.mark.parametrize("delay", [0, 2])
def test_tarmac_follows_its_equations(delay):
    controller, episodes = (
        make_learner("tarmac", message_delay=delay, message_drop=0.2).networks.controller,
        make_episodes(),
    )
    agent, batch = controller.agent, make_batch(episodes)
    outputs = controller(batch.observations)
    columns = (unpack(batch.packing, rows) for rows in (outputs.scores, outputs.attention))
    for episode, scores, attention in zip(episodes, *columns, strict=True):
        state, projections = torch.zeros(INFO.n_agents, 64), []
        for time in range(len(scores)):
            projections.append(agent.projection(state))
            messages = []
            for i in AGENTS:
                senders = list_senders(episode, time - delay, i)
                received = torch.stack([projections[time][i], *(projections[time - delay][j] for j in senders)])
                weights = (received[:, 16:32] @ projections[time][i, :16] / 4).softmax(dim=0)
                assert_close(attention[time, i, [i, *senders]], weights)
                messages.append(weights @ received[:, 32:])
            inputs = torch.cat([encode_step(agent, episode, time).relu(), torch.stack(messages)], dim=1)
            state = torch.nn.GRUCell.forward(agent.rnn, inputs, state)
            assert_close(scores[time], agent.head(state))


@pytest.mark.parametrize(("step_count", "feature_count"), [(1, 96), (400, 64), (5, 7)])
def test_the_gru_cell_equals_torchs_in_values_and_gradients(step_count, feature_count):
    torch.manual_seed(0)
    cell = torch.nn.GRUCell(feature_count, 64)
    x, state = (torch.randn(step_count, 4, width, requires_grad=True) for width in (feature_count, 64))
    direction, leaves = torch.randn(state.shape) / 32, [x, state, *cell.parameters()]
    outputs = gru_cell(x, state, leaves[2:]), cell(x.flatten(0, 1), state.flatten(0, 1)).view_as(state)
    assert_close(*([out, *torch.autograd.grad((out * direction).sum(), leaves)] for out in outputs))
