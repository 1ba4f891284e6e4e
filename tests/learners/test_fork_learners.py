"""The learners in learners/forks/. Each oracle trains a second learner's networks with loops and torch's Adam."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import graphmarl
from graphmarl.learners.base import Schedule
from graphmarl.learners.forks import epymarl_maddpg
from tests.backends import test_cuda_backend as cuda_tests
from tests.backends.test_cuda_backend import make_backend  # noqa: F401 - a fixture
from tests.config import helpers as fork_files
from tests.config.helpers import write_values
from tests.helpers import INFO, add_agent_outputs, assert_close, make_batch, make_learner, run_controller
from tests.learners.fork_oracles import compute_nstep_returns, compute_running_moments, pad_rows
from tests.learners.test_losses import (
    AGENTS,
    ONE_HOT,
    OWN_REWARDS,
    get_greedy_actions,
    get_policy,
    is_bootstrapped,
    make_episodes,
    perturb,
)

# A large eps makes Adam's step depend on the gradient's magnitude, and damps rounding.
ADAM = {"lr": 0.05, "optim_eps": 0.1}
AGENT_IDS = torch.eye(INFO.n_agents)


@pytest.fixture
def make_learner_pair(tmp_path):
    def make(values, info=INFO, **overrides):
        path = write_values(tmp_path, values)
        return [make_learner(path, info, threads=2, **ADAM, **overrides) for _ in range(2)]

    return make


def create_adam_step(network):
    optimizer = torch.optim.Adam(network.parameters(), lr=ADAM["lr"], eps=ADAM["optim_eps"])

    def step(losses):
        optimizer.zero_grad()
        torch.cat([loss.flatten() for loss in losses]).mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimizer.step()

    return step


def compute_policy(controller, episode):
    """The [transition, agent] probabilities of the actions taken, and the entropies."""
    logits = run_controller(controller, episode).scores[:-1]
    policy = torch.distributions.Categorical(logits=logits.masked_fill(~torch.tensor(episode.avail_actions[:-1]), -1e9))
    return policy.log_prob(torch.tensor(episode.actions)).exp(), policy.entropy()


def compute_surrogate(ratio, advantage):
    return torch.where(advantage > 0, ratio.clamp(max=1.2), ratio.clamp(min=0.8)) * advantage


def get_obs_and_last_actions(episode):
    last_actions = torch.cat([torch.zeros(1, INFO.n_agents, INFO.n_actions), ONE_HOT[episode.actions.astype(int)]])
    return episode.obs.to_dense().view(-1, INFO.n_agents, INFO.obs_size), last_actions


@pytest.mark.parametrize(("critic_type", "info"), [("cv_critic", INFO), ("ac_critic", OWN_REWARDS)])
def test_epymarl_ppo(make_learner_pair, critic_type, info):
    inputs = {"obs_individual_obs": True, "obs_last_action": True, "standardise_returns": True}
    learner, reference = make_learner_pair(fork_files.EPYMARL_PPO | inputs, info, critic_type=critic_type, epochs=3)
    perturb(learner.target_critic)
    actor, critic, target = reference.networks.controller, reference.critic, copy.deepcopy(learner.target_critic)

    def compute_values(network, episode):
        rows = []
        for state, obs, last_actions in zip(episode.state.to_dense(), *get_obs_and_last_actions(episode), strict=True):
            shared = torch.cat([state, obs.flatten(), last_actions.flatten()]).expand(INFO.n_agents, -1)
            rows.append(
                network.networks[0](torch.cat([shared if critic_type == "cv_critic" else obs, AGENT_IDS], 1))[:, 0]
            )
        return torch.stack(rows)

    episodes = make_episodes(info)
    mean, std = compute_running_moments([pad_rows([episode.reward for episode in episodes], 0)])
    standardized = [replace(episode, reward=np.float32((episode.reward - mean) / std)) for episode in episodes]
    old_policies = [compute_policy(actor, episode)[0].detach() for episode in episodes]
    step_actor, step_critic, return_batches = create_adam_step(actor), create_adam_step(critic), []
    for _ in range(3):
        mean, std = map(torch.tensor, compute_running_moments(return_batches))
        returns = [
            compute_nstep_returns(each, compute_values(target, each) * std + mean, 0.99, 3) for each in standardized
        ]
        return_batches.append(pad_rows([rows.numpy() for rows in returns], 0))
        mean, std = map(torch.tensor, compute_running_moments(return_batches))
        errors = [
            (rows - mean) / std - compute_values(critic, episode)[:-1]
            for rows, episode in zip(returns, episodes, strict=True)
        ]
        step_critic([error**2 for error in errors])
        losses = []
        for episode, old_policy, error in zip(episodes, old_policies, errors, strict=True):
            policy, entropy = compute_policy(actor, episode)
            losses.append(-compute_surrogate(policy / old_policy, error.detach()) - 0.02 * entropy)
        step_actor(losses)
    learner.learn(episodes, Schedule())
    assert_close(learner.networks.state_dict(), reference.networks.state_dict())
    assert_close(
        learner.target_critic.networks[0][0].bias, 0.95 * target.networks[0][0].bias + 0.05 * critic.networks[0][0].bias
    )


def test_epymarl_maddpg(make_learner_pair, monkeypatch):
    noise = torch.randn(INFO.n_agents, INFO.n_actions, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(epymarl_maddpg, "sample_gumbel_noise", lambda logits: noise)
    inputs = {"obs_individual_obs": True, "obs_last_action": True, "standardise_rewards": False}
    learner, reference = make_learner_pair(fork_files.EPYMARL_MADDPG | inputs, OWN_REWARDS)
    perturb(learner.targets)
    actor, critic, episodes = reference.networks.controller, reference.networks.critic, make_episodes(OWN_REWARDS)

    def compute_q(network, episode, time, agent, joint_action):
        obs, last_actions = (rows[time, agent] for rows in get_obs_and_last_actions(episode))
        state = episode.state.to_dense()[time]
        return network.networks[0](torch.cat([state, obs, last_actions, joint_action.flatten(), AGENT_IDS[agent]]))

    losses = []
    for episode in episodes:
        target_logits = run_controller(learner.targets.controller, episode).scores
        for time, agent in np.ndindex(episode.actions.shape):
            next_actions = ONE_HOT[get_greedy_actions(target_logits[time + 1], episode.avail_actions[time + 1])]
            next_q = compute_q(learner.targets.critic, episode, time + 1, agent, next_actions)
            target = episode.reward[time, agent] + 0.99 * is_bootstrapped(episode, time) * next_q
            losses.append(
                (compute_q(critic, episode, time, agent, ONE_HOT[episode.actions[time].tolist()]) - target) ** 2
            )
    create_adam_step(critic)(losses)
    losses = []
    for episode in episodes:
        logits = run_controller(actor, episode).scores
        for time, agent in itertools.product(range(len(episode)), AGENTS):
            available = episode.avail_actions[time]
            joint_action = ONE_HOT[get_greedy_actions(logits[time] + noise, available)]
            softmax = get_policy(logits[time, agent] + noise[agent], available[agent])
            joint_action[agent] += softmax - softmax.detach()
            penalty = logits[time, agent][available[agent]].square().sum() / INFO.n_actions
            losses.append(0.01 * penalty - compute_q(critic, episode, time, agent, joint_action))
    create_adam_step(actor)(losses)
    assert learner.learn(episodes, Schedule()).keys() >= {"critic_loss", "pg_loss", "agent_grad_norm"}
    assert_close(learner.networks.state_dict(), reference.networks.state_dict())


def test_pymarl2_ppo(make_learner_pair):
    learner, reference = make_learner_pair(fork_files.PYMARL2_PPO, batch_size=3, buffer_size=4, mini_epochs=3)
    actor, critic = reference.networks.controller, reference.networks.critic
    collector = make_learner_pair(fork_files.PYMARL2_PPO)[0]
    perturb(collector.networks)  # older weights collected the episodes
    episodes = add_agent_outputs(collector, make_episodes())
    old_policies = torch.cat([compute_policy(collector.networks.controller, each)[0] for each in episodes]).detach()
    old_values, advantages = [], []
    for episode in episodes:
        old_values.append(critic(make_batch([episode])).detach())
        values, advantage, rows = 0.1 * old_values[-1], 0, []  # the initial standard deviation is its lower bound
        for time in reversed(range(len(episode))):
            discount = 0.99 * is_bootstrapped(episode, time)
            td_error = float(episode.reward[time, 0]) + discount * values[time + 1] - values[time]
            rows.insert(0, advantage := td_error + 0.95 * discount * advantage)
        advantages.append(torch.stack(rows))
    old_values, advantages = torch.cat([rows[:-1] for rows in old_values]), torch.cat(advantages)
    returns, advantages = ((x - x.mean()) / x.std(correction=0) for x in (0.1 * old_values + advantages, advantages))
    step = create_adam_step(reference.networks)
    for _ in range(3):
        policy, entropy = map(torch.cat, zip(*(compute_policy(actor, episode) for episode in episodes), strict=True))
        values = torch.cat([critic(make_batch([episode]))[:-1] for episode in episodes])
        clipped = values.clamp(old_values - 0.2, old_values + 0.2)
        critic_loss = torch.maximum((values - returns) ** 2, (clipped - returns) ** 2) / 2
        bonus = 0.02 * entropy / entropy.mean().item()
        step([-compute_surrogate(policy / old_policies, advantages) + 0.3 * critic_loss - bonus])
    learner.learn(episodes, Schedule())
    assert_close(list(learner.networks.parameters()), list(reference.networks.parameters()), 1e-4)


def test_pymarl2s_agent_starts_orthogonal_and_normalizes_its_features(make_learner_pair):
    controller = make_learner_pair(fork_files.PYMARL2_PPO, gain=0.5)[0].networks.controller
    encoder, head = controller.agent.encoder.table[:-1], controller.agent.head.weight
    assert_close([encoder @ encoder.T, head @ head.T], [torch.eye(len(encoder)), 0.25 * ONE_HOT])
    features = run_controller(controller, make_episodes()[0]).features
    assert_close(features.std(dim=2, correction=0), torch.ones(features.shape[:2]), 0.01)


@pytest.mark.parametrize("agent", ["rnn", "mlp"])
def test_each_non_shared_agent_equals_a_shared_network_with_its_weights(agent):
    team, single = (make_learner("iql", agent=name).networks.controller for name in (f"{agent}_ns", agent))
    observations = make_batch(make_episodes()).observations
    outputs = team(observations)
    for index, network in enumerate(team.agent.networks):
        single.agent.load_state_dict(network.state_dict())
        assert_close([x[:, index] for x in outputs[:3]], [x[:, index] for x in single(observations)[:3]])
    assert len(list(team.parameters())) == INFO.n_agents * len(list(single.parameters()))


FORK_FILES = {
    "EPyMARL without sharing": fork_files.EPYMARL_PPO_NS | {"use_rnn": True},
    "PyMARL COMA": fork_files.PYMARL_COMA,
    "PyMARL2 COMA": fork_files.PYMARL_COMA | {"entropy": 0.03, "buffer_size": 20},
    "PyMARL2 PPO": fork_files.PYMARL2_PPO,
    "QTRAN": fork_files.PYMARL_QMIX
    | {"learner": "qtran_learner", "mixer": "qtran_base", "qtran_arch": "coma_critic", "batch_size": 4},
    "EPyMARL QMIX": fork_files.EPYMARL_QMIX
    | {"standardise_rewards": True, "standardise_returns": True, "batch_size": 4},
    "EPyMARL COMA": fork_files.EPYMARL_COMA | {"standardise_returns": True},
    "EPyMARL PPO": fork_files.EPYMARL_PPO,
    "EPyMARL MADDPG": fork_files.EPYMARL_MADDPG,
}


@pytest.mark.parametrize("values", FORK_FILES.values(), ids=FORK_FILES)
def test_both_backends_agree_also_after_a_checkpoint(values, tmp_path, make_backend, monkeypatch):  # noqa: F811
    monkeypatch.setattr(epymarl_maddpg, "sample_gumbel_noise", torch.zeros_like)
    path, backends = write_values(tmp_path, values), (None, make_backend(), make_backend())
    cpu, cuda, restored = (make_learner(path, backend=backend, optim_eps=1) for backend in backends)
    cuda_tests.assert_same_round(cpu, cuda, cuda_tests.make_episodes())
    restored.load_state_dict(cuda.state_dict())
    cuda_tests.assert_same_round(cpu, restored, cuda_tests.make_episodes((3, 17, 9, 20, 1), seed=1))
    assert cpu.n_updates >= 2
    assert not cuda.backend.notes


@pytest.mark.parametrize("name", ["PyMARL2 PPO", "EPyMARL QMIX", "EPyMARL without sharing"])
def test_a_forks_file_trains_and_its_run_evaluates(name, tmp_path):
    overrides = {"t_max": 300, "test_nepisode": 2, "threads": 1, "seed": 1, "local_results_path": tmp_path}
    run = graphmarl.train(write_values(tmp_path, FORK_FILES[name]), "sc2sim", overrides, quiet=True)
    assert run.metrics["updates"]["values"][-1] > 0
    assert graphmarl.evaluate(run, episodes=2, quiet=True).status == "COMPLETED"
