import sys

import numpy as np
import pytest

pytest.importorskip("pettingzoo")  # it has no release for Python 3.15

from mpe2 import simple_spread_v4
from pettingzoo.test import parallel_api_test, parallel_seed_test

import graphmarl
from graphmarl.cli.main import main
from graphmarl.config.load import load_config
from graphmarl.envs.pettingzoo import worker_env
from graphmarl.envs.pettingzoo.adapter import PettingZooEnv, PettingZooSettings
from graphmarl.envs.pettingzoo.worker_env import make_pettingzoo_env
from graphmarl.errors import ConfigError
from tests.envs.scripted_envs import NAMES, run_episode

pytestmark = pytest.mark.usefixtures("restore_sys_path")


@pytest.fixture
def restore_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def make_env(seed=0, **env_args):
    return make_pettingzoo_env(PettingZooSettings.parse(env_args), seed)


def make_scripted_env(env_args=None, **kwargs):
    return make_env(module="tests.envs.scripted_envs", kwargs=kwargs, **env_args or {})


def flag_agents_at(*steps):
    """Flag agent i at step `steps[i]` only."""
    return lambda step_count: {name: True for name, step in zip(NAMES, steps, strict=True) if step == step_count}


def get_ending(env):
    step_results = run_episode(env)
    frame = step_results[-1].frame
    assert frame["terminated"] != frame["truncated"]
    return len(step_results), "terminated" if frame["terminated"] else "truncated"


@pytest.mark.parametrize(("env", "env_args"), [("formation", {"scenario": "c"}), ("sc2sim", {"map_name": "MMM"})])
@pytest.mark.filterwarnings("error")
def test_exported_environments_pass_pettingzoo_api_test(env, env_args):
    parallel_api_test(graphmarl.parallel_env(env, **env_args), num_cycles=200)
    first, second = (graphmarl.parallel_env(env, **env_args).reset(seed=3) for _ in range(2))
    np.testing.assert_equal(first, second)
    info = first[1]["agent_0"]
    assert info["adjacency"].tolist() == info["hears"].tolist()


def test_exported_environment_passes_pettingzoo_seed_test():
    parallel_seed_test(lambda: graphmarl.parallel_env("formation"), num_cycles=30)


def test_simple_spread_matches_the_unwrapped_environment():
    env, expected_env = make_env(seed=5), simple_spread_v4.parallel_env()
    frame = env.reset().frame
    observations, _ = expected_env.reset(seed=int(np.random.default_rng(5).integers(2**31)))
    for actions in np.random.default_rng(0).integers(5, size=(25, 3)).tolist():
        np.testing.assert_array_equal(frame["obs"], list(observations.values()))
        frame = env.step(actions).frame
        observations, rewards, *_ = expected_env.step(dict(zip(expected_env.agents, actions, strict=True)))
        assert frame["reward"] == list(rewards.values())
    assert (frame["terminated"], frame["truncated"], frame["alive"].all()) == (False, True, True)
    np.testing.assert_array_equal(frame["obs"], list(observations.values()))


def test_heterogeneous_agents_are_padded_and_typed():
    env = make_env(module="mpe2.simple_speaker_listener_v4")
    frame, info = env.reset().frame, env.get_env_info()[0]
    assert (info.agent_types, frame["avail_actions"].sum(axis=1).tolist()) == ((1, 0), [3, 5])
    assert not frame["obs"][0, 3:].any()


def test_action_masks_and_terminations_are_forwarded():
    env = make_env(module="graphmarl", kwargs={"env": "sc2sim"})
    assert env.reset().frame["avail_actions"].sum(axis=1).tolist() == [5, 5, 5]
    assert get_ending(env)[1] == "terminated"


@pytest.mark.parametrize(
    ("kwargs", "expected_ending"),
    [
        ({"get_terminations": lambda step: dict.fromkeys([*NAMES, "__all__"], step >= 5)}, "terminated"),
        ({"get_terminations": lambda step: dict.fromkeys(NAMES, step >= 5) | {"__all__": False}}, "terminated"),
        ({"get_terminations": lambda step: {"__all__": step >= 5}}, "terminated"),
        ({"get_terminations": flag_agents_at(2, 5)}, "terminated"),
        ({"get_terminations": flag_agents_at(5, 5), "get_truncations": flag_agents_at(5, 5)}, "terminated"),
        ({"get_terminations": flag_agents_at(2, 5), "list_agents": {2: NAMES[1:], 5: []}.get}, "terminated"),
        ({"get_truncations": lambda step: {"__all__": step >= 5}}, "truncated"),
        ({"get_truncations": flag_agents_at(3, 5)}, "truncated"),
        ({"get_terminations": flag_agents_at(5, 0), "get_truncations": flag_agents_at(0, 5)}, "truncated"),
        ({"list_agents": {5: []}.get}, "truncated"),
    ],
)
def test_episode_ends_when_the_environment_signals_it(kwargs, expected_ending):
    assert get_ending(make_scripted_env(**kwargs)) == (5, expected_ending)


def test_terminated_agent_is_dead_and_truncated_agent_keeps_its_observation():
    env = make_scripted_env(get_terminations=flag_agents_at(2, 0), get_truncations=flag_agents_at(0, 3))
    frames = [step_result.frame for step_result in run_episode(env)]
    assert [frame["alive"].tolist() for frame in frames] == [[True, True], [False, True], [False, True]]
    assert [frame["obs"].ravel().tolist() for frame in frames] == [[1, 1], [0, 2], [0, 3]]


def test_max_cycles_is_not_overridden():
    env = make_env(module="mpe2.simple_v3", kwargs={"max_cycles": 1200})
    assert get_ending(env) == (1200, "truncated")
    assert env.get_env_info()[0].episode_limit in (1200, 1201)


@pytest.mark.parametrize(("env_args", "expected_length"), [({}, 1500), ({"episode_limit": 7}, 7)])
def test_only_an_explicit_episode_limit_truncates(env_args, expected_length):
    env = make_scripted_env(env_args, get_truncations=flag_agents_at(1500, 1500))
    assert get_ending(env) == (expected_length, "truncated")


def test_endless_episode_is_rejected(monkeypatch):
    monkeypatch.setattr(worker_env, "MAX_UNDECLARED_STEPS", 600)
    with pytest.raises(ConfigError, match=r"not ended after 600 steps. Set env_args.episode_limit"):
        run_episode(make_scripted_env())


@pytest.mark.parametrize("task", ["simple_tag_v4", "simple_adversary_v3", "simple_push_v3", "simple_crypto_v3"])
def test_competitive_mpe_task_is_rejected_before_training(task):
    with pytest.raises(ConfigError, match=r"may be opponents.*reward_scalarisation=mean"):
        make_env(module=f"mpe2.{task}")


def test_unequal_rewards_that_the_probe_misses_are_rejected_in_the_run():
    env = make_scripted_env(get_rewards=lambda step: [step > 600, 0])
    with pytest.raises(ConfigError, match=r"\{'agent_0': 1.0, 'agent_1': 0.0\}"):
        run_episode(env)


@pytest.mark.parametrize(("scalarisation", "expected"), [("mean", [1]), ("sum", [2]), ("individual", [3, -1])])
def test_unequal_rewards_are_combined_on_request(scalarisation, expected):
    env = make_scripted_env({"reward_scalarisation": scalarisation, "episode_limit": 1}, get_rewards=lambda _: [3, -1])
    assert (run_episode(env)[0].frame["reward"], env.get_env_info()[0].reward_size) == (expected, len(expected))


def test_dead_agents_reward_does_not_count_as_unequal():
    env = make_scripted_env(get_terminations=flag_agents_at(2, 5), get_rewards=lambda step: [step <= 2, 1])
    assert get_ending(env) == (5, "terminated")


def test_kwargs_are_parsed_from_command_line_text():
    overrides = {
        "env_args.kwargs.N": "4",
        "env_args.kwargs.local_ratio": "5e-1",
        "env_args.kwargs.continuous_actions": "false",
    }
    settings = load_config("qmix", "pettingzoo", overrides).env.settings
    assert settings.kwargs == {"N": 4, "local_ratio": 0.5, "continuous_actions": False}
    assert make_pettingzoo_env(settings, 0).get_env_info()[0].n_agents == 4


@pytest.mark.parametrize(
    ("env_args", "message"),
    [
        ({"module": "mpe2.simple_sprad_v4"}, "Cannot import mpe2.simple_sprad_v4"),
        ({"module": "absent_env"}, "working directory.*PYTHONPATH"),
        ({"module": "/elsewhere/env.py"}, "add its directory to PYTHONPATH"),
        ({"module": "random"}, "has no parallel_env.*random.py"),
        ({"module": "graphmarl", "kwargs": {"env": "PettingZoo", "module": "my_env"}}, "only wraps another package"),
        ({"kwargs": {"n": 3}}, "unexpected keyword argument 'n'"),
        ({"kwargs": {"local_ratio": 2}}, "local_ratio"),
        ({"kwargs": {"continuous_actions": True}}, "Only Discrete actions"),
    ],
)
def test_unsuitable_environment_raises_config_error(env_args, message):
    with pytest.raises(ConfigError, match=message):
        make_env(**env_args)


@pytest.mark.parametrize("name", ["tasks.my_env", "tasks/my_env.py", "./tasks/my_env.py"])
def test_file_name_is_converted_to_module_name(name):
    assert PettingZooSettings(module=name).module == "tasks.my_env"


def test_module_in_working_directory_trains_and_is_imported_only_by_workers(tmp_path, monkeypatch):
    (tmp_path / "my_env.py").write_text("from mpe2.simple_spread_v4 import parallel_env\n")
    monkeypatch.chdir(tmp_path)
    overrides = "env_args.module=my_env.py env_args.kwargs.max_cycles=5 t_max=20 test_nepisode=1 batch_size_run=1"
    assert main(["--config=qmix", "--env-config=pettingzoo", "with", *overrides.split(), "threads=1"]) == 0
    assert "my_env" not in sys.modules


@pytest.mark.parametrize("module", ["mpe2.absent_v1", "lbforaging", "json"])
def test_working_directory_is_not_searched_for_supported_or_installed_modules(module):
    expected_path = list(sys.path)
    with pytest.raises(ConfigError):
        make_env(module=module)
    assert sys.path == expected_path


@pytest.mark.parametrize(
    ("module", "is_reported"),
    [
        ("mpe2.simple_spread_v4", False),
        ("pettingzoo.sisl.pursuit_v6", False),
        ("graphmarl", False),
        ("graphmarl.__main__", True),
        ("pettingzoo.test.all_parameter_combs", True),
        ("mpe2_fork.simple_spread_v4", True),
        ("results.sacred.1.my_env", True),
    ],
)
def test_imported_modules_are_reported_without_importing(module, is_reported):
    env = load_config("qmix", "pettingzoo", {"env_args.module": module}).env
    PettingZooEnv.check_installed(env.settings)
    assert PettingZooEnv.get_imported_modules(env.settings) == ({"module": module} if is_reported else {})
