"""The expected values are read from the forks' code, at the commits that config/dialects/ names."""

import pytest
import torch

from graphmarl.errors import ConfigError
from tests.config.helpers import (
    EPYMARL_COMA,
    EPYMARL_MADDPG,
    EPYMARL_PPO,
    EPYMARL_PPO_NS,
    EPYMARL_QMIX,
    OMITTED,
    PYMARL2_PPO,
    PYMARL2_QMIX,
    PYMARL_COMA,
    PYMARL_QMIX,
    load_values,
    select_values,
    write_values,
)

_ADAM_DEFAULTS = torch.optim.Adam([torch.zeros(1)]).defaults
TORCH_ADAM = {"optimizer": "adam", "optim_alpha": _ADAM_DEFAULTS["betas"][1], "optim_eps": _ADAM_DEFAULTS["eps"]}
RMSPROP = {"optimizer": "rmsprop", "optim_alpha": 0.99, "optim_eps": 1e-5}

TRANSLATIONS = {
    "one update per round": (PYMARL_QMIX, {}, RMSPROP | {"updates_per_episode": 0.25, "hypernet_layers": 1}),
    "omitted keys": (
        PYMARL_QMIX | dict.fromkeys(("runner", "batch_size_run", "buffer_size"), OMITTED),
        {},
        {"runner": "episode", "batch_size_run": 1, "buffer_size": 32, "updates_per_episode": 1},
    ),
    "targets are copied after a round": (
        PYMARL_QMIX,
        {"batch_size_run": "16"},
        {"updates_per_episode": 1 / 16, "target_update_interval": 48},
    ),
    "overrides": (
        PYMARL_QMIX,
        {"updates_per_episode": "2", "td_lambda": "0.5"},
        {"updates_per_episode": 2, "td_lambda": 0.5},
    ),
    "keys of unused components": (
        PYMARL_QMIX | {"mixer": "vdn", "critic_lr": 0.1},
        {"buffer_cpu_only": "False"},
        {"mixer": "vdn", "mixing_embed_dim": OMITTED, "critic_lr": OMITTED},
    ),
    "epsilon_greedy tests are greedy": (PYMARL_QMIX | {"test_greedy": False}, {}, {"test_greedy": True}),
    "EPyMARL's interval counts updates": (
        EPYMARL_QMIX,
        {},
        TORCH_ADAM | {"target_update_interval": 120, "target_update_rate": 1, "agent": "rnn", "rnn_hidden_dim": 48},
    ),
    "EPyMARL's Polyak rate": (
        EPYMARL_QMIX,
        {"target_update_interval_or_tau": "0.02"},
        {"target_update_interval": 4, "target_update_rate": 0.02},
    ),
    "EPyMARL without a GRU": (EPYMARL_QMIX, {"use_rnn": "False", "hidden_dim": "8"}, {"agent": "mlp", "hidden_dim": 8}),
    "EPyMARL with another agent": (
        EPYMARL_QMIX | {"use_rnn": False},
        {"agent": "graphcomm", "mac": "graph_mac"},
        {"agent": "graphcomm", "rnn_hidden_dim": 48},
    ),
    "PyMARL's COMA": (
        PYMARL_COMA,
        {},
        RMSPROP | {"critic_target_interval": 50, "buffer_size": None, "mask_before_softmax": False, "td_lambda": 0.7},
    ),
    "PyMARL's sampled tests have no epsilon": (PYMARL_COMA, {"test_greedy": "False"}, {"evaluation_epsilon": 0}),
    "an SC2 key in another environment": (PYMARL_COMA, {"env_config": "formation"}, {"env": "formation"}),
    "PyMARL's QTRAN": (
        PYMARL_QMIX | {"learner": "qtran_learner", "mixer": "qtran_base", "network_size": "big", "double_q": False},
        {},
        RMSPROP | {"network_size": "big", "double_q": False, "updates_per_episode": 0.25},
    ),
    "PyMARL2's q_learner": (
        PYMARL_QMIX | {"optimizer": "adam"},
        {},
        TORCH_ADAM | {"td_loss_coef": 0.5, "hypernet_layers": 1},
    ),
    "PyMARL2's nq_learner": (
        PYMARL2_QMIX,
        {"test_noise": "0.1"},
        TORCH_ADAM | {"agent": "rnn", "td_lambda": 0.4, "hypernet_layers": 2, "evaluation_epsilon": 0.1},
    ),
    "PyMARL2 with RMSprop": (PYMARL2_QMIX, {"optimizer": "rmsprop"}, RMSPROP | {"td_loss_coef": 0.5}),
    "PyMARL2's QAtten": (
        PYMARL2_QMIX | {"mixer": "qatten", "n_attention_head": 2, "n_head_embedding_layer2": 2, "n_constrant_value": 8},
        {"type": "unweighted"},
        {"mixing_heads": 2, "mixing_embed_dim": 8, "weighted_heads": False},
    ),
    "PyMARL2's QPLEX": (
        PYMARL_QMIX | {"learner": "dmaq_qatten_learner", "mixer": "dmaq", "num_kernel": 2, "is_minus_one": True},
        {},
        TORCH_ADAM | {"learner": "q_learner", "num_kernel": 2, "td_loss_coef": 0.5},
    ),
    "pymarl3's HPN": (
        PYMARL2_QMIX | {"mac": "hpn_mac", "agent": "hpns_rnn", "hpn_head_num": 2, "hpn_hyper_activation": "relu"},
        {},
        {"mac": "basic_mac", "agent": "hpn_rnn", "hpn_head_num": 2},
    ),
    "PyMARL2's COMA": (
        PYMARL_COMA | {"entropy": 0.03, "buffer_size": 30},
        {},
        TORCH_ADAM | {"entropy_coef": 0.03, "buffer_size": 30, "epsilon_in_loss": False, "mask_before_softmax": True},
    ),
    "PyMARL2's IPPO": (
        PYMARL2_PPO,
        {},
        TORCH_ADAM | {"learner": "pymarl2_ppo_learner", "agent": "pymarl2_rnn", "epochs": 2, "value_coef": 0.3},
    ),
    "EPyMARL's MAPPO": (
        EPYMARL_PPO,
        {"lr": "0.01"},
        TORCH_ADAM
        | {"learner": "epymarl_ppo_learner", "critic_lr": 0.01, "critic_hidden_dim": 16, "test_greedy": False}
        | {"critic_target_interval": 1, "critic_target_rate": 0.05, "critic_obs": False, "critic_last_actions": False},
    ),
    "EPyMARL without parameter sharing": (
        EPYMARL_PPO_NS,
        {},
        {
            "mac": "basic_mac",
            "agent": "mlp_ns",
            "critic": "cv_critic",
            "critic_shared": False,
            "critic_agent_id": False,
        },
    ),
    "EPyMARL's A2C": (EPYMARL_PPO | {"learner": "actor_critic_learner", "epochs": OMITTED}, {}, {"epochs": 1}),
    "EPyMARL's COMA": (
        EPYMARL_COMA,
        {"target_update_interval_or_tau": "7"},
        {
            "critic": "coma_critic",
            "critic_steps": "per_batch",
            "critic_reduction": "sum",
            "q_nstep": 3,
            "critic_target_interval": 7,
            "epsilon_start": 0,
        },
    ),
    "EPyMARL's MADDPG counts episodes": (
        EPYMARL_MADDPG,
        {"target_update_interval_or_tau": "30"},
        {
            "learner": "epymarl_maddpg_learner",
            "logit_penalty": 0.01,
            "target_update_interval": 30,
            "test_greedy": False,
        },
    ),
    "a copy of default.yaml's RMSprop constants": (EPYMARL_QMIX | {"optim_eps": 1e-5}, {}, TORCH_ADAM),
}


@pytest.mark.parametrize(("values", "overrides", "expected"), TRANSLATIONS.values(), ids=TRANSLATIONS)
def test_a_forks_file_has_the_forks_meaning(tmp_path, values, overrides, expected):
    assert select_values(load_values(write_values(tmp_path, values), **overrides), expected) == expected


REJECTIONS = {
    "PyMARL": (PYMARL_QMIX, {"td_lambda": 0.5, "batch_size_run": "many", "hypernet_layers": 3, "central_loss": 1}),
    "PyMARL2": (
        PYMARL2_QMIX,
        {"use_per": True, "q_lambda": True, "weight_decay": 0.1, "use_orthogonal": True, "accumulated_episodes": 8},
    ),
    "PyMARL2's QAtten": (PYMARL2_QMIX | {"mixer": "qatten", "n_attention_head": 2}, {"n_head_embedding_layer2": 3}),
    "EPyMARL's PPO": (EPYMARL_PPO, {"q_nstep": 0, "mask_before_softmax": False, "critic_lr": 0.5}),
    "EPyMARL": (
        EPYMARL_QMIX,
        {"add_value_last_step": False, "render": True, "optim_eps": 0.1, "rnn_hidden_dim": 8, "mac": "pac_mac"},
    ),
}


@pytest.mark.parametrize(("values", "unsupported"), REJECTIONS.values(), ids=REJECTIONS)
def test_one_error_names_every_unsupported_key(tmp_path, values, unsupported):
    with pytest.raises(ConfigError) as error:
        load_values(write_values(tmp_path, values | unsupported))
    assert [key for key in unsupported if key not in str(error.value)] == []
    assert len(error.value.args) == len(unsupported)


def test_epymarls_top_level_defaults_are_accepted_by_any_environment():
    assert load_values(common_reward="True", reward_scalarisation="sum") == load_values()
    with pytest.raises(ConfigError, match="common_reward"):
        load_values(common_reward="False")


def test_epymarls_spellings_of_gymma_keys(tmp_path):
    env_args = {"key": None, "time_limit": 30, "pretrained_wrapper": None, "max_cycles": 20}
    path = write_values(tmp_path, {"env": "gymma", "env_args": env_args})
    overrides = {"env_args.key": "pz:mpe2.simple_spread_v4", "env_args.N": "4", "common_reward": "False"}
    expected = {"kwargs": {"max_cycles": 20, "N": 4}, "time_limit": 30, "common_reward": False}
    assert select_values(load_values("iql", env_config=path, **overrides)["env_args"], expected) == expected
    for algorithm in ("qmix", "coma", "qtran"):
        with pytest.raises(ConfigError, match="cannot be used with common_reward=False"):
            load_values(algorithm, env_config=path, **overrides)


def test_the_time_limit_that_epymarl_ignores_in_smacv2_is_dropped(tmp_path):
    path = write_values(tmp_path, {"env": "sc2v2", "env_args": {"map_name": None, "time_limit": 99}})
    values = load_values(env_config=path, env_args={"map_name": "zerg_5_vs_5"})
    assert values["env_args"] == load_values(env_config="sc2v2", env_args={"map_name": "zerg_5_vs_5"})["env_args"]


def test_a_learner_whose_loss_cannot_follow_the_selector_is_rejected():
    with pytest.raises(ConfigError, match="learner=ppo_learner does not support mask_before_softmax=False"):
        load_values("sga", mask_before_softmax="False")
