"""hijkzzz/pymarl2, as of commit 8ccac7c, and its fork tjuHaoXiaotian/pymarl3, as of commit 44bb188."""

from typing import Literal

from graphmarl.config.dialects import common
from graphmarl.config.dialects.pymarl import PYMARL, translate_coma
from graphmarl.config.dialects.translation import Dialect, Translation, split_names
from graphmarl.settings import Count, Width

_LEARNER_NAMES = {"nq_learner": "q_learner", "dmaq_qatten_learner": "q_learner", "ppo_learner": "pymarl2_ppo_learner"}
_ADAM_LEARNERS = ("coma_learner", "ppo_learner", "qtran_learner", "dmaq_qatten_learner")  # others read `optimizer`
# For each of our QAtten keys, PyMARL2's keys that must all have its value.
_QATTEN_KEYS = {
    "mixing_embed_dim": ("n_query_embedding_layer2", "n_key_embedding_layer1", "n_constrant_value"),
    "hypernet_embed": ("n_query_embedding_layer1", "n_head_embedding_layer1"),
    "mixing_heads": ("n_attention_head", "n_head_embedding_layer2"),
}


def _translate(translation: Translation) -> None:
    translation.require(run="default", use_per=False, q_lambda=False, weight_decay=0.0, abs=True, qmix_pos_func="abs")
    if common.get_round_size(translation) % (translation.pop("accumulated_episodes", Count | None) or 1):
        translation.errors.append("PyMARL2's accumulated_episodes is supported only if it divides batch_size_run.")
    translation.rename_keys(test_noise="evaluation_epsilon", entropy="entropy_coef")
    common.use_greedy_tests(translation)
    learner = str(translation.get("learner", default="q_learner")).lower()
    translation.rename_values("learner", **_LEARNER_NAMES)
    _translate_agent(translation)
    if learner in _ADAM_LEARNERS or str(translation.get("optimizer")).lower() == "adam":
        common.use_torch_adam(translation)
    match learner:
        case "coma_learner":
            translate_coma(translation)
            # The selector renormalizes the policy and then adds epsilon, which the loss never sees.
            translation.assign(epsilon_in_loss=False, mask_before_softmax=True)
            return
        case "ppo_learner":
            translation.rename_keys(mini_epochs="epochs", critic_coef="value_coef")
            translation.require(use_value_norm=True, save_probs=True, mask_before_softmax=True)
            common.translate_on_policy_buffer(translation)
            return
        case "qtran_learner":
            translation.hard_code(td_lambda=0.0)
        case "q_learner":
            translation.hard_code(td_lambda=0.0, td_loss_coef=0.5)
        case "nq_learner" | "dmaq_qatten_learner":
            translation.hard_code(double_q=True, td_loss_coef=0.5)
            _translate_mixer(translation)
    common.translate_update_schedule(translation)


def _translate_agent(translation: Translation) -> None:
    """`n_rnn` is `rnn` unless it uses one of its options. `n_mac` and `hpn_mac` only reshape the agent's inputs."""
    agent = str(translation.get("agent")).lower()
    if agent == "hpn_rnn" and translation.is_set_by_file("agent"):
        translation.errors.append("pymarl3's agent=hpn_rnn is not supported. Its agent=hpns_rnn is.")
    has_options = any(translation.get(key, bool) for key in ("use_layer_norm", "use_orthogonal"))
    translation.rename_values("agent", n_rnn="pymarl2_rnn" if has_options else "rnn", hpns_rnn="hpn_rnn")
    translation.rename_values("mac", n_mac="basic_mac", hpn_mac="basic_mac")


def _translate_mixer(translation: Translation) -> None:
    match translation.get("mixer"):
        case "qmix":
            translation.hard_code(hypernet_layers=2)
            translation.require(use_orthogonal=False)  # which would initialize the mixer too
        case "qatten":
            _translate_qatten(translation)
        case "dmaq":
            translation.require(is_minus_one=True, weighted_head=True)


def _translate_qatten(translation: Translation) -> None:
    for key, fork_keys in _QATTEN_KEYS.items():
        sizes = {fork_key: size for fork_key in fork_keys if (size := translation.pop(fork_key, Width))}
        if len(set(sizes.values())) > 1:
            described = ", ".join(f"{fork_key}={size}" for fork_key, size in sizes.items())
            translation.errors.append(f"PyMARL2's {described} must be equal: together they are {key}.")
        elif sizes:
            translation.assign(**{key: max(sizes.values())})
    head_type = translation.pop("type", Literal["weighted", "unweighted"], default="weighted")
    translation.assign(weighted_heads=head_type == "weighted")
    translation.require(agent_own_state_size=True)


PYMARL2 = Dialect(
    title="PyMARL2",
    defaults={**PYMARL.defaults, "adv_hypernet_layers": 1},
    component_keys=PYMARL.component_keys.union(
        *_QATTEN_KEYS.values(),
        split_names("""
            type agent_own_state_size use_layer_norm use_orthogonal gain num_kernel adv_hypernet_embed is_minus_one
            weighted_head hpn_hyper_dim hpn_head_num
        """),
    ),
    # The first three are read only with use_per, which is rejected.
    unused_keys=common.UNUSED_KEYS
    | split_names("""
        per_alpha per_beta return_priority is_adv_attention is_stop_gradient hpn_hyper_activation thread_num
        enable_parallel_computing cpu_inference asn_hidden_size
    """),
    other_keys=common.OTHER_KEYS
    | split_names("""
        optimizer entropy run use_per q_lambda weight_decay abs qmix_pos_func test_noise accumulated_episodes
        critic_coef gae_lambda mini_epochs eps_clip save_probs use_value_norm
    """),
    choices=common.CHOICES
    | split_names("mac=n_mac mac=hpn_mac agent=n_rnn agent=hpns_rnn agent=hpn_rnn mixer=qatten mixer=dmaq")
    | {f"learner={name}" for name in _LEARNER_NAMES},
    translate=_translate,
)
