import json
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import graphmarl
from graphmarl.cli.main import main
from graphmarl.confidence_intervals import compute_wilson_interval
from graphmarl.tracking.run_directory import Run
from tests.helpers import get_tiny_settings


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("working_directory")
    for algorithm, env in (("qmix", "sc2sim"), ("sga", "formation")):
        overrides = get_tiny_settings(algorithm) | {
            "local_results_path": working_directory / "results",
            "name": f"[red]{algorithm}",
        }
        graphmarl.train(algorithm, env, overrides, quiet=True)
    return working_directory


@pytest.fixture
def command(working_directory, monkeypatch, capsys):
    def command(arguments, code=0):
        assert main(arguments.split()) == code
        return "".join(capsys.readouterr())

    monkeypatch.chdir(working_directory)
    return command


def test_evaluate_needs_no_flags_and_gives_an_interval(command):
    message = re.search(r"1000 episodes on the simulator: win rate (.+)% \((.+)% to (.+)%\)", command("evaluate 1"))
    rate, *interval = (float(number) / 100 for number in message.groups())
    assert interval == pytest.approx(compute_wilson_interval(rate, 1000), abs=6e-4)


def test_evaluate_plays_the_requested_episodes_from_an_unseen_seed_and_stores_them(command, working_directory):
    result = json.loads(command("evaluate results/sacred/2 --episodes 7 --json"))
    stored, collided = Run(working_directory / result["folder"]), result["metrics"]["test_collision_mean"]
    assert (result["episodes"], collided * 7) == (7, pytest.approx(round(collided * 7)))
    assert result["intervals"]["test_collision_mean"] == list(compute_wilson_interval(collided, 7))
    assert (stored.record["result"], stored.config["seed"] != 1) == (result["metrics"], True)
    assert json.loads(command(f"evaluate {stored.id} --episodes 7 --json"))["step"] == result["step"]


def test_an_sga_policy_is_tested_and_trained_on_with_another_team_size(command):
    assert "sga on formation (b)" in command("evaluate 2 --episodes 5 with env_args.scenario=b message_delay=1")
    continuation = (
        "with checkpoint_path=results/sacred/2 env_args.n_agents=9 t_max=900 batch_size_run=2 rollout_steps=100"
    )
    assert "Loaded the weights of step" in command(
        f"--config=sga --env-config=formation {continuation} test_nepisode=2"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate 99", "no run in results/sacred/99"),
        ("resume nowhere", "no run in nowhere"),
        ("evaluate 1 --episodes 0", "test_nepisode=0"),
        ("evaluate 1 with env_args.map_name=8m", "env_args.map_name=3m (here 8m)"),
        ("evaluate 1 --env-config=sc2", "install_sc2.sh"),
        ("evaluate 1 with env=sc2", "install_sc2.sh"),
        ("evaluate 1 2", "Unexpected '2'"),
        ("evalute 1", "Did you mean 'evaluate'"),
        ("sync", "Set GRAPHMARL_MONGO_URL"),
    ],
)
def test_invalid_input_is_named(command, arguments, message, monkeypatch):
    monkeypatch.setenv("SC2PATH", "nowhere")
    assert message in command(arguments, code=2)


def test_runs_lists_each_run_and_shows_a_stale_one_as_dead(command, working_directory):
    record = (
        Run.find(2).record
        | {"status": "RUNNING"}
        | dict.fromkeys(("start_time", "heartbeat", "stop_time"), "2020-01-01")
    )
    (working_directory / "results/sacred/2/run.json").write_text(json.dumps(record))
    (working_directory / "results/sacred/50").mkdir()
    (working_directory / "results/sacred/50/run.json").write_text("{")
    header, first, second, *_, last = command("runs").splitlines()
    assert header.split()[:6] == ["run", "name", "env", "task", "seed", "status"]
    assert first.split()[:6] == ["1", "[red]qmix", "sc2sim", "3m", "1", "COMPLETED"]
    assert second.split()[:6] == ["2", "[red]sga", "formation", "a", "1", "DEAD"]
    assert last.startswith("Skipped")


@given(st.integers(1, 5000), st.floats(0, 1))
def test_wilsons_interval_equals_scipys(count, rate):
    wins = round(rate * count)
    assert compute_wilson_interval(wins / count, count) == pytest.approx(
        tuple(binomtest(wins, count).proportion_ci(method="wilson")), abs=1e-9
    )


def test_evaluate_lists_each_episode(command):
    result = json.loads(command("evaluate 1 --episodes 9 --json -u"))
    episodes, metrics = result["per_episode"], result["metrics"]
    assert (len(episodes), result["folder"], result["changes"]) == (9, None, [])
    for key, metric in (("return", "return"), ("length", "ep_length"), ("outcome", "battle_won")):
        assert sum(episode[key] for episode in episodes) / 9 == pytest.approx(metrics[f"test_{metric}_mean"])


def test_a_sweeps_run_is_found_by_its_job_directory(command, working_directory, tmp_path):
    shutil.copytree(working_directory / "results/sacred/1", tmp_path / "runs/job/sacred/1")
    assert "Final test" in command(f"evaluate {tmp_path}/runs/job --episodes 1")
    assert "Final test" in command(f"with checkpoint_path={tmp_path}/runs/job evaluate=True -u")


def test_an_evaluation_of_a_read_only_run_is_stored_in_the_working_directory(
    command, working_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "access", lambda path, _: working_directory not in Path(path).parents)
    assert "local_results_path=DIRECTORY" in command("evaluate 1 --episodes 1", code=2)
    monkeypatch.chdir(tmp_path)
    assert f"Results: {tmp_path}" in command(f"evaluate {working_directory}/results/sacred/1 --episodes 1")


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("run.json", "{}", "run.json is corrupt: the key 'status' is missing"),
        ("run.json", "[" * 200_000, "run.json is corrupt"),
        ("run.json", '{"status": "FAILED", "heartbeat": "never"}', "the key 'heartbeat' has an invalid value"),
        ("run.json", '{"status": "FAILED", "meta": {"graphmarl": []}}', "'meta.graphmarl' has an invalid value"),
        ("config.json", "{}", "config.json is corrupt: the key 'env' is missing"),
        ("config.json", "[]", "config.json is corrupt: it is not a JSON object"),
        ("config.json", None, "config.json is missing"),
        ("metrics.jsonl", '\n{"step": 1, "time": "2027-01-01"}\n', "line 2, is corrupt: the key 'metrics' is missing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_command_gives_the_same_message_for_a_corrupt_file(
    working_directory, tmp_path, monkeypatch, capsys, name, contents, message
):
    directory = shutil.copytree(working_directory / "results/sacred/1", tmp_path / "results/sacred/1")
    (directory / "run.json").write_text(json.dumps(Run(directory).record | {"status": "FAILED"}))
    (directory / name).unlink() if contents is None else (directory / name).write_text(contents)
    monkeypatch.chdir(tmp_path)
    for arguments in ["runs", "report", *["evaluate 1", "resume 1", "watch 1"] * (name != "metrics.jsonl")]:
        main(arguments.split())
        assert message in capsys.readouterr().err
