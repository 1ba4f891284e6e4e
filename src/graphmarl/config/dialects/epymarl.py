"""uoe-agents/epymarl, as of commit e478e3d."""

import math
from typing import Annotated

from pydantic import Field

from graphmarl.config.dialects import common
from graphmarl.config.dialects.translation import Dialect, Translation, split_names
from graphmarl.settings import MAX_COUNT, Positive, Width

_IntervalOrRate = Annotated[float, Field(gt=0, le=MAX_COUNT)]
_CRITICS = ("ac_critic", "cv_critic", "coma_critic", "maddpg_critic")
_LEARNER_NAMES = {
    "ppo_learner": "epymarl_ppo_learner",
    "actor_critic_learner": "epymarl_ppo_learner",
    "maddpg_learner": "epymarl_maddpg_learner",
}


def _translate(translation: Translation) -> None:
    translation.require(add_value_last_step=True, render=False)
    _translate_agent(translation)
    learner = str(translation.get("learner", default="q_learner")).lower()
    translation.rename_values("learner", **_LEARNER_NAMES)
    if learner != "qtran_learner":  # which is PyMARL's, unchanged
        common.use_torch_adam(translation)
    match learner:
        case "coma_learner" | "ppo_learner" | "actor_critic_learner":
            _translate_actor_critic(translation, learner)
            return
        case "maddpg_learner":
            _translate_maddpg(translation)
        case "q_learner":
            _translate_target_updates(translation, episodes_per_unit=common.get_round_size(translation))
    if learner in ("q_learner", "qtran_learner", "maddpg_learner"):
        translation.hard_code(td_lambda=0.0)
    common.use_greedy_tests(translation)
    common.translate_update_schedule(translation)


def _translate_actor_critic(translation: Translation, learner: str) -> None:
    if str(translation.get("action_selector")).lower() == "soft_policies":
        translation.replace_value("action_selector", "multinomial")
        translation.assign(test_greedy=False)  # it samples in tests too
    translation.assign(epsilon_start=0, epsilon_finish=0)  # neither selector mixes random actions into the policy
    translation.require(mask_before_softmax=True)
    translation.hard_code(critic_lr=translation.get("lr", Positive, default=5e-4))
    if translation.get("q_nstep", int) == 0:
        translation.errors.append("EPyMARL's q_nstep=0 is not supported: its critic would learn from no reward.")
    _translate_critic(translation)
    interval, rate = _pop_target_updates(translation)
    translation.hard_code(critic_target_interval=interval or 1, critic_target_rate=rate)
    common.translate_on_policy_buffer(translation)
    if learner == "coma_learner":
        translation.assign(critic_steps="per_batch", critic_reduction="sum")
        translation.defaults["critic"] = "coma_critic"
    elif learner == "actor_critic_learner":
        translation.hard_code(epochs=1)  # the ratio is then 1, and the clipped surrogate's gradient is A2C's


def _translate_maddpg(translation: Translation) -> None:
    """`maddpg_mac` samples with Gumbel noise, in tests too, and reads no `action_selector`."""
    translation.rename_values("mac", maddpg_mac="basic_mac")
    translation.assign(action_selector="multinomial", epsilon_start=0, epsilon_finish=0, test_greedy=False)
    translation.rename_keys(reg="logit_penalty")
    _translate_critic(translation)
    _translate_target_updates(translation, episodes_per_unit=1)


def _translate_critic(translation: Translation) -> None:
    """The critics read the keys of the agent's inputs too. Those whose name ends in _ns share no weights."""
    translation.rename_keys(critic_type="critic")
    name = str(translation.get("critic")).lower()
    translation.rename_values("critic", **{f"{critic}_ns": critic for critic in _CRITICS})
    reads_id = name in ("ac_critic", "cv_critic") or translation.get("obs_agent_id", bool, default=True)
    translation.defaults |= {
        "critic_shared": not name.endswith("_ns"),
        "critic_agent_id": reads_id and not name.endswith("_ns"),
        "critic_obs": translation.pop("obs_individual_obs", bool, default=False),
        "critic_last_actions": translation.get("obs_last_action", bool, default=True),
    }


def _translate_agent(translation: Translation) -> None:
    """`hidden_dim` is the width of the agent and of the critic. Without its GRU, the agent is `mlp`."""
    translation.rename_values("mac", non_shared_mac="basic_mac")
    translation.defaults["agent"] = translation.defaults["agent"].replace("mlp", "rnn")  # it may be a stored run's
    width = translation.get("hidden_dim", Width | None) or translation.defaults["rnn_hidden_dim"]
    translation.defaults |= dict.fromkeys(("hidden_dim", "rnn_hidden_dim", "critic_hidden_dim"), width)
    if (agent := translation.get("agent")) in ("rnn", "rnn_ns"):
        is_recurrent = translation.pop("use_rnn", bool, default=True)
        translation.pop("hidden_dim", Width | None)
        translation.replace_value("agent", agent if is_recurrent else agent.replace("rnn", "mlp"))
        translation.hard_code(**{"rnn_hidden_dim" if is_recurrent else "hidden_dim": width})
    elif translation.get("use_rnn", bool, default=True) or not translation.is_set_by_file("agent"):
        translation.pop("use_rnn", bool)
    # Otherwise use_rnn=False stays, and is an unknown key unless the file's agent declares it.


def _pop_target_updates(translation: Translation) -> tuple[int | None, float]:
    """`target_update_interval_or_tau` as an interval and a rate. The interval is None for a Polyak step per update."""
    value = translation.pop("target_update_interval_or_tau", _IntervalOrRate, default=200)
    return (math.ceil(value), 1.0) if value > 1 else (None, value)


def _translate_target_updates(translation: Translation, episodes_per_unit: int) -> None:
    """The interval counts updates in q_learner, and episodes in maddpg_learner."""
    interval, rate = _pop_target_updates(translation)
    episode_count = interval * episodes_per_unit if interval else common.get_round_size(translation)
    translation.hard_code(target_update_interval=episode_count, target_update_rate=rate)


EPYMARL = Dialect(
    title="EPyMARL",
    defaults=common.DEFAULTS | {"hidden_dim": None, "rnn_hidden_dim": 64},
    component_keys=common.COMPONENT_KEYS | split_names("evaluation_epsilon obs_individual_obs entropy_coef"),
    unused_keys=common.UNUSED_KEYS | {"hypergroup"},
    other_keys=common.OTHER_KEYS
    | split_names("""
        target_update_interval_or_tau use_rnn standardise_rewards standardise_returns add_value_last_step render
        critic_type reg epochs eps_clip common_reward reward_scalarisation truncation_as_termination
        use_wandb wandb_team wandb_project wandb_mode wandb_save_model
    """),
    choices=common.CHOICES
    | split_names("action_selector=soft_policies mac=maddpg_mac mac=non_shared_mac agent=rnn_ns")
    | {f"learner={name}" for name in _LEARNER_NAMES},
    translate=_translate,
)
