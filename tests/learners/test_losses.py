"""Each loss against plain loops over episodes, times and agents, with the networks applied to dense inputs."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.config.files import list_builtin_configs
from graphmarl.data.table import Sample
from graphmarl.learners import maddpg
from graphmarl.learners.actions import compute_log_probabilities, sample_gumbel_noise
from graphmarl.learners.base import Schedule
from graphmarl.learners.coma import compute_counterfactual_advantage
from tests.helpers import (
    INFO,
    add_agent_outputs,
    assert_close,
    compute_gradients,
    get_tiny_settings,
    linear,
    make_batch,
    make_learner,
    random_episode,
    run_controller,
    unpack,
)

OWN_REWARDS = replace(INFO, reward_size=INFO.n_agents)
AGENTS, ONE_HOT = range(INFO.n_agents), torch.eye(INFO.n_actions)


def make_episodes(info=INFO):
    """Three of them, longest first. The second was truncated."""
    rng = np.random.default_rng(0)
    return [random_episode(rng, length, info, terminated=length != 5) for length in (7, 5, 2)]


def get_greedy_actions(scores, available):
    return [
        max(np.flatnonzero(allowed), key=lambda action: row[action])
        for row, allowed in zip(scores, available, strict=True)
    ]


def get_policy(logits, available, epsilon=0):
    weights = logits.exp() * torch.from_numpy(available)
    return (1 - epsilon) * weights / weights.sum() + epsilon * torch.from_numpy(available / available.sum()).float()


def is_bootstrapped(episode, time):
    return time < len(episode) - 1 or not episode.terminated


def perturb(networks):
    for parameter in networks.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)


def assert_same_gradients(networks, loss):
    expected = torch.autograd.grad(loss, list(networks.parameters()), materialize_grads=True)
    assert_close([parameter.grad for parameter in networks.parameters()], list(expected))


def test_qtran():
    learner, batch, terms = make_learner("qtran", threads=2), make_episodes(), []
    online, target = learner.networks, learner.targets
    perturb(target)

    def joint(mixer, state, features, actions):
        team = sum(
            mixer.encode(mixer.agent_encoder(torch.cat([features[i], ONE_HOT[actions[i]]])).relu()) for i in AGENTS
        )
        return mixer.joint_head(linear(mixer.state_encoder, state) + mixer.team_encoder(team))[0]

    for episode in batch:
        (q, features, *_), states = run_controller(online.controller, episode), episode.state.to_dense()
        old_features = run_controller(target.controller, episode).features
        for t, actions in enumerate(episode.actions.tolist()):
            greedy, next_greedy = (get_greedy_actions(q[at], episode.avail_actions[at]) for at in (t, t + 1))
            y = episode.reward[t, 0] + 0.99 * is_bootstrapped(episode, t) * joint(
                target.mixer, states[t + 1], old_features[t + 1], next_greedy
            )
            value = online.mixer.state_value[1](linear(online.mixer.state_value[0], states[t]))[0]
            at_taken, at_greedy = (joint(online.mixer, states[t], features[t], each) for each in (actions, greedy))
            opt = q[t, AGENTS, greedy].sum() - at_greedy.detach() + value
            nopt = q[t, AGENTS, actions].sum() - at_taken.detach() + value
            terms.append(torch.stack([at_taken - y, opt, nopt * (nopt < 0)]) ** 2)
    td, opt, nopt = torch.stack(terms).mean(0)
    metrics = compute_gradients(learner, batch)
    assert_close([metrics[name] for name in ("td_loss", "opt_loss", "nopt_loss")], [td.item(), opt.item(), nopt.item()])
    assert_same_gradients(online, td + opt + 0.1 * nopt)


def central_layer(critic, episode, t, agent, actions):
    obs = episode.obs.to_dense().view(-1, INFO.n_agents, INFO.obs_size)[t, agent]
    others = sum(critic.action_embedding.table[j, actions[j]] for j in AGENTS if j != agent)
    return (
        linear(critic.state_encoder, episode.state.to_dense()[t])
        + linear(critic.obs_encoder, obs)
        + critic.id_embedding[agent]
        + others
    )


def coma_values(critic, episode, t, agent, actions):
    last = sum(critic.last_action_embedding.table[j, episode.actions[t - 1, j]] for j in AGENTS) if t else 0
    return critic.head(central_layer(critic, episode, t, agent, actions) + last)


@pytest.mark.parametrize("algorithm", ["coma", "coma_gat"])
def test_coma(algorithm):
    """The oracle is a second learner's networks, trained by the loops below."""
    settings = {"batch_size": 3, "grad_norm_clip": 1e9, "optim_eps": 1e-2}
    learner, reference, batch = (
        make_learner(algorithm, **settings),
        make_learner(algorithm, **settings),
        make_episodes(),
    )
    perturb(learner.target_critic)
    actor, critic = reference.networks.controller, reference.networks.critic
    returns, q_before_step = {}, {}
    for episode in batch:
        final = get_greedy_actions(run_controller(actor, episode).scores[-1], episode.avail_actions[-1])
        joint_actions = [*episode.actions.tolist(), final]
        for i in AGENTS:
            q = [
                coma_values(learner.target_critic, episode, t, i, joint_action)[joint_action[i]]
                for t, joint_action in enumerate(joint_actions)
            ]
            later = q[-1]
            for t in reversed(range(len(episode))):
                later = episode.reward[t, 0] + 0.99 * is_bootstrapped(episode, t) * (0.2 * q[t + 1] + 0.8 * later)
                returns[episode, t, i] = later
    optimizer = torch.optim.RMSprop(critic.parameters(), lr=5e-4, eps=1e-2)
    for t in reversed(range(7)):
        now = {
            (each, t, i): coma_values(critic, each, t, i, each.actions[t])
            for each in batch
            if t < len(each)
            for i in AGENTS
        }
        optimizer.zero_grad()
        torch.stack(
            [(q[each.actions[t, i]] - returns[each, t, i]) ** 2 for (each, _, i), q in now.items()]
        ).mean().backward()
        optimizer.step()
        q_before_step |= {key: q.detach() for key, q in now.items()}
    losses, logits = [], {episode: run_controller(actor, episode).scores for episode in batch}
    for (episode, t, i), q in q_before_step.items():
        pi, action = get_policy(logits[episode][t, i], episode.avail_actions[t, i], 0.2), episode.actions[t, i]
        losses.append(-(q[action] - pi.detach() @ q) * pi[action].log())
    loss = torch.stack(losses).mean()
    assert learner.learn(batch, Schedule(epsilon=0.2))["coma_loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert_close(learner.networks.critic.state_dict(), critic.state_dict())
    gradients = torch.autograd.grad(loss, list(actor.parameters()))
    assert_close([parameter.grad for parameter in learner.networks.controller.parameters()], list(gradients))


@given(st.integers(0, 2**31), st.sampled_from([1, 200]), st.sampled_from([0, 0.3, 1]))
def test_policies_use_only_available_actions_and_comas_advantage_has_zero_mean(seed, scale, epsilon):
    torch.manual_seed(seed)
    available = random_episode(np.random.default_rng(seed), 4).avail_actions
    pi, q = (
        compute_log_probabilities(
            scale * torch.randn(5, 4, 6), torch.from_numpy(available), torch.tensor(epsilon * 1.0)
        ).exp(),
        torch.randn(5, 4, 6),
    )
    assert not pi[~available].any()
    assert_close(pi.sum(dim=2), torch.ones(5, 4))
    by_action = [
        pi[..., action] * compute_counterfactual_advantage(q, pi, torch.full((5, 4), action)) for action in range(6)
    ]
    assert_close(sum(by_action), torch.zeros(5, 4))


def test_maddpg(monkeypatch):
    learner, batch, losses = make_learner("maddpg", OWN_REWARDS), make_episodes(OWN_REWARDS), []
    online, target, frozen = learner.networks, learner.targets, make_learner("maddpg", OWN_REWARDS).targets
    perturb(target)
    packing = make_batch(batch).packing
    samples = sample_gumbel_noise(torch.empty(2, len(packing), INFO.n_agents, INFO.n_actions))
    monkeypatch.setattr(maddpg, "sample_gumbel_noise", lambda logits: samples[0 if logits.requires_grad else 1])
    noises = zip(*(unpack(packing, rows) for rows in samples), strict=True)

    def value(critic, episode, t, i, actions, own):
        return critic.head(central_layer(critic, episode, t, i, actions) + critic.own_action_encoder(own))[0]

    for episode, (noise, next_noise) in zip(batch, noises, strict=True):
        logits, old_logits = (run_controller(networks.controller, episode).scores for networks in (online, target))
        for t, actions in enumerate(episode.actions.tolist()):
            following = get_greedy_actions(old_logits[t + 1] + next_noise[t + 1], episode.avail_actions[t + 1])
            for i in AGENTS:
                later = value(target.critic, episode, t + 1, i, following, ONE_HOT[following[i]])
                y = episode.reward[t, i] + 0.95 * is_bootstrapped(episode, t) * later
                soft = get_policy(logits[t, i] + noise[t, i], episode.avail_actions[t, i])
                redrawn = ONE_HOT[soft.argmax()] + soft - soft.detach()
                actor = 0.001 * logits[t, i].square().mean() - value(frozen.critic, episode, t, i, actions, redrawn)
                losses.append((value(online.critic, episode, t, i, actions, ONE_HOT[actions[i]]) - y) ** 2 + actor)
    assert compute_gradients(learner, batch)["loss"] == pytest.approx(torch.stack(losses).mean().item(), abs=1e-5)
    assert_same_gradients(online, torch.stack(losses).mean())


def test_soft_targets_move_by_their_rate():
    learner = make_learner("maddpg")
    perturb(learner.networks)
    expected = {
        name: 0.99 * old + 0.01 * learner.networks.state_dict()[name]
        for name, old in learner.targets.state_dict().items()
    }
    learner.learn(make_episodes()[:2], Schedule())
    assert_close(learner.targets.state_dict(), expected)


def test_gumbel_noise_follows_its_distribution():
    torch.manual_seed(0)
    assert scipy.stats.kstest(sample_gumbel_noise(torch.empty(20_000)).numpy(), "gumbel_r").pvalue > 0.01


def compute_advantages(learner, episodes):
    """Return the [transition, agent] advantages and returns of each of the sorted `episodes`."""
    learner.backend.run(learner.advantage_update, [Sample(episodes)])
    with torch.no_grad():
        batch = make_batch(episodes)
        terms = learner.advantage_update.loss(batch)
    columns = ([rows[:-1] for rows in unpack(batch.packing, terms[name])] for name in ("advantage", "returns"))
    return list(zip(*columns, strict=True))


@pytest.mark.parametrize("terminated", [False, True])
def test_gae_equals_its_closed_form_and_bootstraps_only_at_a_time_limit(terminated):
    learner, length, decay = make_learner("sga", gae_lambda=0.9), 9, 0.95 * 0.9
    learner.networks.critic.layers[0].weight.data[:], learner.networks.critic.layers[0].bias.data[:] = 0, 3
    episode = replace(
        random_episode(np.random.default_rng(0), length, terminated=terminated), reward=np.ones((9, 1), "f")
    )
    ((advantages, returns),) = compute_advantages(learner, add_agent_outputs(learner, [episode]))
    left = length - np.arange(length)
    advantage = (1 + 0.95 * 3 - 3) * (1 - decay**left) / (1 - decay) - terminated * 0.95 * 3 * decay ** (left - 1)
    np.testing.assert_allclose(returns[:, 0], advantage + 3, rtol=1e-5)
    np.testing.assert_allclose(advantages[:, 0], (advantage - advantage.mean()) / advantage.std(), atol=1e-5)


@pytest.mark.parametrize("algorithm", ["sga", "transfer"])
def test_ppo(algorithm):
    learner, losses, n_clipped = make_learner(algorithm, OWN_REWARDS, threads=2, entropy_coef=0.1), [], 0
    rollout = add_agent_outputs(learner, make_episodes(OWN_REWARDS))
    learner.backend.begin_round(rollout, Schedule(progress=0.25))
    annotations = compute_advantages(learner, rollout)
    perturb(learner.networks.controller.agent.head)
    for episode, (advantages, returns) in zip(rollout, annotations, strict=True):
        logits, features, *_ = run_controller(learner.networks.controller, episode)
        for (t, i), action in np.ndenumerate(episode.actions):
            old, new = (
                get_policy(torch.as_tensor(each[t, i]), episode.avail_actions[t, i])
                for each in (episode.outputs["scores"], logits)
            )
            ratio, advantage, target = new[action] / old[action], advantages[t, i].item(), returns[t, i].item()
            bound = 1.2 if advantage > 0 else 0.8
            is_clipped = (ratio - bound) * advantage > 0
            error = (learner.networks.critic(None, features)[t, i] - target).abs()
            huber, entropy = error**2 / 2 if error < 1 else error - 0.5, -(new[new > 0] * new[new > 0].log()).sum()
            losses.append(-(bound if is_clipped else ratio) * advantage + 0.5 * huber - 0.75 * 0.1 * entropy)
            n_clipped += is_clipped
    assert 0 < n_clipped < len(losses)
    loss = torch.stack(losses).mean()
    metrics = learner.backend.compute_gradients(learner.update, Sample(rollout, with_final_rows=False))
    assert metrics["loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert_same_gradients(learner.networks, loss)


@pytest.mark.parametrize("algorithm", list_builtin_configs("algs"))
@pytest.mark.parametrize("state", ["dead", "isolated"])
def test_dead_and_isolated_agents_give_no_nan(algorithm, state):
    learner, batch = make_learner(algorithm, **get_tiny_settings(algorithm)), make_episodes() * 8
    for episode in batch:
        episode.adjacency[:] = False
        if state == "dead":
            episode.alive[:], episode.obs.row_ranges[:], episode.actions[:] = False, 0, 0
            episode.avail_actions[:] = np.arange(INFO.n_actions) == 0
    metrics = learner.learn(add_agent_outputs(learner, batch), Schedule())
    assert np.isfinite([metrics["loss"], *metrics.values()]).all()
    assert all(parameter.isfinite().all() for parameter in learner.networks.parameters())
