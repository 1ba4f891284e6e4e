"""The inputs of a config: files, stored runs and command-line overrides, each as a flat mapping."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from graphmarl.errors import ConfigError, abbreviate
from graphmarl.registry import ROLES
from graphmarl.settings import is_none_literal
from graphmarl.yaml_loader import read_yaml

ENV_PREFIX = "env_args."


@dataclass(frozen=True)
class ConfigSource:
    """Unvalidated values.

    Attributes:
        values: Nested keys are flattened, as in `env_args.map_name`.
        path: The file that they were read from, if any.
        is_default: Whether they are defaults, which are dropped if no selected component declares their key.
    """

    values: dict[str, Any]
    path: Path | None = None
    is_default: bool = False

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any] | None) -> Self:
        return cls(_flatten_keys(values or {}))

    @classmethod
    def from_file(cls, path: Path, is_default: bool = False) -> Self:
        return cls(_flatten_keys(read_yaml(path)), path, is_default)

    def without(self, key: str) -> Self:
        return replace(self, values={name: value for name, value in self.values.items() if name != key})

    @property
    def location(self) -> str:
        """The phrase " in PATH" for error messages, or an empty string."""
        return f" in {self.path}" if self.path else ""


def merge_sources(sources: Iterable[ConfigSource]) -> dict[str, Any]:
    """Later sources override earlier ones. Mappings, such as `env_args.kwargs`, are merged key by key."""
    merged: dict[str, Any] = {}
    for source in sources:
        for key, value in source.values.items():
            is_mapping = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = {**merged[key], **value} if is_mapping else value
    return merged | {role: registry.spelling(merged[role]) for role, registry in ROLES.items() if role in merged}


def _flatten_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    flat = {str(key): value for key, value in values.items() if key != "env_args"}
    env_args = values.get("env_args")
    if not (isinstance(env_args, Mapping) or is_none_literal(env_args)):
        raise ConfigError(
            f"env_args={abbreviate(env_args)} is not a mapping. Set its keys one by one, as in env_args.map_name=3m."
        )
    for key, value in env_args.items() if isinstance(env_args, Mapping) else ():
        if flat.setdefault(f"{ENV_PREFIX}{key}", value) != value:
            raise ConfigError(f"{ENV_PREFIX}{key} is given twice, with different values.")
    for key in [key for key in flat if key.count(".") == 2]:  # an entry of a mapping, such as env_args.kwargs.N
        parent_key, _, entry = key.rpartition(".")
        parent = flat.get(parent_key)
        flat[parent_key] = {**(parent if isinstance(parent, Mapping) else {}), entry: flat.pop(key)}
    return flat
