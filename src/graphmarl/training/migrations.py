"""Converting the networks and trainer state of run formats 1 and 2 to the current layout."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from graphmarl.learners.base import Learner
from graphmarl.learners.gradient import GradientLearner
from graphmarl.optimizers.muon import Muon, group_by_shape
from graphmarl.optimizers.soap import Soap

_RENAMED_WEIGHTS = {
    r"memory\.gru\.(\w+)_l0": r"rnn.\1",
    r"first_weights\.1": "hyper_w1",
    r"second_weights\.1": "hyper_w2",
    r"state_value\.1(?=\.(?:weight|bias)$)": "hyper_b2",
    r"read_(state|agent|team|obs|own_action)": r"\1_encoder",
    r"read_id": "id_embedding",
    r"read_(action|last_action)s": r"\1_embedding",
    r"join": "fusion",
    r"scores": "attention_vectors",
}
_RENAMED_SOAP_STATE = {"mean": "exp_avg", "square": "exp_avg_sq", "count": "step"}


def migrate_weights(weights: Mapping[str, Tensor], expected_keys: Iterable[str]) -> dict[str, Tensor]:
    """Rename the keys of `weights` to those of `expected_keys` that they correspond to.

    Both sides are normalized, so a plugin's attribute that has a formerly built-in name keeps it.
    """
    keys = {_normalize_key(key): key for key in expected_keys}
    return {keys.get(_normalize_key(key), key): value for key, value in weights.items()}


def migrate_trainer_state(state: dict[str, Any], learner: Learner) -> dict[str, Any]:
    """Return the state in the layout that `Trainer.state_dict` writes."""
    if "pending_episodes" in state:
        return state
    runners = {key: state[key] | {"n_steps": 0} for key in ("runner", "tester")}
    learner_state = state["learner"]
    if isinstance(learner, GradientLearner):
        learner_state = _migrate_learner_state(learner_state, learner)
    return state | runners | {"learner": learner_state, "pending_episodes": state.get("unlearned")}


def _normalize_key(key: str) -> str:
    for pattern, replacement in _RENAMED_WEIGHTS.items():
        key = re.sub(rf"\b{pattern}\b", replacement, key)
    return key


def _migrate_learner_state(state: dict[str, Any], learner: GradientLearner) -> dict[str, Any]:
    migrated = state | {"n_batches": 0}
    for key, module in learner.checkpointed_modules.items():
        migrated[key] = migrate_weights(state[key], module.state_dict()) if key in state else module.state_dict()
    for update, optimizer in learner.backend.optimizers.items():
        if optimizer:
            optimizer_state = _migrate_optimizer_state(state[f"{update.metric_prefix}optimiser"]["state"], optimizer)
            migrated[f"{update.metric_prefix}optimizer"] = {"state": optimizer_state}
    if cache := state.get("target_cache"):
        migrated["target_cache"] = {"buffer_indices": cache["places"], "outputs": cache["outputs"]}
    return migrated


def _migrate_optimizer_state(state: dict[int, dict[str, Any]], optimizer: Optimizer) -> dict[int, dict[str, Any]]:
    state = {index: dict(entries) for index, entries in state.items() if entries}
    if isinstance(optimizer, Soap):
        for index, entries in state.items():
            state[index] = {_RENAMED_SOAP_STATE.get(key, key): value for key, value in entries.items()}
            state[index]["step"] = torch.tensor(float(entries["count"]))
    if isinstance(optimizer, Muon) and state:
        # The momenta of equal shape were stacked under the first. Input and output layers now start Adam's state.
        parameters = optimizer.param_groups[0]["params"]
        indices = {parameter: index for index, parameter in enumerate(parameters)}
        orthogonalized = {matrix for matrices in optimizer.matrix_groups for matrix in matrices}
        for matrices in group_by_shape(parameters):
            momenta = state.pop(indices[matrices[0]])["momentum"]
            for matrix, momentum in zip(matrices, momenta, strict=True):
                if matrix in orthogonalized:
                    state[indices[matrix]] = {"momentum": momentum, "step": torch.zeros(())}
    return state
