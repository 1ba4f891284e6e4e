from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.padded import PaddedLearner, pad
from graphmarl.errors import GraphMarlError
from graphmarl.learners.base import Schedule
from graphmarl.ops.dispatch import force_implementation
from tests import oracles
from tests.helpers import (
    INFO,
    assert_close,
    compute_gradients,
    make_info_with_types,
    make_learner,
    make_trainer,
    random_episode,
)

MIXERS = {"iql": None, "vdn": "vdn", "qmix": "qmix", "graphcomm": "qmix"}


def make_episodes(lengths=(5, 11, 1, 8, 11, 3, 7), info=INFO):
    rng = np.random.default_rng(0)
    return [random_episode(rng, length, info, terminated=index % 2 == 0) for index, length in enumerate(lengths)]


def make_reference_learner(learner, algorithm, info=INFO, types=None, **settings):
    """A padded learner with the same weights. The target networks differ from the online ones."""

    def networks():
        graph_module = oracles.GraphModule(types or info.agent_types) if algorithm == "graphcomm" else None
        return oracles.Networks(info, MIXERS[algorithm], graph_module)

    oracle = PaddedLearner(networks(), **settings)
    oracle.targets = networks()
    oracles.copy_weights(oracle.networks, learner.networks)
    oracles.copy_weights(oracle.targets, learner.targets)
    return oracle


def assert_same_update(learner, oracle, batch):
    expected = oracle.metrics(pad(batch))
    oracle.networks.zero_grad()
    expected["loss"].backward()
    assert_close(compute_gradients(learner, batch), {name: value.item() for name, value in expected.items()})
    oracles.assert_same_gradients(oracle.networks, learner.networks)


@pytest.mark.parametrize("algorithm", MIXERS)
@pytest.mark.parametrize("settings", [{}, {"td_lambda": 0.6, "gamma": 0.9}, {"double_q": False}], ids=str)
@pytest.mark.parametrize("threads", [1, 3])
def test_loss_metrics_and_gradients_equal_the_padded_learners(algorithm, settings, threads):
    learner = make_learner(algorithm, threads=threads, **settings)
    oracle, batch = make_reference_learner(learner, algorithm, **settings), make_episodes()
    assert_same_update(learner, oracle, batch[:4])
    assert_same_update(learner, oracle, batch)  # some of the targets now come from the cache


@pytest.mark.parametrize("algorithm", ["qmix", "graphcomm"])
def test_update_equals_the_padded_learners_on_mmm2_episodes(algorithm):
    trainer = make_trainer(algorithm, **{"env_args.map_name": "MMM2"})
    batch, _ = trainer.runner.collect_episodes(trainer.controller, t_env=0)
    assert_same_update(trainer.learner, make_reference_learner(trainer.learner, algorithm, trainer.info), batch[:6])


def test_reference_operations_give_the_same_update():
    learner = make_learner("graphcomm", td_lambda=0.6)
    with force_implementation("reference"):
        assert_same_update(learner, make_reference_learner(learner, "graphcomm", td_lambda=0.6), make_episodes())


def test_the_first_agent_of_a_uniform_team_has_its_own_type():
    info = make_info_with_types(0, 0, 0)
    learner = make_learner("graphcomm", info)
    assert_same_update(
        learner, make_reference_learner(learner, "graphcomm", info, types=(0, 1, 1)), make_episodes(info=info)
    )


def test_training_follows_the_padded_learner_through_a_target_copy():
    learner = make_learner("qmix", batch_size=3, buffer_size=3, target_update_interval=4, grad_norm_clip=10)
    oracle, stream = make_reference_learner(learner, "qmix"), make_episodes()
    for count, episode in enumerate(stream, 1):
        learner.learn([episode], Schedule())
        if count >= 3:
            oracle.update(pad(stream[count - 3 : count]))
        if count == 4:
            oracle.targets.load_state_dict(oracle.networks.state_dict())
    assert_close(learner.networks.state_dict(), oracle.networks.in_our_layout(torch.detach), tolerance=1e-4)


@pytest.mark.parametrize("buffer_size", [4, 20])  # in the smaller, one batch after another has the same episodes
def test_prefetching_does_not_change_the_result(buffer_size):
    settings = {"batch_size": 4, "buffer_size": buffer_size, "target_update_interval": 9, "updates_per_episode": 2}
    plain, prefetching = (make_learner("qmix", threads=threads, optim_eps=1, **settings) for threads in (1, 3))
    stream = make_episodes([3, 6, 2, 5, 4] * 6)
    for start in range(0, len(stream), 6):
        with prefetching.backend.prefetch(prefetching, 6):
            pass
        expected = plain.learn(stream[start : start + 6], Schedule())
        assert prefetching.learn(stream[start : start + 6], Schedule()) == pytest.approx(expected, rel=1e-4)
    assert_close(prefetching.networks.state_dict(), plain.networks.state_dict())


def test_targets_of_stored_episodes_are_ready_before_the_next_ones_arrive():
    learner, stream = make_learner("qmix", threads=2, batch_size=4, buffer_size=40), make_episodes([2] * 44)
    learner.learn(stream[:40], Schedule())
    learner.backend.update_target(learner.targets, learner.networks)
    n_evaluated = []
    learner.targets.controller.register_forward_hook(lambda _, __, out: n_evaluated.append(len(out.state)))
    with learner.backend.prefetch(learner, 4):
        pass
    assert 8 <= sum(n_evaluated) <= 16
    n_evaluated.clear()
    learner.learn(stream[40:], Schedule())
    assert sum(n_evaluated) <= 4


def test_episode_loss_is_independent_of_batch_composition():
    learner = make_learner("qmix", td_lambda=0.8)
    batch = make_episodes((3, 12))
    alone = [compute_gradients(learner, [episode])["loss"] * len(episode) for episode in batch]
    assert compute_gradients(learner, batch)["loss"] * 15 == pytest.approx(sum(alone), rel=1e-5)


@pytest.mark.parametrize(("rate", "expected"), [(1, 21), (0.25, 5), (2, 42)])
@pytest.mark.parametrize("rollout_size", [1, 8, 24])
def test_updates_depend_on_episodes_and_not_on_how_they_arrive(rate, expected, rollout_size):
    learner, stream = make_learner("vdn", batch_size=4, updates_per_episode=rate), make_episodes([2] * 24)
    for start in range(0, 24, rollout_size):
        learner.learn(stream[start : start + rollout_size], Schedule())
    assert learner.n_updates == expected


def test_per_agent_rewards_are_averaged_for_a_mixer_and_kept_without_one():
    info = replace(INFO, reward_size=INFO.n_agents)
    batch = make_episodes(info=info)
    averaged = [replace(episode, reward=episode.reward.mean(1, keepdims=True)) for episode in batch]
    learner = make_learner("vdn", info)
    assert compute_gradients(learner, batch) == pytest.approx(compute_gradients(learner, averaged))
    learner = make_learner("iql", info)
    assert_same_update(learner, make_reference_learner(learner, "iql", info), batch)


def test_divergence_stops_the_run_before_the_weights_change():
    learner, (episode,) = make_learner("qmix", batch_size=1), make_episodes([3])
    episode.reward[1] = np.inf
    with pytest.raises(GraphMarlError, match="diverged"):
        learner.learn([episode], Schedule())
    assert all(parameter.isfinite().all() for parameter in learner.networks.parameters())


@pytest.mark.parametrize(("progress", "lr_scale"), [(0, 1), (0.6, 1), (0.9, 0.25)])
def test_the_learning_rate_decreases_over_the_final_fraction_of_training(progress, lr_scale):
    steady, annealed = (
        make_learner("vdn", batch_size=2, lr=lr, lr_anneal=last) for lr, last in ((lr_scale, 0), (1, 0.4))
    )
    for learner in (steady, annealed):
        learner.learn(make_episodes([3, 2]), Schedule(progress))
    assert_close(annealed.networks.state_dict(), steady.networks.state_dict())
