"""Small games whose solutions tell the methods apart."""

from dataclasses import replace

import numpy as np
import pytest

from graphmarl.envs.base import BatchedEnv, EnvInfo, Frame
from graphmarl.registry import ENVIRONMENTS
from tests.helpers import make_trainer

EXPLORING = {
    "epsilon_finish": 1,
    "optimizer": "adam",
    "lr": 3e-3,
    "target_update_interval": 100,
    "updates_per_episode": 0.25,
}


class Game(BatchedEnv):
    """Two agents that are always connected. Subclasses give `info`, `sample_initial_states` and `apply_actions`."""

    def __init__(self, settings, n_envs, seed):
        self.task_name, self.rng, self.frame = "game", np.random.default_rng(seed), Frame.zeros(n_envs, self.info)
        self.frame.avail_actions[:] = self.frame.alive[:] = True
        self.frame.adjacency[:] = ~np.eye(2, dtype=bool)

    def reset(self, envs):
        self.frame.terminated[envs] = False
        self.write_frame(envs, self.sample_initial_states(len(envs)))

    def sample_initial_states(self, count):
        return np.zeros(count, int)

    def write_frame(self, envs, states):
        self.frame.state[envs] = np.eye(self.info.state_size)[states]
        self.frame.obs[envs] = self.frame.state[envs, None]

    def step(self, envs, actions):
        self.frame.reward[envs, 0] = self.apply_actions(envs, self.frame.state[envs].argmax(axis=1), *actions.T)


class MatrixGame(Game):
    """Table 1 of the QTRAN paper."""

    info = EnvInfo(2, 3, 1, 1, 1, (0, 0))

    def apply_actions(self, envs, states, first, second):
        self.frame.terminated[envs] = True
        return np.array([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]])[first, second]


class TwoStepGame(Game):
    """Section 5 of the QMIX paper: the first agent picks which of two matrix games follows."""

    info = EnvInfo(2, 2, 3, 3, 2, (0, 0))

    def apply_actions(self, envs, states, first, second):
        self.frame.terminated[envs] = states > 0
        self.write_frame(envs, 1 + first)
        return np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])[states, first, second]


class SignalGame(Game):
    """The first agent sees one of three signals, and the second must output its index."""

    info = EnvInfo(2, 3, 3, 3, 1, (0, 0))

    def sample_initial_states(self, count):
        return self.rng.integers(3, size=count)

    def write_frame(self, envs, states):
        super().write_frame(envs, states)
        self.frame.obs[envs, 1] = 0

    def apply_actions(self, envs, states, first, second):
        self.frame.terminated[envs] = True
        return second == states


@pytest.fixture
def final_return(monkeypatch, tmp_path):
    def final_return(algorithm, game, steps, **settings):
        monkeypatch.setitem(ENVIRONMENTS._parts, "game", game)
        (tmp_path / "game.yaml").write_text("env: game")
        trainer = make_trainer(algorithm, tmp_path / "game.yaml", t_max=steps, test_nepisode=200, **settings)
        while trainer.t_env < steps:
            trainer.run_iteration()
        return trainer.run_test()["return"].mean()

    return final_return


@pytest.mark.parametrize(("algorithm", "expected"), [("qtran", 8), ("vdn", 0)])
def test_qtran_unlike_vdn_finds_the_optimum_of_the_non_monotonic_game(final_return, algorithm, expected):
    assert final_return(algorithm, MatrixGame, 2000, **EXPLORING) == expected


def test_qplex_finds_the_optimum_of_the_non_monotonic_game(final_return):
    """With its authors' mixer for matrix games."""
    assert final_return("qplex", MatrixGame, 3000, **EXPLORING, num_kernel=10, adv_hypernet_layers=3) == 8


@pytest.mark.parametrize(("algorithm", "expected"), [("qmix", 8), ("vdn", 7)])
def test_only_qmix_finds_the_optimum_of_the_two_step_game(final_return, algorithm, expected):
    assert final_return(algorithm, TwoStepGame, 5000, **EXPLORING) == expected


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("graphcomm", EXPLORING),
        ("dgn", EXPLORING),
        ("coma_gat", {}),
    ],
)
def test_communicating_agents_solve_the_signal_game(final_return, algorithm, settings):
    assert final_return(algorithm, SignalGame, 3000, **settings) == 1


@pytest.mark.parametrize(("algorithm", "settings"), [("qmix", {}), ("graphcomm", {"test_message_drop": 1})])
def test_the_signal_game_is_not_solved_without_messages(final_return, algorithm, settings):
    assert final_return(algorithm, SignalGame, 3000, **EXPLORING | settings) < 0.45


@pytest.mark.parametrize("algorithm", ["sga", "transfer"])
def test_sga_and_transfer_solve_the_signal_game(final_return, algorithm):
    assert final_return(algorithm, SignalGame, 40_000, rollout_steps=1024, minibatch_steps=256) == 1


def test_tarmac_passes_a_signal_on_in_the_next_step(final_return):
    class DelayedSignalGame(SignalGame):
        info = replace(SignalGame.info, episode_limit=2)

        def reset(self, envs):
            super().reset(envs)
            self.is_second_step = False

        def apply_actions(self, envs, states, first, second):
            is_second_step, self.is_second_step = self.is_second_step, True
            return super().apply_actions(envs, states, first, second) if is_second_step else 0

    assert final_return("tarmac", DelayedSignalGame, 2000, **EXPLORING, mixer="vdn") == 1


def test_commnet_solves_the_signal_game(final_return):
    assert final_return("commnet", SignalGame, 1000, **EXPLORING, mixer="vdn") == 1


@pytest.mark.parametrize("algorithm", ["maddpg", "mappo", "ippo"])
def test_actor_critics_learn_to_output_an_observed_signal(final_return, algorithm):
    class OpenSignalGame(SignalGame):
        write_frame = Game.write_frame

    settings = {"rollout_steps": 128} if "ppo" in algorithm else {}
    assert final_return(algorithm, OpenSignalGame, 1000, **settings) == 1
