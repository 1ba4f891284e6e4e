"""Deciding whose format an algorithm file is in. docs/pymarl.md states these rules for users."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from graphmarl.config.dialects.epymarl import EPYMARL
from graphmarl.config.dialects.pymarl import PYMARL
from graphmarl.config.dialects.pymarl2 import PYMARL2
from graphmarl.config.dialects.translation import Dialect
from graphmarl.config.schema import RunSettings
from graphmarl.config.sources import ENV_PREFIX, ConfigSource, merge_sources
from graphmarl.config.validation import collect_declared_keys, iterate_components
from graphmarl.errors import ConfigError, make_unknown_name_error
from graphmarl.registry import ROLES
from graphmarl.settings import is_none_literal

DIALECT_KEY = "dialect"
FORKS = {"pymarl": PYMARL, "epymarl": EPYMARL, "pymarl2": PYMARL2}  # a tie goes to the first
_FORK_VOCABULARY = frozenset().union(*(dialect.vocabulary for dialect in FORKS.values()))
# PyMARL has no default for these, so every file that it can run sets them.
_REQUIRED_BY_PYMARL = {
    *("learner", "action_selector", "agent_output_type", "target_update_interval"),
    *("epsilon_start", "epsilon_finish", "epsilon_anneal_time"),
}

UNKNOWN_KEY_HINTS = {
    key: f" It is a key of {', '.join(dialect.title for dialect in FORKS.values() if key in dialect.vocabulary)}. "
    "It applies only with an algorithm file in that dialect."
    for key in _FORK_VOCABULARY
}


def choose_dialect(algorithm: ConfigSource, sources: Sequence[ConfigSource]) -> Dialect | None:
    """The fork whose format `algorithm` is in, or None for graphmarl's. `dialect` in any of `sources` decides it."""
    stated = merge_sources(sources).get(DIALECT_KEY)
    if not is_none_literal(stated):
        if (name := str(stated).strip().lower()) not in (names := ["graphmarl", *FORKS]):
            raise make_unknown_name_error(DIALECT_KEY, str(stated), names)
        return FORKS.get(name)
    dialect, reason = _detect_dialect(algorithm)
    if reason:
        title = dialect.title if dialect else "graphmarl"
        _log_once(
            f"Reading {algorithm.path} in the {title} dialect, because it {reason}. "
            f"To state the dialect, add `dialect: {title.lower()}` to it, or dialect={title.lower()} to the command."
        )
    return dialect


def _detect_dialect(algorithm: ConfigSource) -> tuple[Dialect | None, str]:
    """The dialect, and the reason to print. There is no reason for a file that resembles no fork's."""
    values = merge_sources([algorithm])
    terms = _list_terms(values)
    # graphmarl's own files name `mac`, and need neither `agent_output_type` nor `runner: parallel`.
    has_fork_layout = values.keys() >= _REQUIRED_BY_PYMARL or (
        values.keys() >= {"runner", "agent_output_type"} and "mac" not in values
    )
    is_ambiguous = values.get("runner") == "parallel" and "mac" not in values
    selected_keys = collect_declared_keys({"runner": "parallel", "mac": "basic_mac", "learner": "q_learner", **values})
    if not (has_fork_layout or is_ambiguous or terms & _FORK_VOCABULARY - selected_keys - _list_component_choices()):
        return None, ""  # the usual case, decided without importing every component

    builtin_terms, plugin_terms = _list_registered_terms()
    own_terms = sorted(terms & builtin_terms - _FORK_VOCABULARY)
    fork_terms = sorted(terms & _FORK_VOCABULARY - builtin_terms - plugin_terms)
    has_own_layout = values.get("mac") == "basic_mac" and "agent_output_type" not in values
    if fork_terms and (has_fork_layout or not (own_terms or has_own_layout)):
        fork = max(FORKS.values(), key=lambda dialect: len(terms & dialect.vocabulary))
        return fork, f"sets {min(fork_terms, key=lambda term: term in PYMARL.vocabulary)}"
    # A fork's file that selects a component beyond PyMARL's always has a key or a name that only that fork has.
    own_terms += sorted(terms & builtin_terms & _list_component_choices() - PYMARL.vocabulary)
    fork = PYMARL2 if "optimizer" in values else PYMARL
    if own_terms:
        return None, f"sets {own_terms[0]}" if has_fork_layout or is_ambiguous else ""
    if has_fork_layout:
        return fork, f"has the keys that {fork.title} requires and none that only graphmarl has"
    if is_ambiguous:
        raise ConfigError(
            f"{algorithm.path} could be a {fork.title} config or a graphmarl config, and they train differently: with "
            f"runner=parallel, {fork.title} makes one update per round of batch_size_run episodes, and keys that the "
            "file omits, such as hypernet_layers and buffer_size, have other defaults. Add "
            f"`dialect: {fork.title.lower()}` or `dialect: graphmarl` to the file, or dialect=... to the command."
        )
    return None, ""


def _list_terms(values: Mapping[str, Any]) -> set[str]:
    """The top-level keys, and "key=value" for each choice of a component or an optimiser."""
    choices = {f"{key}={str(values[key]).lower()}" for key in values.keys() & {*ROLES, "optimizer"} - {"env"}}
    return choices | {key for key in values if not key.startswith(ENV_PREFIX)}


def _list_component_choices() -> set[str]:
    return {f"{role}={name}".lower() for role, registry in ROLES.items() for name in registry}


def _list_registered_terms() -> tuple[set[str], set[str]]:
    """The terms of built-in components and of plugins. A plugin may be ported from a fork, so it is no evidence."""
    builtin_terms = {*_list_component_choices(), *RunSettings.model_fields, "optimizer=muon", "optimizer=soap"}
    plugin_terms = set()
    for role, name, component in iterate_components():
        if component.__module__.startswith("graphmarl."):
            builtin_terms |= component.Settings.model_fields.keys()
        else:
            builtin_terms.discard(choice := f"{role}={name}".lower())
            plugin_terms |= {choice, *component.Settings.model_fields}
    return builtin_terms, plugin_terms


@functools.cache  # a sweep loads one file for many runs
def _log_once(message: str) -> None:
    logging.getLogger("graphmarl.config").warning(message)
