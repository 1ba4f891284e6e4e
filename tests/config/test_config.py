import re

import pytest
from pydantic import create_model

from graphmarl.config.files import list_builtin_configs
from graphmarl.config.load import load_config
from graphmarl.errors import ConfigError
from graphmarl.modules.critics.value import ValueCritic
from graphmarl.registry import CRITICS, Registry
from graphmarl.training.runtime import resolve_config
from tests.config.helpers import load_values, write_config

USER_CONFIG = "name: mine\nmixer: qmix\nlr: 5e-4\nt_max: 2e6\ndouble_q: false\nenv_args:\n  map_name: 2s3z\n"


@pytest.mark.parametrize("algorithm", ["iql", "vdn", "qmix", "graphcomm"])
def test_the_defaults_are_the_papers_protocol(algorithm):
    protocol = {
        "t_max": 2_050_000, "test_interval": 10_000, "test_nepisode": 32, "test_greedy": True, "gamma": 0.99,
        "optimizer": "rmsprop", "lr": 5e-4, "optim_alpha": 0.99, "optim_eps": 1e-5, "grad_norm_clip": 10,
        "batch_size": 32, "buffer_size": 5000, "updates_per_episode": 1, "target_update_interval": 200,
        "double_q": True, "td_lambda": 0, "epsilon_start": 1, "epsilon_finish": 0.05, "epsilon_anneal_time": 50_000,
        "rnn_hidden_dim": 64, "obs_last_action": True, "obs_agent_id": True, "name": algorithm,
    }  # fmt: skip
    assert {key: load_values(algorithm)[key] for key in protocol} == protocol


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("use_cuda", "false", False),
        ("double_q", "FALSE", False),
        ("save_model", "yes", True),
        ("mixer", "null", None),
        ("mixer", "None", None),
        ("mixer", "VDN", "vdn"),
        ("t_max", "2e6", 2_000_000),
        ("t_max", "1.5E6", 1_500_000),
        ("t_max", "2_000_000", 2_000_000),
        ("t_max", 2e6, 2_000_000),
        ("lr", "5e-4", 0.0005),
        ("gamma", "1", 1.0),
        ("name", "1e3", "1e3"),
        ("name", "none", "none"),
        ("label", "4.10", "4.10"),
        ("seed", "007", 7),
        ("optimizer", "RMSprop", "rmsprop"),
        ("save_model", " True ", True),
    ],
)
def test_values_are_converted_by_their_keys_type(key, text, value):
    converted = load_values(**{key: text})[key]
    assert (converted, type(converted)) == (value, type(value))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"lr": "abc"}, "lr='abc' should be a valid number"),
        ({"lr": "nan"}, "lr='nan' should be a finite number"),
        ({"lr": "0,001"}, "lr='0,001' should be a valid number"),
        ({"lr": True}, "lr=True should be a number"),
        ({"gamma": "1.5"}, "gamma='1.5' should be less than or equal to 1"),
        ({"t_max": "2.5"}, "t_max='2.5' should be a valid integer"),
        ({"t_max": "0"}, "t_max='0' should be greater than or equal to 1"),
        ({"t_max": "1e18"}, "t_max='1e18' should be less than or equal to 1000000000000000"),
        ({"test_interval": "1e300"}, "test_interval='1e300' should be less than or equal to"),
        ({"log_interval": "1e999"}, "log_interval='1e999' should be a finite number"),
        ({"lr": "1e300"}, "lr='1e300' should be less than or equal to"),
        ({"updates_per_episode": "1e9"}, "updates_per_episode='1e9' should be less than or equal to 1000"),
        ({"buffer_size": 10**30}, "should be less than or equal to"),
        ({"use_cuda": "maybe"}, "use_cuda='maybe' should be a valid boolean"),
        ({"optimizer": "sgd"}, "should be 'rmsprop', 'adam', 'muon' or 'soap'"),
        ({"bach_size": "3"}, "Unknown key 'bach_size'. Did you mean 'batch_size'?"),
        ({"LR": "3"}, "Did you mean 'lr'?"),
        ({"map_name": "3m"}, "Did you mean 'env_args.map_name'?"),
        ({"env_args.map": "3m"}, "Did you mean 'env_args.map_name'?"),
        ({"env_args": "3"}, "env_args='3' is not a mapping"),
        ({"env_args.map_name": "mmm2"}, "Unknown map 'mmm2'. Did you mean 'MMM2'?"),
        ({"env_args.debug": "true"}, "Use debug=False"),
        ({"env_args.game_version": 4.1}, "env_args.game_version=4.1 should be a valid string"),
        ({"mixer": "qmx"}, "Unknown mixer 'qmx'. Did you mean 'qmix'?"),
        ({"agent": "null"}, "Unknown agent 'null'"),
        ({"attention_heads": "2"}, "belongs to agent=graphcomm, which this run does not use"),
        ({"mixer": "vdn", "hypernet_embed": "8"}, "belongs to mixer=qmix"),
        ({"agent": "graphcomm"}, "Use mac=graph_mac"),
        ({"agent": "graphcomm", "mac": "graph_mac", "attention_heads": "7"}, "The nearest that does is 8"),
        ({"buffer_size": "2", "batch_size": "4"}, "Use buffer_size=4 or more"),
        ({"runner": "episode", "batch_size_run": "8"}, "Use runner=parallel"),
        (
            {"learner": "coma_learner", "action_selector": "multinomial", "overlap": "true"},
            "overlap=True cannot work",
        ),
        ({"seed": "1", "env_args.seed": "2"}, "seed=1 and env_args.seed=2 conflict"),
    ],
)
def test_an_invalid_setting_is_rejected_with_a_suggestion(overrides, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_values(**overrides)


def test_a_builtin_name_is_case_insensitive():
    assert load_values("GraphComm") == load_values("graphcomm")


def test_env_args_seed_is_the_runs_seed():
    assert load_values(**{"env_args.seed": "5"})["seed"] == load_values(seed=5, env_args={"seed": "5"})["seed"] == 5


def test_difficulty_is_converted_to_a_string():
    assert load_values(env_args={"difficulty": 7})["env_args"]["difficulty"] == "7"


def test_later_sources_override_earlier_ones(tmp_path):
    recipe = write_config(tmp_path, "lr: 1e-3\ngamma: 0.9\nenv_args: {step_mul: 4}")
    merged = load_values(recipes=[recipe], gamma="0.8")
    assert (merged["lr"], merged["gamma"]) == (1e-3, 0.8)
    assert (merged["env_args"]["map_name"], merged["env_args"]["step_mul"]) == ("3m", 4)


def test_replacing_a_component_drops_its_keys(tmp_path):
    merged = load_values(write_config(tmp_path, "mixer: qmix\nmixing_embed_dim: 8"), mixer="vdn")
    assert (merged["mixer"], merged["name"], "mixing_embed_dim" in merged) == ("vdn", "mine", False)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (USER_CONFIG.replace("\n", "\r\n"), "utf-8-sig"),
        (USER_CONFIG, "utf-16"),
        (USER_CONFIG.replace("false", "False").replace("5e-4", "'0.0005'  # é"), "utf-8"),
        (USER_CONFIG.replace("env_args:\n  ", "env_args."), "utf-8"),
        (USER_CONFIG + "mixer: 'qmix'\n", "utf-8"),
        (USER_CONFIG.replace("name: mine", "<<: {name: mine, lr: 1}"), "utf-8"),
    ],
)
def test_encoding_and_formatting_do_not_change_the_values(tmp_path, text, encoding):
    expected = load_values(name="mine", t_max=2_000_000, double_q=False, env_args={"map_name": "2s3z"})
    assert load_values(write_config(tmp_path, text, encoding)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (USER_CONFIG + "lr: 1\n", "line 8: the key 'lr' is given twice"),
        (USER_CONFIG + "  map_name: 3m\n", "line 8: the key 'map_name' is given twice"),
        (USER_CONFIG + "env_args.map_name: 3m\n", "env_args.map_name is given twice"),
        (USER_CONFIG + "gama: 1\n", r"Unknown key 'gama' in .*mine.yaml. Did you mean 'gamma'"),
        (USER_CONFIG + "\tgamma: 1\n", "line 8"),
        (USER_CONFIG.replace("lr: ", "lr:\xa0"), "non-breaking spaces"),
        ("- qmix", "key: value"),
        ("", "key: value"),
        ("#" * 1_000_001, "too large"),
    ],
    ids=range(9),
)
def test_an_invalid_file_is_rejected(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load_values(write_config(tmp_path, text))


def test_yaml_tags_run_no_code(tmp_path):
    marker = tmp_path / "made"
    with pytest.raises(ConfigError, match="label"):
        load_values(write_config(tmp_path, f"label: !!python/object/apply:os.mkdir ['{marker}']"))
    assert not marker.exists()


def test_a_stored_config_loads_as_itself():
    for algorithm in list_builtin_configs("algs"):
        assert load_values(algorithm, **load_values(algorithm)) == load_values(algorithm)


def test_a_name_cannot_be_registered_twice():
    registry = Registry("mixer")
    registry.register("mine")(int)
    with pytest.raises(ConfigError, match="already taken"):
        registry.register("mine")(float)
    assert registry["mine"] is int


@pytest.mark.parametrize("algorithm", ["qmix", "graphcomm"])
@pytest.mark.parametrize(("env", "n_envs"), [("sc2sim", 64), ("sc2", 4)])
def test_the_tuned_recipe_starts_no_more_real_games_than_usual(algorithm, env, n_envs):
    tuned = resolve_config(load_config(algorithm, env, recipes=["Tuned"])).as_dict()
    assert (tuned["optimizer"], tuned["batch_size_run"]) == ("soap", n_envs)


def get_error_messages(*arguments, **overrides):
    with pytest.raises(ConfigError) as error:
        load_values(*arguments, **overrides)
    assert all(message in str(error.value) for message in error.value.args)
    return error.value.args


def test_one_error_names_every_invalid_key_of_every_source(tmp_path):
    path = write_config(tmp_path, "mixer: qmix\ngama: 1\nlr: fast\nhypernet_layers: 3\nenv_args: {step_mull: 1}")
    overrides = {"t_max": "0", "gamma": "2", "agent": "rrn", "attention_heads_typo": "1", "env_args.step_mul": "0"}
    messages = get_error_messages(path, **overrides)
    invalid = [
        "gama",
        "lr",
        "hypernet_layers",
        "step_mull",
        "t_max",
        "gamma=",
        "rrn",
        "attention_heads_typo",
        "step_mul=",
    ]
    assert len(messages) == len(invalid)
    assert [name for name in invalid if not any(name in message for message in messages)] == []


@pytest.mark.parametrize("key", ["use_gpu", "critic_repeats", "x", "env_args.fog"])
def test_a_key_with_no_close_name_gets_no_suggestion(key):
    assert get_error_messages(**{key: "1"}) == (f"Unknown key {key!r}.",)


def test_an_unknown_component_does_not_invalidate_the_keys_of_its_role():
    (message,) = get_error_messages(agent="my_agent", rnn_hidden_dim="8")
    assert "--plugin" in message
    assert "Did you mean" not in message


def test_an_error_message_is_bounded(tmp_path):
    text = "".join(f"key_{index}: 1\n" for index in range(1000)) + f"{'k' * 1000}: 1\nlr: {'x' * 100_000}"
    with pytest.raises(ConfigError, match="and 902 more") as error:
        load_values(write_config(tmp_path, text))
    assert len(str(error.value)) < 30_000


def test_a_home_directory_of_an_unknown_user_is_a_missing_file():
    assert "There is no algorithm file" in get_error_messages("~no_such_user/qmix.yaml")[0]


@pytest.fixture
def register_critic(monkeypatch):
    def register(**fields):
        settings = create_model("PluginSettings", __base__=ValueCritic.Settings, **fields)
        monkeypatch.setitem(CRITICS._parts, "plugin", type("PluginCritic", (ValueCritic,), {"Settings": settings}))

    return register


@pytest.mark.parametrize(
    ("field", "overrides", "message"),
    [
        ({"hidden_dim": (int, 256)}, {}, "'hidden_dim' .* 64 for agent=sga and 256 for critic=plugin"),
        ({"hidden_dim": (str, "64")}, {"hidden_dim": "32"}, "32 for agent=sga and '32' for critic=plugin"),
        ({"lr": (float, 0.5)}, {}, "'lr' .* 0.5 for critic=plugin and 0.003 for learner=ppo_learner"),
        ({"label": (str, "mine")}, {}, "'default_label' for the run and 'mine' for critic=plugin"),
    ],
)
def test_conflicting_declarations_of_a_key_are_rejected(register_critic, field, overrides, message):
    register_critic(**field)
    with pytest.raises(ConfigError, match=message):
        load_values("sga", critic="plugin", **overrides)


@pytest.mark.parametrize(("default", "overrides", "expected"), [(64, {}, 64), (256, {"hidden_dim": "32"}, 32)])
def test_components_share_a_key_on_whose_value_they_agree(register_critic, default, overrides, expected):
    register_critic(hidden_dim=(int, default))
    config = load_config("sga", "sc2sim", {"critic": "plugin", **overrides})
    widths = (
        config.mac.subcomponents["agent"].settings.hidden_dim,
        config.learner.subcomponents["critic"].settings.hidden_dim,
    )
    assert (*widths, config.as_dict()["hidden_dim"]) == (expected,) * 3
