"""Resuming, evaluating and continuing a run whose settings, scenario or code may have changed."""

import json
import shutil
import signal
import sys

import pytest

import graphmarl
from graphmarl.cli.main import main
from graphmarl.errors import ConfigError
from graphmarl.tracking.files import write_json
from graphmarl.tracking.identity import get_identity
from graphmarl.tracking.run_directory import Run
from graphmarl.tracking.serialization import load_file, save_file
from tests.helpers import get_tiny_settings, train_until
from tests.training.plugin_fixtures import MIXER_PLUGIN, load_plugins  # noqa: F401

# ruff: noqa: F811 - the parameter `load_plugins` is the imported fixture

SETTINGS = get_tiny_settings("qmix") | {"t_max": 200, "threads": 1}
SCENARIO = "allies: [[marine, 2, 9, 16]]\nenemies: [[marine, 2, 23, 16]]\nepisode_limit: 10\n"


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(**overrides):
    return graphmarl.train("qmix", "sc2sim", SETTINGS | overrides, quiet=True)


def make_interrupted_run(**overrides):
    with pytest.raises(KeyboardInterrupt):
        train_until(0, signal.SIGTERM, "qmix", "sc2sim", SETTINGS | overrides)
    return Run.find(1)


def edit_metadata(run, edit):
    record = run.record
    edit(record["meta"]["graphmarl"])
    write_json(run.folder / "run.json", record)


def read_output(run):
    return (run.folder / "cout.txt").read_text()


def test_resume_lists_the_edits_to_the_config_and_changes_nothing():
    run = make_interrupted_run()
    original, record = run.config, run.record
    write_json(run.folder / "config.json", original | {"lr": 0.1, "rnn_hidden_dim": 8, "seed": 2})
    with pytest.raises(ConfigError) as error:
        graphmarl.resume(run)
    assert all(text in str(error.value) for text in ("lr=0.1 (was 0.0005)", "rnn_hidden_dim=8 (was 64)", "seed=2 (was"))
    assert run.record == record
    write_json(run.folder / "config.json", original | {"log_interval": 7})
    assert graphmarl.resume(run, quiet=True).status == "COMPLETED"


def test_resume_rejects_a_missing_or_edited_plugin_unless_told_to_record_both(load_plugins):
    load_plugins(mine=MIXER_PLUGIN)
    run = make_interrupted_run(mixer="scaled")
    load_plugins()
    for open_run in (graphmarl.resume, graphmarl.evaluate):
        with pytest.raises(ConfigError, match=r"Add: --plugin mine\.py"):
            open_run(run)
    load_plugins(mine=MIXER_PLUGIN.replace("2 *", "3 *"))
    assert "the plugin mine was edited" in read_output(graphmarl.evaluate(run, 1, quiet=True))
    with pytest.raises(ConfigError, match=r"the plugin mine was edited.*--allow-code-change"):
        graphmarl.resume(run)
    assert main(["resume", "1", "--allow-code-change"]) == 0
    assert len({version.used_plugins[0].digest for version in get_identity(run).code_versions}) == 2


@pytest.mark.parametrize("upgrade", [{"version": "0.2.9"}, {"commit": "0" * 40}])
def test_resume_rejects_an_edited_builtin_module_but_accepts_an_upgrade(monkeypatch, upgrade):
    monkeypatch.setattr("graphmarl.training.metadata._get_git_commit", lambda: "1" * 40)
    run = make_interrupted_run()
    other_code = {"digest": "other", "files": [["modules/mixers/qmix.py", "other"]]}
    edit_metadata(run, lambda metadata: metadata["code"].update(other_code))
    with pytest.raises(ConfigError, match=r"graphmarl/modules/mixers/qmix\.py was edited"):
        graphmarl.resume(run)
    edit_metadata(run, lambda metadata: metadata.update(upgrade))
    edit_metadata(run, lambda metadata: metadata["environment"].update(rules_version=0))
    identity = get_identity(graphmarl.resume(run, quiet=True))
    assert [version.digest == "other" for version in identity.code_versions] == [True, False]
    assert identity.environment["rules_version"].startswith("0 then ")


def test_a_scenario_is_identified_by_its_contents_and_stored_with_the_run(tmp_path, monkeypatch):
    (tmp_path / "a.yaml").write_text(SCENARIO)
    run = make_interrupted_run(**{"env_args.map_name": "a.yaml"})
    key = get_identity(run).compute_key()
    assert get_identity(train(**{"env_args.map_name": "./a.yaml"})).compute_key() == key
    (tmp_path / "a.yaml").write_text(SCENARIO.replace("10", "5"))
    assert get_identity(train(**{"env_args.map_name": "a.yaml"})).compute_key() != key
    edited = graphmarl.evaluate(run, 1, {"env_args.map_name": "a.yaml"}, quiet=True)
    assert (edited.per_episode[0]["length"], "a.yaml (its contents differ)" in read_output(edited)) == (5, True)

    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    stored_copy = run.get_input_path("map_name", "a.yaml")
    stored_copy.write_text(SCENARIO.replace("10", "5"))
    with pytest.raises(ConfigError, match=r"the contents of .*a\.yaml"):
        graphmarl.resume(run)
    stored_copy.write_text(SCENARIO)
    assert get_identity(graphmarl.resume(run, quiet=True)).compute_key() == key
    standalone_weights = shutil.copy(run.weights, tmp_path)
    evaluations = [graphmarl.evaluate(run, 1, quiet=True), train(checkpoint_path=standalone_weights, evaluate=True)]
    for evaluation in evaluations:
        assert (evaluation.per_episode[0]["length"], "Changed" in read_output(evaluation)) == (10, False)


def test_a_scenario_of_format_2_comes_from_the_record(tmp_path):
    (tmp_path / "a.yaml").write_text(SCENARIO)
    run = train(**{"env_args.map_name": "a.yaml"})
    edit_metadata(run, lambda metadata: metadata.pop("input_files"))
    save_file(run.weights, {key: value for key, value in load_file(run.weights).items() if key != "metadata"})
    (tmp_path / "a.yaml").unlink()
    evaluation = graphmarl.evaluate(run, 1, quiet=True)
    assert (evaluation.per_episode[0]["length"], "Changed" in read_output(evaluation)) == (10, False)


def test_continued_runs_inherit_their_settings_and_share_an_experiment_when_their_origins_do(capsys):
    for seed, gamma in ((1, 0.9), (2, 0.9), (3, 0.8)):
        train(seed=seed, gamma=gamma, mixer="vdn", **{"env_args.comm_range": 3})
    for number in (1, 2, 3):
        arguments = (
            f"--config=qmix --env-config=sc2sim with checkpoint_path=results/sacred/{number} t_max=400 gamma=0.5"
        )
        assert main(arguments.split()) == 0
    assert "Changed from the checkpoint: t_max=400 (was 200), gamma=0.5 (was 0.9)." in capsys.readouterr().out
    first, second, third = (Run.find(number) for number in (4, 5, 6))
    assert (second.config["seed"], second.config["mixer"], second.config["env_args"]["comm_range"]) == (2, "vdn", 3)
    assert get_identity(first).compute_key() == get_identity(second).compute_key() != get_identity(third).compute_key()


def test_a_checkpoint_at_its_t_max_continues_to_that_of_the_environment_file(capsys):
    train()
    arguments = "--config=qmix --env-config=sc2sim print_config with checkpoint_path=results/sacred/1"
    assert main(arguments.split()) == 0
    assert "t_max: 2050000\ntest_interval: 200\n" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["evaluate 1", "resume 1", "watch 1", "with checkpoint_path=results/sacred/1"])
def test_opening_a_run_imports_no_module_that_it_names(command, tmp_path, capsys):
    run = make_interrupted_run()
    (tmp_path / "foreign.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    config = run.config | {"env": "pettingzoo", "env_args": {"module": "foreign"}}
    write_json(run.folder / "config.json", config)
    save_file(run.weights, load_file(run.weights) | {"config": config})
    assert main(command.split()) == 2
    assert "--plugin foreign" in capsys.readouterr().err
    assert ((tmp_path / "imported").exists(), "foreign" in sys.modules) == (False, False)


def test_a_module_in_the_working_directory_is_used_when_the_command_names_it(tmp_path, capsys):
    pytest.importorskip("mpe2")
    (tmp_path / "spread.py").write_text("from mpe2.simple_spread_v4 import parallel_env")
    overrides = {"env_args.module": "spread", "t_max": 1, "batch_size_run": 1, "test_nepisode": 1}
    run = graphmarl.train("iql", "pettingzoo", overrides, quiet=True)
    assert [plugin.name for plugin in get_identity(run).code_versions[0].used_plugins] == ["spread"]
    assert main(["evaluate", "1", "--json", "with", "env_args.module=spread"]) == 0
    assert json.loads(capsys.readouterr().out)["per_episode"][0]["outcome"] is None
