"""The example plugins, and the code and the commands of docs/extending.md."""

import ast
import contextlib
import re
import shutil
import sys

import numpy as np
import pytest

from graphmarl.backends.cuda.backend import CudaBackend
from graphmarl.cli.main import main
from graphmarl.learners.base import Schedule
from graphmarl.registry import ROLES
from graphmarl.tracking.run_directory import Run
from graphmarl.training.plugins import import_plugins
from tests.helpers import CHECKOUT, add_agent_outputs, get_tiny_settings, make_learner, random_episode

GUIDE = (CHECKOUT / "docs" / "extending.md").read_text()
CODE_BLOCKS = re.findall(r"^```python\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
COMMANDS = re.findall(r"^\./run\.sh (.*)", GUIDE, re.MULTILINE)
EXAMPLES = sorted((CHECKOUT / "examples").glob("*.py"))
# The examples of release 0.2, which users have copied. Never edit them.
OLD_EXAMPLES = sorted((CHECKOUT / "tests" / "data" / "plugins_0_2").glob("*.py"))


def get_command(example):
    (command,) = re.findall(r"^\./run\.sh (.*)", example.read_text(), re.MULTILINE)
    return command


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Run a command in a directory that has the examples and the guide's plugins, and unload its plugin afterwards."""
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("policies", "__*"))
    for code in CODE_BLOCKS:
        if match := re.match(r"# (\w+\.py):", code):
            (tmp_path / match[1]).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for registry in ROLES.values():
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))

    def train(command, *settings):
        sizes = "rollout_steps=100" if "ppo" in command else "batch_size=4 updates_per_episode=0.25"
        run_settings = f"t_max=250 batch_size_run=4 test_nepisode=2 seed=1 threads=1 {sizes}"
        assert main([*command.split(), "with", *run_settings.split(), *settings]) == 0
        metrics = Run.find(1).metrics
        assert metrics["updates"]["values"][-1] > 0
        return metrics

    yield train
    for file in tmp_path.rglob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[1])
def test_a_command_of_the_guide_trains(train, command):
    train(command)


def test_the_guide_has_a_command_for_every_plugin():
    assert {get_command(example) for example in EXAMPLES} <= set(COMMANDS)
    assert len(COMMANDS) == len(EXAMPLES) + sum(code.startswith("#") for code in CODE_BLOCKS)


@pytest.mark.parametrize("example", OLD_EXAMPLES, ids=lambda file: file.stem)
def test_an_example_of_release_0_2_trains_unchanged(train, example, tmp_path):
    assert get_command(example) in COMMANDS
    shutil.copy(example, tmp_path / "examples")
    train(get_command(example))


def test_a_cuda_graph_can_contain_g2anet_and_the_guides_plugins(train, device):
    """`train` provides the files."""
    import_plugins(["examples/g2anet_agent.py", "gated.py", "living.py", "hysteretic.py", "pooled.py"])
    for algorithm, settings in (
        ("graphcomm", {"agent": "g2anet", "mixer": "living"}),
        ("graphcomm", {"agent": "gated", "learner": "hysteretic", "message_delay": 1}),
        ("mappo", {"critic": "pooled"}),
    ):
        with contextlib.closing(CudaBackend(0, device)) as backend:
            learner = make_learner(algorithm, backend=backend, **get_tiny_settings(algorithm) | settings)
            episodes = [random_episode(np.random.default_rng(seed), 20) for seed in range(5)]
            assert learner.learn(add_agent_outputs(learner, episodes), Schedule())["updates"] > 0
        assert not backend.notes


def test_g2anet_trains_with_dropped_and_delayed_messages_and_logs_its_gates(train):
    metrics = train(get_command(CHECKOUT / "examples" / "g2anet_agent.py"), "message_drop=0.2", "message_delay=2")
    assert 0 < metrics["sparsity_loss"]["values"][-1] < 0.02
    assert {"gate_rate", "gate_rate_mean", "test_gate_rate_mean", "test_sparsity_loss_mean"} <= metrics.keys()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.stem)
def test_an_example_is_short_and_imports_only_names_of_the_guide(example):
    source = example.read_text()
    assert len(source.splitlines()) < 60
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("graphmarl"):
            assert node.module in GUIDE
            assert [alias.name for alias in node.names if not re.search(rf"\b{alias.name}\b", GUIDE)] == []


def test_the_guides_script_wins_a_battle_with_a_trained_policy(monkeypatch, capsys):
    monkeypatch.chdir(CHECKOUT)
    (script,) = (code for code in CODE_BLOCKS if "load_policy" in code)
    exec(script, {})
    assert capsys.readouterr().out == "True (8, 8)\n"


@pytest.mark.parametrize(
    ("plugin", "message"),
    [("nowhere.py", "no plugin file"), ("no_such_module", "Cannot import"), ("json.py", "Rename")],
)
def test_a_plugin_that_cannot_be_imported_is_named(plugin, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "json.py").touch()
    assert main(["--plugin", plugin, "--config=qmix", "--env-config=sc2sim"]) == 2
    assert message in capsys.readouterr().err
