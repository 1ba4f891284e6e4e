"""The trained policies in examples/ must keep the results that the docs state."""

import json

import pytest

import graphmarl
from graphmarl.cli.main import main
from tests.helpers import CHECKOUT


@pytest.mark.parametrize("name", ["sga_b", "sga_c"])
def test_an_included_policy_forms_its_ring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluation = graphmarl.evaluate(CHECKOUT / "examples" / "policies" / name, 50, quiet=True)
    assert evaluation.record["result"]["test_success_mean"] >= 0.96
    assert evaluation.folder == tmp_path / "results" / "sacred" / "1"


def test_the_included_team_wins_its_battles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluation = graphmarl.evaluate(CHECKOUT / "examples" / "policies" / "graphcomm_3s5z", 50, quiet=True)
    assert evaluation.record["result"]["test_battle_won_mean"] >= 0.9


def test_a_checkpoint_path_brings_the_scenario_of_its_policy(tmp_path):
    overrides = {"checkpoint_path": CHECKOUT / "examples" / "policies" / "sga_b", "evaluate": True, "test_nepisode": 50}
    evaluation = graphmarl.train("sga", "formation", overrides | {"local_results_path": tmp_path}, quiet=True)
    assert evaluation.config["env_args"]["scenario"] == "b"
    assert evaluation.record["result"]["test_success_mean"] >= 0.96


def test_a_users_environment_file_applies_to_an_evaluation_and_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "env.yaml").write_text("env: sc2sim\nenv_args: {map_name: 3s5z, comm_range: 0}")
    policy = CHECKOUT / "examples" / "policies" / "graphcomm_3s5z"
    assert main(["evaluate", str(policy), "--env-config=env.yaml", "--episodes=2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["changes"][0] == "env_args.comm_range=0.0 (was 9.0)"
