"""The settings that the forks' files need, each against loops or a closed form."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.config.load import load_config
from graphmarl.learners.base import Schedule
from graphmarl.learners.targets import compute_nstep_target
from tests.helpers import (
    INFO,
    assert_close,
    compute_gradients,
    linear,
    make_batch,
    make_learner,
    make_trainer,
    random_episode,
    run_controller,
    unpack,
)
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

ONE_UPDATE_PER_ROUND = {"batch_size": 3, "buffer_size": 3, "updates_per_episode": 1 / 3, "align_updates": True}


def get_gradients(network):
    return [parameter.grad for parameter in network.parameters()]


def test_td_loss_coef_scales_the_gradient():
    full, half = make_learner("qmix"), make_learner("qmix", td_loss_coef=0.5)
    for learner in (full, half):
        compute_gradients(learner, make_episodes())
    assert_close(get_gradients(half.networks), [gradient / 2 for gradient in get_gradients(full.networks)])


@pytest.mark.parametrize(("round_size", "batch_size"), [(3, 3), (4, 10), (8, 4), (49, 2)])
def test_aligned_updates_follow_each_round_from_the_one_that_fills_a_batch(round_size, batch_size):
    learner = make_learner("vdn", batch_size=batch_size, updates_per_episode=1 / round_size, align_updates=True)
    episode, update_times = make_episodes()[0], []
    for count in range(1, 5 * round_size + 1):
        for samples, _ in learner.sample_batches(learner.buffer, [episode]):
            update_times += [count] * len(samples)
            learner.n_updates += len(samples)
    assert update_times == [count for count in range(0, 5 * round_size + 1, round_size) if count >= batch_size]


@pytest.mark.parametrize(("algorithm", "info"), [("vdn", INFO), ("iql", OWN_REWARDS)])
@pytest.mark.parametrize("standardise_returns", [False, True])
def test_q_learning_with_standardized_rewards_and_returns(algorithm, info, standardise_returns):
    settings = {"standardise_rewards": True, "standardise_returns": standardise_returns, "double_q": False}
    learner = make_learner(algorithm, info, threads=2, **settings, **ONE_UPDATE_PER_ROUND)
    rng, reward_batches, return_batches = np.random.default_rng(0), [], []

    def mix(values):
        return values.sum(axis=1, keepdims=True) if algorithm == "vdn" else values

    for lengths in ((7, 5, 2), (4, 3, 3)):
        episodes = [random_episode(rng, length, info, terminated=length != 5) for length in lengths]
        reward_batches.append(pad_rows([episode.reward for episode in episodes], 0))
        reward_mean, reward_std = compute_running_moments(reward_batches)
        old_mean, old_std = compute_running_moments(return_batches)
        values, targets = [], []
        for episode in episodes:
            q, target_q = (
                run_controller(networks.controller, episode).scores.numpy(force=True)
                for networks in (learner.networks, learner.targets)
            )
            values.append(mix(np.take_along_axis(q[:-1], episode.actions[..., None], axis=2)[..., 0]))
            next_values = mix(np.where(episode.avail_actions, target_q, -np.inf).max(axis=2)[1:]) * old_std + old_mean
            discounts = [[0.99 * is_bootstrapped(episode, time)] for time in range(len(episode))]
            targets.append((episode.reward - reward_mean) / reward_std + discounts * next_values)
        if standardise_returns:
            return_batches.append(pad_rows(targets, -reward_mean / reward_std))
        mean, std = compute_running_moments(return_batches)
        expected = np.mean((np.concatenate(values) - (np.concatenate(targets) - mean) / std) ** 2)
        assert learner.learn(episodes, Schedule())["loss"] == pytest.approx(expected, rel=1e-4)


@given(st.integers(0, 2**31), st.integers(1, 9))
def test_nstep_returns(seed, n_steps):
    rng = np.random.default_rng(seed)
    episodes = [random_episode(rng, length, terminated=rng.random() < 0.5) for length in (7, 5, 1)]
    batch = make_batch(episodes)
    values = torch.from_numpy(rng.normal(size=batch.actions.shape)).float()
    actual = unpack(batch.packing, compute_nstep_target(batch, values, 0.9, n_steps))
    for episode, episode_values, returns in zip(episodes, unpack(batch.packing, values), actual, strict=True):
        assert_close(returns[:-1], compute_nstep_returns(episode, episode_values, 0.9, n_steps))


def test_qtran_with_a_joint_action_network_and_target_greedy_actions():
    learner = make_learner("qtran", qtran_arch="coma_critic", network_size="big", double_q=False)
    perturb(learner.targets)

    def compute_joint_value(mixer, state, actions):
        hidden = (linear(mixer.state_encoder, state) + mixer.team_encoder(ONE_HOT[actions].flatten())).relu()
        _, first, second, last = mixer.joint_head
        return last(second(first(hidden)))[0]

    errors = []
    for episode in (episodes := make_episodes()):
        states, target_q = episode.state.to_dense(), run_controller(learner.targets.controller, episode).scores
        for time, actions in enumerate(episode.actions.tolist()):
            next_actions = get_greedy_actions(target_q[time + 1], episode.avail_actions[time + 1])
            next_value = compute_joint_value(learner.targets.mixer, states[time + 1], next_actions)
            target = episode.reward[time, 0] + 0.99 * is_bootstrapped(episode, time) * next_value
            errors.append(compute_joint_value(learner.networks.mixer, states[time], actions) - target)
    assert compute_gradients(learner, episodes)["td_loss"] == pytest.approx(torch.stack(errors).square().mean().item())


def get_unmasked_policy(logits, available, epsilon):
    weights = ((1 - epsilon) * logits.softmax(dim=0) + epsilon / len(logits)) * torch.from_numpy(available)
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("settings", "get_probabilities"),
    [
        ({"mask_before_softmax": False}, get_unmasked_policy),
        ({"epsilon_in_loss": False}, lambda logits, available, epsilon: get_policy(logits, available)),
    ],
)
def test_coma_with_one_critic_step_on_nstep_returns_and_an_entropy_bonus(settings, get_probabilities):
    settings |= {"critic_steps": "per_batch", "q_nstep": 3, "entropy_coef": 0.1, "batch_size": 3, "grad_norm_clip": 1e9}
    settings |= {"critic": "coma_critic", "critic_shared": False, "critic_agent_id": False, "critic_reduction": "sum"}
    learner, reference = (make_learner("coma", threads=2, **settings) for _ in range(2))
    actor, critic = reference.networks.controller, reference.networks.critic
    perturb(learner.target_critic)

    def compute_q(network, state, actions, agent):
        others = [ONE_HOT[actions[other]] * (other != agent) for other in AGENTS]
        return network.networks[agent](torch.cat([state, *others]))

    episodes, critic_losses, actor_losses = make_episodes(), [], []
    for episode in episodes:
        states, logits = episode.state.to_dense(), run_controller(actor, episode).scores
        joint_actions = [*episode.actions.tolist(), get_greedy_actions(logits[-1], episode.avail_actions[-1])]
        target_values = [
            [compute_q(learner.target_critic, state, actions, agent)[actions[agent]].item() for agent in AGENTS]
            for state, actions in zip(states, joint_actions, strict=True)
        ]
        returns = compute_nstep_returns(episode, torch.tensor(target_values), 0.99, 3)
        for time, agent in np.ndindex(episode.actions.shape):
            q, action = compute_q(critic, states[time], joint_actions[time], agent), joint_actions[time][agent]
            policy = get_probabilities(logits[time, agent], available := episode.avail_actions[time, agent], 0.2)
            entropy = -(policy[available] * policy[available].log()).sum()
            critic_losses.append((q[action] - returns[time, agent]) ** 2)
            actor_losses.append(-(q[action] - policy @ q).detach() * policy[action].log() - 0.1 * entropy)
    (INFO.n_agents * torch.stack(critic_losses).mean() + torch.stack(actor_losses).mean()).backward()
    learner.learn(episodes, Schedule(epsilon=0.2))
    assert_close(get_gradients(learner.networks), get_gradients(reference.networks))


def test_coma_with_a_buffer_updates_once_per_round_and_moves_its_target_at_the_given_rate():
    settings = {"batch_size": 2, "buffer_size": 4, "critic_target_interval": 1, "critic_target_rate": 0.25}
    learner = make_learner("coma", critic_steps="per_batch", **settings)
    for count, episode in enumerate([replace(episode) for episode in make_episodes() * 2]):
        previous = learner.target_critic.id_embedding.clone()
        learner.learn([episode], Schedule())
        assert (learner.n_updates, len(learner.buffer)) == (count, min(count + 1, 4))
        assert_close(learner.target_critic.id_embedding, 0.75 * previous + 0.25 * learner.critic.id_embedding, 1e-7)


def build_selector(algorithm, **overrides):
    return load_config(algorithm, "sc2sim", overrides).runner.subcomponents["action_selector"].build()


LOGITS, AVAILABLE = np.array([3, 1, 0, -1], np.float32), np.array([False, True, True, True])


def measure_frequencies(selector):
    outputs, available = (np.tile(row, (20_000, 1, 1)) for row in (LOGITS, AVAILABLE))
    return np.bincount(selector.select(outputs, available, 0, np.random.default_rng(0)).ravel(), minlength=4) / 20_000


def test_the_selector_can_mask_after_the_softmax():
    frequencies = measure_frequencies(build_selector("coma", mask_before_softmax=False, epsilon_start=0.3))
    assert frequencies == pytest.approx(get_unmasked_policy(torch.tensor(LOGITS), AVAILABLE, 0.3).numpy(), abs=0.01)


@pytest.mark.parametrize(("algorithm", "is_greedy"), [("qmix", True), ("qmix", False), ("coma", True), ("coma", False)])
def test_evaluation_epsilon_replaces_the_schedule_in_tests(algorithm, is_greedy):
    frequencies = measure_frequencies(build_selector(algorithm, evaluation_epsilon=0.3).create_test_selector(is_greedy))
    temperature = 1 if algorithm == "coma" and not is_greedy else 0.05
    expected = get_policy(torch.tensor(LOGITS) / temperature, AVAILABLE, 0.3).numpy()
    assert frequencies == pytest.approx(expected, abs=0.01)


def test_the_trainer_tests_with_evaluation_epsilon():
    def get_test_returns(**settings):
        trainer = make_trainer("vdn", test_nepisode=4, batch_size_run=1, **settings)
        try:
            return trainer.run_test()["return"].tolist()
        finally:
            trainer.close()

    assert get_test_returns(evaluation_epsilon=1) == get_test_returns(test_greedy=False, epsilon_start=1)
    assert get_test_returns(evaluation_epsilon=1) != get_test_returns()
