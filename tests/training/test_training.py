import copy
import itertools
import json

import numpy as np
import psutil
import pytest
import torch

import graphmarl
from graphmarl.config.files import list_builtin_configs
from graphmarl.errors import ConfigError
from graphmarl.runners.parallel import concatenate_stats
from graphmarl.training.loop import summarize_stats
from graphmarl.training.trainer import Trainer
from tests.helpers import assert_close, curves, get_tiny_settings, make_trainer, weights


@pytest.fixture
def train(tmp_path):
    def train(algorithm="qmix", **overrides):
        return graphmarl.train(
            algorithm, "sc2sim", get_tiny_settings(algorithm) | {"local_results_path": tmp_path} | overrides, quiet=True
        )

    return train


@pytest.mark.parametrize("algorithm", list_builtin_configs("algs"))
@pytest.mark.parametrize("threads", [1, 2])
def test_the_same_seed_gives_the_same_run(train, algorithm, threads, device):
    first, second = (train(algorithm, threads=threads, use_cuda=device.type == "cuda") for _ in range(2))
    assert curves(first) == curves(second)
    assert_close(weights(first), weights(second), tolerance=0)
    assert (first.id, second.id, first.config["use_cuda"]) == (1, 2, device.type == "cuda")


def test_a_drawn_seed_is_recorded_and_repeats_the_run(train):
    first = train(seed=None)
    assert curves(train(seed=first.config["seed"])) == curves(first) != curves(train())


def test_testing_does_not_change_what_is_learned(train):
    assert_close(weights(train()), weights(train(test_interval=50, test_nepisode=5, test_greedy=False)), tolerance=0)


@pytest.mark.parametrize("count", [1, 7, 150])
def test_a_test_plays_exactly_test_nepisode_episodes(count):
    assert len(make_trainer("iql", test_nepisode=count).run_test()["return"]) == count


def test_statistics_are_over_episodes_and_not_over_rollouts():
    rollouts = [{"return": np.array([1.0, 2, 3])}, {"return": np.array([10.0])}]
    assert summarize_stats(concatenate_stats(rollouts), "test_") == pytest.approx(
        {"test_return_mean": 4, "test_return_std": 12.5**0.5}
    )


@pytest.mark.parametrize("algorithm", list_builtin_configs("algs"))
def test_a_saved_state_continues_exactly(algorithm, device):
    original, restored = (
        make_trainer(algorithm, use_cuda=device.type == "cuda", **get_tiny_settings(algorithm)) for _ in range(2)
    )
    restored.run_iteration()
    for _ in range(4):
        original.run_iteration()
    restored.load_state_dict(copy.deepcopy(original.state_dict()))
    for _ in range(3):
        np.testing.assert_equal(
            (restored.run_iteration(), restored.run_test()), (original.run_iteration(), original.run_test())
        )


def test_the_run_directory_is_sacreds_and_pymarls(train):
    run = train(name="<b>[red]é", save_model=True, save_model_interval=250)
    metrics, info = (json.loads((run.folder / name).read_bytes()) for name in ("metrics.json", "info.json"))
    tests = metrics["test_battle_won_mean"]
    assert (run.status, run.folder.parent.name, metrics) == ("COMPLETED", "sacred", run.metrics)
    assert (info["test_battle_won_mean"], info["test_battle_won_mean_T"]) == (tests["values"], tests["steps"])
    assert [step // 200 for step in tests["steps"]] == [0, 1, 2, 3]
    assert sorted(int(directory.name) // 250 for directory in run.folder.glob("checkpoints/*")) == [1, 2, 2]
    assert metrics["updates"]["values"][-1] == metrics["episode"]["values"][-1] - 3
    assert run.record["result"]["test_return_mean"] == metrics["test_return_mean"]["values"][-1]
    assert run.record["meta"]["graphmarl"]["environment"] == {
        "backend": "sc2sim",
        "simulated": True,
        "rules_version": 2,
    }
    checkpoint = torch.load(run.weights, weights_only=True)
    assert (checkpoint["config"], checkpoint["t_env"]) == (run.config, tests["steps"][-1])
    output = (run.folder / "cout.txt").read_text(encoding="utf-8")
    assert "<b>[red]é on sc2sim (3m)" in output
    assert "episodes on the simulator" in output


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, "INTERRUPTED"), (RuntimeError, "FAILED")])
def test_a_stopped_run_keeps_its_curves_and_weights(train, tmp_path, monkeypatch, error, status):
    run_iteration = Trainer.run_iteration

    def advance_until_error(trainer):
        if trainer.t_env > 250:
            raise error
        return run_iteration(trainer)

    monkeypatch.setattr(Trainer, "run_iteration", advance_until_error)
    with pytest.raises(error):
        train()
    directory = tmp_path / "sacred" / "1"
    assert json.loads((directory / "run.json").read_bytes())["status"] == status
    assert len(json.loads((directory / "info.json").read_bytes())["test_return_mean"]) == 2
    assert len(list(directory.glob("checkpoints/*/weights.pt"))) == 1


def test_an_invalid_config_writes_nothing(train, tmp_path):
    with pytest.raises(ConfigError):
        train(buffer_size=1)
    assert not list(tmp_path.iterdir())


def test_warnings_are_printed(train, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    memory = psutil.virtual_memory()._replace(available=1000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    run = train(use_cuda=True, t_max=10)
    output = (run.folder / "cout.txt").read_text(encoding="utf-8")
    assert run.config["use_cuda"] is False
    assert all(text in output for text in ("finds no GPU", "Lower buffer_size", "Nothing was learned"))


@pytest.mark.parametrize(
    ("algorithm", "env_config"),
    [
        *itertools.product(list_builtin_configs("algs"), ["sc2v2sim"]),  # the tests above cover sc2sim
        *itertools.product(
            sorted(set(list_builtin_configs("algs")) - {"hpn"}), ["formation"]
        ),  # hpn needs an entity layout
        # An external environment starts a process, so it is tested with one algorithm for each learner.
        *itertools.product(["graphcomm", "qtran", "coma", "sga", "maddpg"], ["pettingzoo"]),
        ("qmix", "gymma"),
    ],
)
def test_algorithms_train_on_the_other_environments(algorithm, env_config, tmp_path):
    if package := {"pettingzoo": "mpe2", "gymma": "lbforaging"}.get(env_config):
        pytest.importorskip(package)
    settings = get_tiny_settings(algorithm) | {"local_results_path": tmp_path, "t_max": 400, "batch_size_run": 1}
    if algorithm == "hpn":
        settings["updates_per_episode"] = 1
    run = graphmarl.train(algorithm, env_config, settings, quiet=True)
    assert run.metrics["updates"]["values"][-1] >= 1
    assert all(None not in curve["values"] for curve in run.metrics.values())


@pytest.mark.parametrize(
    ("algorithm", "overrides", "message"),
    [
        ("qmix", {"mixer": "qtran_base"}, "Use vdn or qmix or qatten"),
        ("qtran", {"mixer": "qmix"}, "Use qtran_base"),
        ("coma", {"critic": "value"}, "Use coma"),
        ("sga", {"action_selector": "epsilon_greedy"}, "Use action_selector=multinomial"),
        ("qmix", {"action_selector": "multinomial"}, "Use action_selector=epsilon_greedy"),
        ("sga", {"mac": "basic_mac"}, "Use mac=graph_mac"),
        ("graphcomm", {"relations": "[[0, 1], [1, 0]]"}, "needs 3 rows of 3 numbers"),
    ],
)
def test_incompatible_components_are_rejected(train, algorithm, overrides, message):
    with pytest.raises(ConfigError, match=message):
        train(algorithm, **overrides)


def test_with_overlap_each_rollout_uses_the_weights_from_before_the_previous_update(monkeypatch):
    trainer, collected, trained_on = make_trainer("qmix", **get_tiny_settings("qmix"), overlap=True, threads=2), [], []
    collect, learn = trainer.runner.collect_episodes, trainer.learner.learn

    def record_rollout(controller, *arguments):
        episodes, stats = collect(controller, *arguments)
        collected.append((episodes, copy.deepcopy(controller.state_dict())))
        return episodes, stats

    monkeypatch.setattr(trainer.runner, "collect_episodes", record_rollout)
    monkeypatch.setattr(
        trainer.learner, "learn", lambda episodes, schedule: trained_on.append(episodes) or learn(episodes, schedule)
    )
    for _ in range(5):
        initial_weights = copy.deepcopy(trainer.controller.state_dict())
        trainer.run_iteration()
        assert_close(collected[-1][1], initial_weights, tolerance=0)
    assert trained_on == [[], *(episodes for episodes, _ in collected[:-1])]
    assert trainer.learner.n_updates == 4 * 3 - 3
