"""Loading the config of a new run, or of a stored one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphmarl.config import files
from graphmarl.config.dialects.detection import DIALECT_KEY, UNKNOWN_KEY_HINTS, choose_dialect
from graphmarl.config.dialects.environment_keys import translate_environment_keys
from graphmarl.config.dialects.translation import Translation
from graphmarl.config.schema import Config
from graphmarl.config.sources import ENV_PREFIX, ConfigSource, merge_sources
from graphmarl.config.validation import build_config, collect_declared_keys
from graphmarl.registry import ENVIRONMENTS, ROLES
from graphmarl.settings import MAX_COUNT, is_none_literal

# By environment: keys that older runs did not store, and whose default is not the behaviour that those runs had.
_LEGACY_VALUES: dict[str, dict[str, Any]] = {"pettingzoo": {"env_args.reward_scalarisation": "individual"}}
# Limits that had no upper bound in release 0.2. MAX_COUNT is never reached either.
_FORMERLY_UNBOUNDED_SUFFIXES = ("t_max", "_interval", "_clip", "_steps", "buffer_size", "epsilon_anneal_time")


def load_config(
    config: str | Path,
    env_config: str | Path,
    overrides: Mapping[str, Any] | None = None,
    recipes: Sequence[str | Path] = (),
) -> Config:
    """Merge the defaults, `env_config`, `config`, `recipes` and `overrides`. Later ones override earlier ones.

    Files are given by built-in name or by path. If `config` is a file of PyMARL or a fork, all keys mean what they
    do there, and are translated to graphmarl's. A ConfigError lists every invalid key.
    """
    algorithm = _read_source("algorithm", "algs", config)
    environment = _read_source("environment config", "envs", env_config)
    default_name = ConfigSource({"name": Path(algorithm.path or "").stem}, is_default=True)
    return _load_sources([default_name], [environment], algorithm, recipes, overrides)


def load_stored(
    stored: Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    env_config: str | Path | None = None,
    *,
    config: str | Path | None = None,
    recipes: Sequence[str | Path] = (),
) -> Config:
    """As `load_config`, but a value that no argument gives comes from `stored`, a run's `Config.as_dict()`.

    Keys that the run predates have their defaults. The values of a user's file always apply. A built-in file applies
    only as far as it selects another environment or algorithm: its default map and schedule do not replace the run's.
    """
    run = ConfigSource.from_mapping(stored)
    oversized = {
        key: MAX_COUNT
        for key, value in run.values.items()
        if key.endswith(_FORMERLY_UNBOUNDED_SUFFIXES) and isinstance(value, int | float) and value > MAX_COUNT
    }
    legacy_values = ConfigSource(_LEGACY_VALUES.get(str(stored.get("env")), {}), is_default=True)
    base_sources, file_sources = [legacy_values, replace(run, values=run.values | oversized)], []
    if env_config:
        environment = _read_source("environment config", "envs", env_config)
        if _is_builtin(environment) and environment.values.get("env") == Path(environment.path or "").stem:
            base_sources.insert(0, replace(environment, is_default=True))
            environment = _remove_default_values(environment)
        file_sources.append(environment)
    algorithm = _read_source("algorithm", "algs", config) if config else ConfigSource({})
    if _is_builtin(algorithm) and _selects_same_algorithm(algorithm, stored):
        algorithm = ConfigSource({})
    return _load_sources(base_sources, file_sources, algorithm, recipes, overrides)


def _load_sources(
    base_sources: list[ConfigSource],
    file_sources: list[ConfigSource],
    algorithm: ConfigSource,
    recipes: Sequence[str | Path],
    overrides: Mapping[str, Any] | None,
) -> Config:
    defaults = ConfigSource.from_file(files.BUILTIN_CONFIG_DIRECTORY / "default.yaml", is_default=True)
    override_sources = [_read_source("recipe", "recipes", recipe) for recipe in recipes]
    override_sources.append(ConfigSource.from_mapping(overrides))
    file_sources = [*file_sources, algorithm]
    dialect = choose_dialect(algorithm, [algorithm, *override_sources])
    file_sources[-1], *override_sources = (source.without(DIALECT_KEY) for source in (algorithm, *override_sources))
    sources, errors = [*file_sources, *override_sources], []
    if dialect:
        translation = Translation(dialect, file_sources, override_sources)
        # A run that was trained from this file keeps its values of the keys that the file omits.
        if (base_values := merge_sources(base_sources)).get("name") == algorithm.values.get("name"):
            translation.defaults |= {key: base_values[key] for key in dialect.defaults.keys() & base_values.keys()}
        dialect.translate(translation)
        sources, errors = translation.get_translated_sources(), translation.errors
    merged = merge_sources([defaults, *base_sources, *sources])
    declared = collect_declared_keys(merged)
    sources = [translate_environment_keys(source, merged.get("env"), declared) for source in sources]
    return build_config([defaults, *base_sources, *sources], errors, {} if dialect else UNKNOWN_KEY_HINTS)


def _read_source(what: str, directory: str, name: str | Path) -> ConfigSource:
    return ConfigSource.from_file(files.find(what, directory, name))


def _is_builtin(source: ConfigSource) -> bool:
    return source.path is not None and source.path.resolve().is_relative_to(files.BUILTIN_CONFIG_DIRECTORY.resolve())


def _remove_default_values(environment: ConfigSource) -> ConfigSource:
    """Keep `env`, and the `env_args` that differ from that environment's defaults, as in a file edited in place."""
    fields = ENVIRONMENTS[environment.values["env"]].Settings.model_fields
    defaults = {ENV_PREFIX + key: str(field.default).lower() for key, field in fields.items()}
    edited = {
        key: value
        for key, value in environment.values.items()
        if key.startswith(ENV_PREFIX) and not is_none_literal(value) and str(value).lower() != defaults.get(key)
    }
    return replace(environment, values={"env": environment.values["env"], **edited})


def _selects_same_algorithm(algorithm: ConfigSource, stored: Mapping[str, Any]) -> bool:
    names = {role: None if is_none_literal(name) else name for role, name in algorithm.values.items() if role in ROLES}
    has_same_name = algorithm.values.get("name") == stored.get("name")
    return has_same_name or all(stored.get(role) == name for role, name in names.items())
