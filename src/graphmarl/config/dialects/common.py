"""What the three forks have in common: PyMARL's defaults and its training loop."""

import math

from graphmarl.config.dialects.translation import Translation, split_names
from graphmarl.settings import Count

DEFAULTS = {
    "runner": "episode",
    "mac": "basic_mac",
    "agent": "rnn",
    "batch_size_run": 1,
    "batch_size": 32,
    "buffer_size": 32,
    "gamma": 0.99,
    "lr": 5e-4,
    "optim_alpha": 0.99,
    "optim_eps": 1e-5,
    "grad_norm_clip": 10,
    "obs_agent_id": True,
    "obs_last_action": True,
    "hypernet_layers": 1,
}
COMPONENT_KEYS = split_names("""
    epsilon_start epsilon_finish epsilon_anneal_time mask_before_softmax double_q mixer mixing_embed_dim hypernet_embed
    qtran_arch network_size opt_loss nopt_min_loss q_nstep env_args.state_last_action
""")
UNUSED_KEYS = split_names(
    "buffer_cpu_only repeat_id critic_q_fn critic_baseline_fn critic_train_mode critic_train_reps"
)
OTHER_KEYS = split_names("""
    name label env seed learner action_selector agent_output_type t_max test_interval test_nepisode test_greedy
    log_interval runner_log_interval learner_log_interval use_cuda use_tensorboard save_model save_model_interval
    checkpoint_path evaluate load_step save_replay local_results_path
""")
CHOICES = split_names("""
    runner=episode runner=parallel mac=basic_mac agent=rnn action_selector=epsilon_greedy action_selector=multinomial
    learner=q_learner learner=coma_learner learner=qtran_learner mixer=vdn mixer=qmix mixer=qtran_base
""")


def get_round_size(translation: Translation) -> int:
    """The episodes that are collected between two updates."""
    return translation.get("batch_size_run", Count | None) or 1


def translate_update_schedule(translation: Translation) -> None:
    """The forks update once after each round of episodes, and copy the target networks only after an update."""
    round_size = get_round_size(translation)
    translation.defaults["updates_per_episode"] = 1 / round_size
    translation.defaults["align_updates"] = round_size > 1 and not translation.is_overridden("updates_per_episode")
    if interval := translation.get("target_update_interval", Count):
        translation.replace_value("target_update_interval", math.ceil(interval / round_size) * round_size)


def translate_on_policy_buffer(translation: Translation) -> None:
    """A buffer that each round refills, and that each update reads in full, is no replay buffer."""
    buffer_size = translation.get("buffer_size", Count | None)
    if buffer_size == translation.get("batch_size", Count) == get_round_size(translation):
        translation.replace_value("buffer_size", None)


def use_torch_adam(translation: Translation) -> None:
    """The forks pass only `lr` to torch.optim.Adam. `optim_alpha` and `optim_eps` reach RMSprop alone."""
    translation.hard_code(optimizer="adam")
    if str(translation.get("optimizer")).lower() == "adam":
        translation.hard_code(optim_alpha=0.999, optim_eps=1e-8)


def use_greedy_tests(translation: Translation) -> None:
    """The forks' epsilon_greedy selector does not read `test_greedy`."""
    if translation.get("action_selector", default="epsilon_greedy") == "epsilon_greedy":
        translation.assign(test_greedy=True)
