import pytest
import yaml
from pydantic import create_model

from graphmarl.config import files
from graphmarl.config.load import load_stored
from graphmarl.errors import ConfigError
from graphmarl.modules.mixers.qmix import QMixer
from graphmarl.registry import MIXERS
from tests.config.helpers import EPYMARL_QMIX, OMITTED, PYMARL_QMIX, load_values, write_values

OWN_QMIX = {"name": "mine", "learner": "q_learner", "mac": "basic_mac", "agent": "rnn", "mixer": "qmix"}
AMBIGUOUS = {"learner": "q_learner", "mixer": "qmix", "runner": "parallel", "batch_size_run": 4}
# updates_per_episode and hypernet_layers with batch_size_run=4
AS_GRAPHMARL, AS_PYMARL = (1, 2), (0.25, 1)


def load_meaning(path, **overrides):
    values = load_values(path, **overrides)
    return values["updates_per_episode"], values["hypernet_layers"]


@pytest.mark.parametrize(
    "values",
    [
        {"mixer": "qmix"},
        {"mixer": "qmix", "batch_size_run": 4, "optimizer": "adam"},
        {"mixer": "qmix", "runner": "episode"},
        {"mixer": "qmix", "action_selector": "epsilon_greedy", "agent_output_type": "q", "target_update_interval": 9},
        OWN_QMIX | {"runner": "parallel", "batch_size_run": 4, "agent_output_type": "q"},
        AMBIGUOUS | {"threads": 1},
        AMBIGUOUS | {"optimizer": "soap"},
        {
            "learner": "ppo_learner",
            "runner": "parallel",
            "action_selector": "multinomial",
            "agent_output_type": "pi_logits",
        },
        PYMARL_QMIX | {"updates_per_episode": 1},
        PYMARL_QMIX | {"mixer": "qatten"},
        PYMARL_QMIX | {"mac": "graph_mac", "agent": "graphcomm"},
    ],
)
def test_a_file_written_for_graphmarl_keeps_its_meaning(tmp_path, values):
    loaded = load_values(write_values(tmp_path, values))
    assert loaded == load_values(write_values(tmp_path, {"name": "mine"}), **values)


@pytest.mark.parametrize("algorithm", files.list_builtin_configs("algs"))
def test_builtin_files_and_their_printed_configs_are_graphmarls(tmp_path, caplog, algorithm):
    values = load_values(algorithm)
    assert (values, caplog.text) == (load_values(algorithm, dialect="graphmarl"), "")
    assert load_values(write_values(tmp_path, values)) == values


@pytest.mark.parametrize(
    ("values", "title"),
    [
        (PYMARL_QMIX, "PyMARL"),
        (PYMARL_QMIX | {"runner": OMITTED, "batch_size_run": OMITTED, "mac": "basic_mac"}, "PyMARL"),
        (AMBIGUOUS | {"agent_output_type": "q"}, "PyMARL"),
        (AMBIGUOUS | {"buffer_cpu_only": True}, "PyMARL"),
        (PYMARL_QMIX | {"standardise_rewards": True}, "PyMARL"),
        (PYMARL_QMIX | {"optimizer": "adam"}, "PyMARL2"),
        (EPYMARL_QMIX, "EPyMARL"),
        (EPYMARL_QMIX | {"threads": 1}, "EPyMARL"),
        ({"mixer": "qmix", "use_rnn": False}, "EPyMARL"),
        (PYMARL_QMIX | {"threads": 1}, "graphmarl"),
    ],
)
def test_the_assumed_dialect_is_logged_once(tmp_path, caplog, values, title):
    path = write_values(tmp_path, values)
    assert load_values(path) == load_values(path) == load_values(path, dialect=title)
    (message,) = caplog.messages
    assert f"{path} in the {title} dialect" in message


def test_a_file_that_fits_two_dialects_is_rejected_until_one_is_stated(tmp_path):
    path = write_values(tmp_path, AMBIGUOUS)
    with pytest.raises(ConfigError, match="`dialect: pymarl` or `dialect: graphmarl`"):
        load_values(path)
    assert (load_meaning(path, dialect="pymarl"), load_meaning(path, dialect="graphmarl")) == (AS_PYMARL, AS_GRAPHMARL)
    path = write_values(tmp_path, AMBIGUOUS | {"dialect": "PyMARL"})
    assert (load_meaning(path), load_meaning(path, dialect="graphmarl")) == (AS_PYMARL, AS_GRAPHMARL)
    with pytest.raises(ConfigError, match=r"Unknown dialect 'pymar'\. Did you mean 'pymarl'"):
        load_values(path, dialect="pymar")


def test_a_forks_key_in_a_graphmarl_file_is_rejected_with_its_origin(tmp_path):
    for arguments in ({"algorithm": write_values(tmp_path, OWN_QMIX | {"use_rnn": False})}, {"use_rnn": "False"}):
        with pytest.raises(ConfigError, match=r"Unknown key 'use_rnn'.* It is a key of EPyMARL\."):
            load_values(**arguments)


def test_the_keys_of_a_plugin_do_not_decide_the_dialect(tmp_path, monkeypatch):
    settings = create_model("PluginSettings", __base__=QMixer.Settings, gain=(float, 1), temperature=(float, 1))
    monkeypatch.setitem(MIXERS._parts, "plugin", type("PluginMixer", (QMixer,), {"Settings": settings}))
    assert load_meaning(write_values(tmp_path, PYMARL_QMIX | {"mixer": "plugin", "temperature": 2})) == AS_PYMARL
    assert load_meaning(write_values(tmp_path, {"mixer": "plugin", "gain": 2, "batch_size_run": 4})) == AS_GRAPHMARL


def test_a_translated_config_is_stored_in_graphmarls_keys(tmp_path):
    values = load_values(write_values(tmp_path, EPYMARL_QMIX))
    assert load_stored(yaml.safe_load(yaml.safe_dump(values))).as_dict() == values
    assert not values.keys() & {"dialect", "use_rnn", "target_update_interval_or_tau"}
