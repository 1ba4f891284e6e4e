import numpy as np
import pytest
import torch

from graphmarl.controllers.selectors import EpsilonGreedy, Multinomial
from graphmarl.errors import GraphMarlError
from graphmarl.ops.cpu.actions import compute_masked_argmax
from tests.helpers import assert_close, make_batch, make_trainer, pack

FAULTS = {"message_delay": 2, "message_drop": 0.3}


@pytest.mark.parametrize(
    ("algorithm", "faults"),
    [
        *((name, {}) for name in ("qmix", "graphcomm", "dgn", "coma_gat", "sga", "transfer", "maddpg")),
        *((name, FAULTS) for name in ("graphcomm", "dgn", "coma_gat", "sga", "transfer")),
    ],
)
def test_acting_and_learning_give_the_same_scores(algorithm, faults):
    settings = {"batch_size_run": 5, "env_args.map_name": "MMM2"}
    trainer = make_trainer(algorithm, **settings | faults)
    episodes = trainer.runner.collect_episodes(trainer.controller, t_env=25_000, keep_outputs=True)[0]
    episodes.sort(key=len, reverse=True)
    assert len(set(map(len, episodes))) > 1
    observations = make_batch(episodes).observations
    replayed = trainer.controller(observations)
    for name in ("scores", "features"):
        acted = [torch.from_numpy(episode.outputs[name]) for episode in episodes]
        assert_close(pack(acted), getattr(replayed, name).detach())


def test_stored_episodes_are_what_was_collected():
    trainer = make_trainer("qmix", batch_size_run=6)
    episodes, stats = trainer.runner.collect_episodes(trainer.controller, t_env=0)
    assert stats["ep_length"].tolist() == [len(episode) for episode in episodes]
    assert stats["return"] == pytest.approx([episode.reward.sum() for episode in episodes])
    assert len({episode.actions.tobytes() for episode in episodes}) == 6
    for episode, dead in zip(episodes, stats["dead_allies"], strict=True):
        assert np.take_along_axis(episode.avail_actions[:-1], episode.actions[..., None], axis=2).all()
        np.testing.assert_array_equal(episode.state.to_dense()[1:, 21:].view(-1, 3, 9).argmax(2), episode.actions)
        assert (episode.terminated, (~episode.alive[-1]).sum()) == (True, dead)


@pytest.mark.parametrize("continuing", [False, True])
def test_a_time_out_is_terminal_unless_episodes_continue(continuing):
    trainer = make_trainer("qmix", runner="episode", env_args={"step_mul": 1, "continuing_episode": continuing})
    (episode,), _ = trainer.runner.collect_episodes(trainer.controller, t_env=0)
    assert (len(episode), episode.terminated) == (60, not continuing)


def test_epsilon_falls_linearly_and_then_stays():
    selector = EpsilonGreedy(EpsilonGreedy.Settings())
    assert [selector.get_epsilon(step) for step in (0, 25_000, 50_000, 10**7)] == pytest.approx([1, 0.525, 0.05, 0.05])
    assert EpsilonGreedy(EpsilonGreedy.Settings(epsilon_anneal_time=0)).get_epsilon(0) == 0.05


def test_exploration_is_uniform_over_available_actions():
    outputs = np.tile(np.float32([9, 1, 2, 3]), (10_000, 2, 1))
    selector = EpsilonGreedy(EpsilonGreedy.Settings(epsilon_start=0.6))
    actions = selector.select(outputs, outputs < 9, 0, np.random.default_rng(0))
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx([0, 0.2, 0.2, 0.6], abs=0.01)


@pytest.mark.parametrize("score", [-200, -1e30, -np.inf, np.nan])
def test_no_score_makes_an_unavailable_action_win(score):
    assert compute_masked_argmax(np.float32([[[200, score, 200]]]), np.array([[[False, True, False]]])) == 1


def test_an_agent_without_actions_is_named():
    with pytest.raises(GraphMarlError, match="Agent 1 has no available action"):
        compute_masked_argmax(np.zeros((1, 2, 3), np.float32), np.array([[[True] * 3, [False] * 3]]))


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_samples_follow_the_softmax_over_available_actions(epsilon):
    logits = np.tile(np.log(np.float32([1e30, 1, 2, 5])), (20_000, 2, 1))
    selector = Multinomial(Multinomial.Settings(epsilon_start=epsilon))
    actions = selector.select(logits, logits < 9, 0, np.random.default_rng(0))
    expected = (1 - epsilon) * np.array([1, 2, 5]) / 8 + epsilon / 3
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx([0, *expected], abs=0.01)
