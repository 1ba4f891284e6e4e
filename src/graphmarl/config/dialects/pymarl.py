"""oxwhirl/pymarl, as of commit c971afd."""

from graphmarl.config.dialects import common
from graphmarl.config.dialects.translation import Dialect, Translation, split_names


def translate_coma(translation: Translation) -> None:
    """`target_update_interval` counts the critic's optimiser steps here, and `q_nstep` is not read."""
    translation.rename_keys(target_update_interval="critic_target_interval")
    translation.hard_code(q_nstep=0)
    common.translate_on_policy_buffer(translation)


def _translate(translation: Translation) -> None:
    common.use_greedy_tests(translation)
    match translation.get("learner", default="q_learner"):
        case "coma_learner":
            translate_coma(translation)
            if not translation.get("test_greedy", bool, default=True):
                translation.defaults["evaluation_epsilon"] = 0  # tests sample the policy without the epsilon floor
        case "q_learner" | "qtran_learner":
            translation.hard_code(td_lambda=0.0)
            common.translate_update_schedule(translation)
        case _:
            common.translate_update_schedule(translation)


PYMARL = Dialect(
    title="PyMARL",
    defaults=common.DEFAULTS | {"rnn_hidden_dim": 64, "critic_lr": 5e-4},
    component_keys=common.COMPONENT_KEYS | split_names("td_lambda target_update_interval"),
    unused_keys=common.UNUSED_KEYS,
    other_keys=common.OTHER_KEYS,
    choices=common.CHOICES,
    translate=_translate,
)
