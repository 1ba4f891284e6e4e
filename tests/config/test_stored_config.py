import shutil

import pytest

from graphmarl.config import files
from graphmarl.config.load import load_stored
from graphmarl.settings import MAX_COUNT
from tests.config.helpers import EPYMARL_QMIX, OMITTED, load_values, write_config, write_values


@pytest.fixture(scope="module")
def stored():
    env_args = {"map_name": "3s5z", "comm_range": 5, "step_mul": 4}
    return load_values("graphcomm", env_args=env_args, mixer="vdn", graph_layers="reversed", lr=0.1, test_nepisode=7)


def override_env_args(values, **env_args):
    return values | {"env_args": values["env_args"] | env_args}


def test_the_values_of_a_users_environment_file_apply(tmp_path, stored):
    path = write_config(tmp_path, "env: sc2sim\ntest_nepisode: 9\nenv_args: {comm_range: 0, step_mul: 8}")
    expected = override_env_args(stored, comm_range=0, step_mul=8) | {"test_nepisode": 9}
    assert load_stored(stored, env_config=path).as_dict() == expected


def test_overrides_take_precedence_over_the_environment_file(tmp_path, stored):
    path = write_config(tmp_path, "env_args: {comm_range: 0}")
    assert load_stored(stored, {"env_args.comm_range": "2"}, path).as_dict() == override_env_args(stored, comm_range=2)


def test_a_builtin_environment_file_selects_only_the_environment(stored):
    values = load_stored(stored, env_config="sc2").as_dict()
    assert (values["env"], values["env_args"]["map_name"], values["test_nepisode"]) == ("sc2", "3s5z", 7)
    assert load_stored(values, env_config="sc2sim").as_dict() == stored


def test_a_value_added_to_a_builtin_environment_file_applies(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(
        files, "BUILTIN_CONFIG_DIRECTORY", shutil.copytree(files.BUILTIN_CONFIG_DIRECTORY, tmp_path / "config")
    )
    path = files.BUILTIN_CONFIG_DIRECTORY / "envs" / "sc2sim.yaml"
    path.write_text(path.read_text().replace("env_args:", "env_args:\n  comm_range: 0"))
    assert load_stored(stored, env_config="sc2sim").as_dict() == override_env_args(stored, comm_range=0)


def test_the_runs_own_builtin_files_change_nothing(stored):
    assert load_stored(stored, env_config="sc2sim", config="graphcomm").as_dict() == stored
    formation = load_values(
        "sga", env_config="formation", name="renamed", obs_agent_id=True, env_args={"scenario": "b"}
    )
    assert load_stored(formation, env_config="formation", config="sga").as_dict() == formation


def test_another_algorithm_a_users_file_and_a_recipe_apply(tmp_path, stored):
    values = load_stored(stored, config="qmix").as_dict()
    assert (values["agent"], values["mixer"], values["lr"]) == ("rnn", "qmix", 0.1)
    path = write_config(tmp_path, "name: graphcomm\nlr: 0.2")
    assert load_stored(stored, config=path).as_dict() == stored | {"lr": 0.2}
    assert load_stored(stored, recipes=[path]).as_dict() == stored | {"lr": 0.2}


def test_numbers_stored_before_they_were_bounded_still_load(stored):
    values = load_stored(stored | {"save_model_interval": 10**18, "grad_norm_clip": 1e99}).as_dict()
    assert values["save_model_interval"] == MAX_COUNT <= values["grad_norm_clip"]


def test_keys_that_a_run_predates_have_the_values_that_it_trained_with():
    stored = load_values("iql", env_config="pettingzoo")
    del stored["env_args"]["reward_scalarisation"], stored["td_loss_coef"]
    values = load_stored(stored).as_dict()
    assert (values["env_args"]["reward_scalarisation"], values["td_loss_coef"]) == ("individual", 1)


@pytest.mark.parametrize("use_rnn", [True, False])
def test_a_forks_defaults_do_not_replace_the_values_of_a_run_from_the_same_file(tmp_path, stored, use_rnn):
    path = write_values(tmp_path, EPYMARL_QMIX | {"hidden_dim": OMITTED, "use_rnn": use_rnn})
    own_run = load_values(path, hidden_dim=24, gamma=0.5)
    assert load_stored(own_run, config=path).as_dict() == own_run
    assert load_stored(stored, config=path).as_dict()["lr"] == load_values(path)["lr"] != stored["lr"]
