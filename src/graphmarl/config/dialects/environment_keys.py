"""EPyMARL's spellings of environment keys. They are accepted with an algorithm file of any dialect."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphmarl.config.sources import ENV_PREFIX, ConfigSource

# Top-level keys of EPyMARL, and their values that change nothing in an environment that does not declare them.
_TOP_LEVEL_KEYS = {
    "common_reward": {"true"},
    "reward_scalarisation": {"sum", "mean"},
    "truncation_as_termination": {"false"},
}
_KWARGS_KEY = "env_args.kwargs"


def translate_environment_keys(source: ConfigSource, env: Any, declared: set[str]) -> ConfigSource:
    """Rewrite the keys of `source` that are not among the `declared` keys of a run in the environment `env`."""
    values = dict(source.values)
    for key in [key for key in values if key not in declared]:
        if key in _TOP_LEVEL_KEYS and ENV_PREFIX + key in declared:
            values.setdefault(ENV_PREFIX + key, values.pop(key))
        elif str(values[key]).lower() in _TOP_LEVEL_KEYS.get(key, ()):
            del values[key]
        elif env == "gymma" and key.startswith(ENV_PREFIX) and isinstance(values.get(_KWARGS_KEY, {}), Mapping):
            # EPyMARL passes them to gymnasium.make.
            values[_KWARGS_KEY] = {key.removeprefix(ENV_PREFIX): values.pop(key), **values.get(_KWARGS_KEY, {})}
        elif env in ("sc2v2", "sc2v2sim") and key == "env_args.time_limit" and source.path:
            del values[key]  # EPyMARL's sc2v2.yaml sets it, and its wrapper never reads it
    return replace(source, values=values)
