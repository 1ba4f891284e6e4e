import yaml

from graphmarl.config.load import load_config

OMITTED = ...

# Algorithm files with the keys that each fork requires. Their values are not those of the forks' own files.
PYMARL_QMIX = {
    "name": "mixed", "learner": "q_learner", "mixer": "qmix", "mixing_embed_dim": 16, "double_q": True,
    "agent_output_type": "q", "action_selector": "epsilon_greedy", "epsilon_start": 0.9, "epsilon_finish": 0.1,
    "epsilon_anneal_time": 1000, "runner": "parallel", "batch_size_run": 4, "buffer_size": 100,
    "target_update_interval": 40,
}  # fmt: skip
PYMARL2_QMIX = PYMARL_QMIX | {
    "learner": "nq_learner", "mac": "n_mac", "agent": "n_rnn", "optimizer": "adam", "td_lambda": 0.4,
    "hypernet_embed": 8, "q_lambda": False, "use_per": False, "per_alpha": 0.5, "gain": 0.1, "double_q": OMITTED,
}  # fmt: skip
EPYMARL_QMIX = PYMARL_QMIX | {
    "target_update_interval": OMITTED, "target_update_interval_or_tau": 30, "use_rnn": True, "hidden_dim": 48,
    "evaluation_epsilon": 0.0, "obs_individual_obs": False, "standardise_returns": False,
}  # fmt: skip
PYMARL_COMA = {
    "name": "policy", "learner": "coma_learner", "agent_output_type": "pi_logits", "action_selector": "multinomial",
    "epsilon_start": 0.4, "epsilon_finish": 0.02, "epsilon_anneal_time": 1000, "mask_before_softmax": False,
    "runner": "parallel", "batch_size_run": 3, "batch_size": 3, "buffer_size": 3, "target_update_interval": 50,
    "td_lambda": 0.7, "critic_train_reps": 1, "q_nstep": 0, "env_args": {"state_last_action": False},
}  # fmt: skip
PYMARL2_PPO = PYMARL_COMA | {
    "learner": "ppo_learner", "agent": "n_rnn", "mask_before_softmax": True, "batch_size": 6, "buffer_size": 6,
    "mini_epochs": 2, "critic_coef": 0.3, "entropy": 0.02, "use_layer_norm": True, "use_orthogonal": True,
    "use_value_norm": True, "save_probs": True, "accumulated_episodes": 3, "epsilon_start": 0, "epsilon_finish": 0,
}  # fmt: skip
EPYMARL_PPO = {
    "name": "policy", "learner": "ppo_learner", "agent_output_type": "pi_logits", "action_selector": "soft_policies",
    "runner": "parallel", "batch_size_run": 3, "batch_size": 3, "buffer_size": 3, "lr": 0.002, "hidden_dim": 16,
    "target_update_interval_or_tau": 0.05, "use_rnn": True, "obs_individual_obs": False, "obs_last_action": False,
    "standardise_rewards": True, "q_nstep": 3, "critic_type": "cv_critic", "entropy_coef": 0.02, "epochs": 2,
}  # fmt: skip
EPYMARL_PPO_NS = EPYMARL_PPO | {
    "mac": "non_shared_mac", "agent": "rnn_ns", "use_rnn": False, "critic_type": "cv_critic_ns"
}  # fmt: skip
EPYMARL_COMA = EPYMARL_PPO | {"learner": "coma_learner", "critic_type": "coma_critic", "epochs": OMITTED}
EPYMARL_MADDPG = EPYMARL_PPO | dict.fromkeys(("action_selector", "epochs"), OMITTED) | {
    "learner": "maddpg_learner", "mac": "maddpg_mac", "critic_type": "maddpg_critic", "reg": 0.01, "buffer_size": 20,
}  # fmt: skip


def load_values(algorithm="qmix", recipes=(), env_config="sc2sim", **overrides):
    return load_config(algorithm, env_config, overrides, recipes).as_dict()


def write_config(directory, text, encoding="utf-8", name="mine.yaml"):
    path = directory / name
    path.write_bytes(text.encode(encoding))
    return path


def write_values(directory, values, name="mine.yaml"):
    """A config file of `values`, without the keys whose value is OMITTED."""
    text = yaml.safe_dump({key: value for key, value in values.items() if value is not OMITTED})
    return write_config(directory, text, name=name)


def select_values(values, keys):
    return {key: values.get(key, OMITTED) for key in keys}
