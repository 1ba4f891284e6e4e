import sys

import numpy as np
import pytest

pytest.importorskip("gymnasium")

import gymnasium

import graphmarl
from graphmarl.envs.gymma.adapter import GymmaEnv, GymmaSettings
from graphmarl.envs.gymma.worker_env import GymmaWorkerEnv
from graphmarl.errors import ConfigError
from tests.envs.scripted_envs import run_episode

SCRIPTED_KEY = "tests.envs.scripted_envs:Scripted-v0"
FORAGING_KEY = "lbforaging:Foraging-5x5-2p-1f-v3"


def make_env(key=SCRIPTED_KEY, seed=0, **env_args):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(sys, "path", list(sys.path))
        return GymmaWorkerEnv(GymmaSettings.parse({"key": key, **env_args}), seed)


def get_ending(env):
    step_results = run_episode(env)
    return len(step_results), step_results[-1].frame["terminated"], step_results[-1].frame["truncated"]


@pytest.mark.parametrize(
    ("key", "time_limit", "expected_sizes"),
    [(FORAGING_KEY, 50, (2, 6, 9, 18)), ("rware:rware-tiny-2ag-v2", 40, (2, 5, 71, 142))],
)
def test_real_task_matches_the_unwrapped_environment(key, time_limit, expected_sizes):
    pytest.importorskip(key.partition(":")[0])
    env = make_env(key, seed=3, time_limit=time_limit)
    expected_env = gymnasium.wrappers.TimeLimit(gymnasium.make(key, disable_env_checker=True), time_limit)
    info, provenance = env.get_env_info()
    assert (info.n_agents, info.n_actions, info.obs_size, info.state_size) == expected_sizes
    assert provenance["version"].startswith("2.")
    seed_rng, action_rng, total_reward = np.random.default_rng(3), np.random.default_rng(0), 0
    for _ in range(5):
        frame = env.reset().frame
        observations, _ = expected_env.reset(seed=int(seed_rng.integers(2**31)))
        terminated = truncated = False
        while not (terminated or truncated):
            np.testing.assert_array_equal(frame["state"], np.concatenate(observations))
            actions = action_rng.integers(info.n_actions, size=info.n_agents).tolist()
            frame = env.step(actions).frame
            observations, rewards, terminated, truncated, _ = expected_env.step(actions)
            assert (frame["terminated"], frame["truncated"]) == (terminated, truncated and not terminated)
            assert frame["reward"] == [sum(rewards)]
            total_reward += sum(rewards)
        np.testing.assert_array_equal(frame["obs"], observations)
    assert total_reward > 0 or "rware" in key  # random robots almost never deliver a shelf


def test_foraging_trains_and_logs_epymarl_metrics(tmp_path, monkeypatch):
    pytest.importorskip("lbforaging")
    monkeypatch.chdir(tmp_path)
    overrides = {"env_args.key": FORAGING_KEY, "env_args.time_limit": 10, "env_args.common_reward": False}
    overrides |= {"t_max": 60, "batch_size": 2, "batch_size_run": 1, "test_nepisode": 2, "threads": 1, "seed": 1}
    metrics = graphmarl.train("iql", "gymma", overrides, quiet=True).metrics
    assert {"loss", "test_total_return_mean", "test_agent_1_return_mean"} <= set(metrics)
    assert max(metrics["test_ep_length_mean"]["values"]) == 10


def test_observations_and_actions_are_padded():
    frame = run_episode(make_env())[0].frame
    assert frame["obs"].tolist() == [[1, 0], [1, 1]]
    assert frame["avail_actions"].tolist() == [[True, True, True], [True, True, False]]


@pytest.mark.parametrize(
    ("env_args", "expected_ending"),
    [
        ({}, (4, True, False)),
        ({"time_limit": 4}, (4, True, False)),
        ({"time_limit": 3}, (3, False, True)),
        ({"time_limit": 3, "truncation_as_termination": True}, (3, True, True)),
        ({"kwargs": {"max_episode_steps": "3"}}, (3, False, True)),
        ({"kwargs": {"termination_steps": [999, 999]}}, (100, False, True)),
    ],
)
def test_episode_ends_when_all_agents_terminate_or_at_the_time_limit(env_args, expected_ending):
    assert get_ending(make_env(**env_args)) == expected_ending


@pytest.mark.parametrize(
    ("env_args", "expected_reward"),
    [
        ({}, [4]),
        ({"reward_scalarisation": "mean"}, [2]),
        ({"common_reward": False}, [1, 3]),
        ({"kwargs": {"reward": 5}}, [5]),
        ({"kwargs": {"reward": 5}, "common_reward": False}, [5, 5]),
        ({"kwargs": {"reward": [1, -1]}, "reward_scalarisation": "sum"}, [0]),
    ],
)
def test_rewards_are_combined_as_in_epymarl(env_args, expected_reward):
    env = make_env(**env_args)
    assert run_episode(env)[0].frame["reward"] == expected_reward
    assert env.get_env_info()[0].reward_size == len(expected_reward)


def test_numeric_info_and_agent_returns_are_episode_stats():
    env = make_env(common_reward=False)
    expected_stats = {"step_count": 4, "agent_0_return": 4, "agent_1_return": 12, "total_return": 16}
    assert [run_episode(env)[-1].stats for _ in range(2)] == [expected_stats] * 2


@pytest.mark.parametrize("key", ["pz:mpe2.simple_spread_v4", "pz-mpe-simple-spread-v3"])
def test_pettingzoo_key_selects_a_module(key):
    pytest.importorskip("mpe2")
    env = make_env(key, time_limit=7, kwargs={"N": 2})
    assert (get_ending(env), env.get_env_info()[0].n_agents) == ((7, False, True), 2)
    summed, individual = (run_episode(make_env(key, time_limit=1, common_reward=flag))[0] for flag in (True, False))
    assert summed.frame["reward"] == [sum(individual.frame["reward"])]


@pytest.mark.parametrize(
    ("env_args", "message"),
    [
        ({"kwargs": {"reward": [1, -1]}}, "may be opponents"),
        ({"key": "pz:tests.envs.scripted_envs", "kwargs": {"get_rewards": lambda _: [1, 0]}}, "may be opponents"),
        ({"kwargs": {"max_steps": 500}}, "max_steps=500 exceeds the default env_args.time_limit=100"),
        ({"kwargs": {"size": 1}}, "unexpected keyword argument 'size'"),
        ({"key": "tests.envs.scripted_envs:Scriptd-v0"}, "Did you mean 'Scripted-v0'"),
        ({"key": "Absent-v0"}, "MODULE:ID"),
        ({"key": "absent_package:Task-v0"}, "Cannot import absent_package"),
        ({"key": "a:b:Task-v0"}, "should name a module"),
        ({"key": "CartPole-v1"}, "one space for each agent"),
        ({"key": "vmas-balance"}, "VMAS"),
        ({"pretrained_wrapper": "PretrainedTag"}, "pretrained_wrapper='PretrainedTag' is not supported"),
    ],
)
def test_unsuitable_task_raises_config_error(env_args, message):
    with pytest.raises(ConfigError, match=message):
        make_env(**env_args)


@pytest.mark.parametrize(
    ("key", "expected_modules"),
    [
        (FORAGING_KEY, {}),
        ("rware:rware-tiny-2ag-v2", {}),
        ("pz:mpe2.simple_spread_v4", {}),
        ("CartPole-v1", {}),
        ("my_tasks:Task-v0", {"key": "my_tasks"}),
        ("pz:my_tasks.task_v0", {"key": "my_tasks.task_v0"}),
        ("pz-test-all-parameter-combs", {"key": "pettingzoo.test.all_parameter_combs"}),
    ],
)
def test_imported_modules_are_reported_without_importing(key, expected_modules):
    assert GymmaEnv.get_imported_modules(GymmaSettings(key=key)) == expected_modules
