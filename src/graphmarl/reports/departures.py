"""How a run's settings depart from the shipped config."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from graphmarl.config.files import list_builtin_configs
from graphmarl.config.load import load_config
from graphmarl.errors import ConfigError
from graphmarl.registry import ROLES
from graphmarl.tracking.identity import RunIdentity, flatten_config, get_experiment_settings
from graphmarl.tracking.summary import TASK_KEYS
from graphmarl.training.runtime import resolve_config

TASK_NAME_KEYS = tuple(f"env_args.{key}" for key in TASK_KEYS)
_NAMING_KEYS = ("name", "label", "env", *TASK_NAME_KEYS)
_FALLBACK_ENVIRONMENT = "sc2sim"
_RECIPE_COST = 2  # a recipe is named only if it shortens the list of departures by more than this

type _Overrides = tuple[tuple[str, str], ...]


class Departures(NamedTuple):
    """A run's settings, as a shipped algorithm, a shipped recipe and further changes.

    Attributes:
        algorithm: The run's own, or the nearest if its name is not shipped. None if there is nothing to compare with.
        shipped: That algorithm's flat config on the run's task, without the recipe.
        recipe: The recipe that explains most of the changes, if one does.
        recipe_settings: What that recipe changes.
        settings: The run's values that differ from the algorithm with the recipe.
    """

    algorithm: str | None
    shipped: Mapping[str, Any]
    recipe: str | None
    recipe_settings: Mapping[str, Any]
    settings: dict[str, Any]


def find_departures(identity: RunIdentity, config: Mapping[str, Any]) -> Departures:
    """Compare a run with the shipped config. A key that the run lacks is no departure.

    Of another program's run, only the keys that graphmarl also has are compared.
    """
    name, is_own_run = str(config.get("name", "")).lower(), identity.environment is not None
    algorithms = [name] if name in list_builtin_configs("algs") else list_builtin_configs("algs") if is_own_run else []
    candidates: list[Departures | None] = []
    for algorithm in algorithms:
        if departures := _compare_config(identity, config, algorithm, None):
            recipes = list_builtin_configs("recipes") if len(departures.settings) > _RECIPE_COST else []
            candidates += [departures, *(_compare_config(identity, config, algorithm, recipe) for recipe in recipes)]
    return min(
        filter(None, candidates),
        key=lambda candidate: len(candidate.settings) + _RECIPE_COST * bool(candidate.recipe),
        default=Departures(None, {}, None, {}, {}),
    )


def _compare_config(
    identity: RunIdentity, config: Mapping[str, Any], algorithm: str, recipe: str | None
) -> Departures | None:
    values, env = flatten_config(config) | identity.settings, str(config.get("env"))
    task = tuple(
        (key, str(values[key])) for key in TASK_NAME_KEYS if key in values and key not in identity.file_digests
    )
    candidates = [(env, task), (env, ()), (_FALLBACK_ENVIRONMENT, ())]
    env_config, task = next((pair for pair in candidates if _load_shipped(algorithm, *pair, None)), candidates[-1])
    shipped = _load_shipped(algorithm, env_config, task, None)
    expected = _load_shipped(algorithm, env_config, task, recipe)
    if not (shipped and expected):
        return None
    recipe_keys = [key for key in get_experiment_settings(expected) if shipped.get(key) != expected[key]]
    # The keys of a replaced component are compared with that component's defaults.
    roles = tuple((role, str(values[role])) for role in ROLES if role != "env" and role in identity.settings)
    is_replaced = any(str(expected.get(role)) != name for role, name in roles)
    component_defaults = _load_shipped(algorithm, env_config, task + roles, None) if is_replaced else None
    defaults = (component_defaults or {}) | expected
    keys = {key for key in (*identity.settings, *recipe_keys) if key in values and key not in _NAMING_KEYS}
    if identity.environment is None:
        keys &= defaults.keys()
    if env_config != env:  # the environment is not shipped, so neither are its settings and its schedule
        keys = {key for key in keys if not key.startswith(("env_args.", "t_max", "test_interval", "test_nepisode"))}
    changes = {key: values[key] for key in sorted(keys) if key not in defaults or values[key] != defaults[key]}
    return Departures(algorithm, shipped, recipe, {key: expected[key] for key in sorted(recipe_keys)}, changes)


@functools.lru_cache(maxsize=4096)
def _load_shipped(algorithm: str, env: str, overrides: _Overrides, recipe: str | None) -> dict[str, Any] | None:
    """The flat config that such a run would store, or None if there is no such config."""
    if env not in list_builtin_configs("envs"):
        return None
    try:
        config = load_config(algorithm, env, dict(overrides), [recipe] if recipe else [])
    except ConfigError:
        return None
    return flatten_config(resolve_config(config).as_dict())
