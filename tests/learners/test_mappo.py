"""MAPPO's and IPPO's losses against loops over transitions and agents."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from graphmarl.data.sparse import SparseRows
from graphmarl.data.table import Sample
from graphmarl.learners.base import Schedule
from tests.helpers import add_agent_outputs, assert_close, make_batch, make_learner, random_episode, run_controller


def compute_values(learner, episode):
    return learner.networks.critic(make_batch([episode]), None)


def compute_policy(logits, available):
    return torch.as_tensor(logits).masked_fill(~torch.from_numpy(available), -torch.inf).softmax(dim=0)


def compute_advantages(episode, values):
    """GAE as the discounted sum of TD errors. An agent's death does not end its return."""
    next_values = values[1:].copy()
    next_values[-1] *= not episode.terminated
    td_errors = episode.reward + 0.99 * next_values - values[:-1]
    return np.array([(0.99 * 0.95) ** np.arange(len(episode) - t) @ td_errors[t:] for t in range(len(episode))])


def compute_huber_loss(error):
    return error**2 / 2 if abs(error) < 10 else 10 * (abs(error) - 5)


def assert_update_minimizes(learner, update, episodes, losses):
    loss = torch.stack(losses).mean()
    metrics = learner.backend.compute_gradients(update, Sample(episodes, with_final_rows=False))
    assert metrics["loss"] == pytest.approx(loss.item(), rel=1e-4)
    expected = torch.autograd.grad(loss, update.parameters)
    assert_close([parameter.grad for parameter in update.parameters], list(expected), 1e-3)


@pytest.mark.parametrize("algorithm", ["mappo", "ippo"])
def test_the_actors_and_the_critics_losses_equal_loops(algorithm):
    learner, rng = make_learner(algorithm, threads=2), np.random.default_rng(0)
    episodes = add_agent_outputs(learner, [random_episode(rng, 6), random_episode(rng, 4, terminated=False)])
    # The statistics of one earlier rollout, whose returns had mean 2 and variance 9.
    learner.networks.normalizer.moments[:] = 1e-5 * torch.tensor([1, 2, 13])
    old_values = [compute_values(learner, episode).numpy(force=True) for episode in episodes]
    advantages = [compute_advantages(episode, 3 * old + 2) for episode, old in zip(episodes, old_values, strict=True)]
    returns = [advantage + 3 * old[:-1] + 2 for advantage, old in zip(advantages, old_values, strict=True)]
    mean = (2 + np.concatenate(returns).mean()) / 2
    std = ((13 + np.square(np.concatenate(returns)).mean()) / 2 - mean**2) ** 0.5
    living = np.concatenate([rows[episode.alive[:-1]] for rows, episode in zip(advantages, episodes, strict=True)])
    learner.backend.begin_round(episodes, Schedule())
    learner.backend.run(learner.advantage_update, [Sample(episodes)])
    for head, scale in ((learner.networks.controller.agent.head, 0.04), (learner.networks.critic.head, 0.05)):
        head.weight.data += scale * torch.randn_like(head.weight)

    actor_losses, critic_losses, clipped_ratios, clipped_values = [], [], 0, 0
    for index, episode in enumerate(episodes):
        logits, values = run_controller(learner.networks.controller, episode).scores, compute_values(learner, episode)
        for (t, i), action in np.ndenumerate(episode.actions):
            target, old_value = float((returns[index][t, i] - mean) / std), float(old_values[index][t, i])
            held_value = values[t, i].clamp(old_value - 0.2, old_value + 0.2)
            critic_losses.append(max(compute_huber_loss(value - target) for value in (values[t, i], held_value)))
            clipped_values += abs(held_value - target) > abs(values[t, i] - target)
            if episode.alive[t, i]:
                old, new = (
                    compute_policy(x[t, i], episode.avail_actions[t, i]) for x in (episode.outputs["scores"], logits)
                )
                ratio, advantage = new[action] / old[action], (advantages[index][t, i] - living.mean()) / living.std()
                bound = 1.2 if advantage > 0 else 0.8
                is_clipped = (ratio - bound) * advantage > 0
                entropy = -(new[new > 0] * new[new > 0].log()).sum()
                actor_losses.append(-(bound if is_clipped else ratio) * float(advantage) - 0.01 * entropy)
                clipped_ratios += is_clipped
    assert 0 < clipped_ratios < len(actor_losses) < len(critic_losses) > clipped_values > 0
    assert_update_minimizes(learner, learner.update, episodes, actor_losses)
    assert_update_minimizes(learner, *learner.further_updates, episodes, critic_losses)


@pytest.mark.parametrize(("algorithm", "reads_state"), [("mappo", True), ("ippo", False)])
def test_only_mappos_critic_reads_the_state_and_only_for_living_agents(algorithm, reads_state):
    learner, episode = make_learner(algorithm), random_episode(np.random.default_rng(0), 3)
    episode.alive[:] = [True, True, False, True]
    changed = replace(episode, state=SparseRows.from_dense(episode.state.to_dense().numpy() + 1))
    is_affected = (compute_values(learner, changed) != compute_values(learner, episode)).any(dim=0)
    assert is_affected.tolist() == [reads_state, reads_state, False, reads_state]
