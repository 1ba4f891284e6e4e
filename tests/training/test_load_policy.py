"""`graphmarl.load_policy`."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch

import graphmarl
from graphmarl.envs.base import Frame
from graphmarl.errors import ConfigError
from graphmarl.registry import ENVIRONMENTS
from graphmarl.tracking.run_directory import Run
from tests.helpers import CHECKOUT, get_tiny_settings

POLICIES, DATA = CHECKOUT / "examples" / "policies", CHECKOUT / "tests" / "data"


def assert_policy_repeats_evaluation(run, monkeypatch, tmp_path, overrides=None):
    """Record one episode of `evaluate`, and replay its frames twice through a loaded policy."""
    env_class, steps = ENVIRONMENTS[Run.find(run).config["env"]], []
    step = env_class.step

    def record_step(env, envs, actions):
        steps.append((Frame(*(array[0].copy() for array in env.frame)), actions[0].tolist()))
        step(env, envs, actions)

    monkeypatch.setattr(env_class, "step", record_step)
    graphmarl.evaluate(run, 1, {"local_results_path": tmp_path, "threads": 1} | (overrides or {}), quiet=True)
    monkeypatch.setattr(env_class, "__init__", None)
    policy = graphmarl.load_policy(run, overrides)
    assert len(steps) > 3
    for _ in range(2):
        policy.reset()
        for frame, expected in steps:
            lists = list(frame.obs), frame.avail_actions.astype(int).tolist(), frame.adjacency
            assert policy.act(*lists, agent_types=frame.agent_types).tolist() == expected


@pytest.mark.parametrize(
    ("run", "overrides"),
    [
        (POLICIES / "graphcomm_3s5z", {}),
        (POLICIES / "graphcomm_3s5z", {"message_delay": 2}),
        (POLICIES / "sga_b", {"message_drop": 1}),
        (DATA / "format_1" / "1", {}),
        (DATA / "format_2" / "1", {}),
    ],
)
def test_a_stored_policy_takes_the_actions_of_evaluate(run, overrides, monkeypatch, tmp_path):
    assert_policy_repeats_evaluation(run, monkeypatch, tmp_path, overrides)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("tarmac", "sc2sim", {"message_delay": 1}),
        ("mappo", "sc2sim", {}),
        ("graphcomm", "sc2v2sim", {"entity_layers": True, "env_args.map_name": "terran_5_vs_5"}),
    ],
)
def test_a_new_policy_takes_the_actions_of_evaluate(algorithm, env, settings, monkeypatch, tmp_path):
    settings = get_tiny_settings(algorithm) | settings | {"t_max": 150, "threads": 1, "local_results_path": tmp_path}
    run = graphmarl.train(algorithm, env, settings, quiet=True)
    assert_policy_repeats_evaluation(run, monkeypatch, tmp_path)
    evaluated_policy = graphmarl.load_policy(tmp_path / "sacred" / "2")
    if env == "sc2v2sim":
        with pytest.raises(ValueError, match="needs agent_types"):
            evaluated_policy.act(np.zeros((5, evaluated_policy.info.obs_size)), None, np.eye(5))


@pytest.fixture
def battle():
    """Return a policy, and the arguments of its first step."""
    env = graphmarl.SMACSim("3s5z", seed=0)
    env.reset()
    arguments = {"obs": env.get_obs(), "avail_actions": env.get_avail_actions()}
    arguments["adjacency"] = env.get_visibility_matrix()[:, :8]
    return graphmarl.load_policy(POLICIES / "graphcomm_3s5z"), arguments


def test_attention_is_a_distribution_over_each_living_agents_senders(battle):
    policy, arguments = battle
    adjacency, alive = np.triu(np.ones((8, 8), bool)), np.arange(8) != 5
    policy.act(**arguments | {"adjacency": adjacency}, alive=alive)
    np.testing.assert_array_equal(policy.attention > 0, adjacency & alive & alive[:, None])
    np.testing.assert_allclose(policy.attention.sum(axis=1), alive, rtol=1e-5)
    policy.reset()
    assert policy.attention is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": np.zeros((8, 5))}, r"obs must have shape \(8, 128\).*\(8, 5\)"),
        ({"obs": [[0.0], [0.0, 1.0]]}, "obs must be an array of numbers"),
        ({"obs": np.full((8, 128), np.nan)}, "obs must hold finite numbers"),
        ({"avail_actions": np.ones(14)}, r"avail_actions must have shape \(8, 14\)"),
        ({"avail_actions": np.zeros((8, 14))}, "gives agent 0 no action"),
        ({"adjacency": None}, "needs adjacency"),
        ({"adjacency": np.ones((8, 16))}, r"adjacency must have shape \(8, 8\)"),
        ({"adjacency": np.full((8, 8), 4.5)}, "adjacency must hold integers from 0 to 1, but has 4.5"),
    ],
)
def test_invalid_arguments_are_named_and_change_nothing(battle, changes, message):
    policy, arguments = battle
    with pytest.raises(ValueError, match=message):
        policy.act(**arguments | changes)
    policy.act(**arguments)
    scores = policy.scores
    policy.reset()
    policy.act(**arguments)
    np.testing.assert_array_equal(policy.scores, scores)


def test_a_policy_samples_if_its_tests_do_and_leaves_torchs_generator_unchanged():
    generator_state = torch.get_rng_state()
    policy = graphmarl.load_policy(DATA / "format_1" / "1", {"test_greedy": False, "epsilon_finish": 1})
    n_agents = policy.info.n_agents
    actions = {policy.act(np.ones((n_agents, policy.info.obs_size)), None, np.eye(n_agents))[0] for _ in range(100)}
    assert actions == set(range(policy.info.n_actions))
    assert torch.equal(torch.get_rng_state(), generator_state)


def test_a_runs_environment_is_neither_needed_nor_imported(tmp_path):
    path = shutil.copytree(POLICIES / "sga_b", tmp_path / "run") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"env": "pettingzoo", "env_args": {"module": "this"}}))
    assert graphmarl.load_policy(path.parent).info.n_actions == 5
    assert "this" not in sys.modules


def test_settings_that_do_not_fit_the_weights_are_rejected():
    with pytest.raises(ConfigError, match=r"do not fit these settings(?s:.*)size mismatch"):
        graphmarl.load_policy(POLICIES / "graphcomm_3s5z", {"rnn_hidden_dim": 32})
