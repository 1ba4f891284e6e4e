"""The operations with which a dialect rewrites a fork's keys as graphmarl's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import create_model

from graphmarl.config.sources import ConfigSource, merge_sources
from graphmarl.errors import ConfigError, abbreviate
from graphmarl.settings import Settings


@dataclass(frozen=True)
class Dialect:
    """What one fork's config files mean.

    Attributes:
        title: The fork's name in messages.
        defaults: The values that the fork uses where a file omits a key, under the fork's names.
        component_keys: Keys that only some components read. A file may set them without selecting those.
        unused_keys: Keys that never affect training in the fork. They are accepted and dropped.
        other_keys: All other keys that the fork reads.
        choices: The component names and other enumerated values that the fork has, as "key=value".
        translate: Rewrites the keys whose meaning differs.
    """

    title: str
    defaults: Mapping[str, Any]
    component_keys: frozenset[str]
    unused_keys: frozenset[str]
    other_keys: frozenset[str]
    choices: frozenset[str]
    translate: Callable[[Translation], None]

    @property
    def vocabulary(self) -> frozenset[str]:
        return self.component_keys.union(self.defaults, self.unused_keys, self.other_keys, self.choices)


def split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def _make_single_key_settings(key: str, annotation: Any) -> type[Settings]:
    return create_model("SingleKeySettings", __base__=Settings, **{key: (annotation, ...)})  # type: ignore[call-overload]


class Translation:
    """The sources of one config while they are rewritten. Errors are collected in `errors`, not raised.

    From lowest to highest precedence, values come from `defaults`, the files, `assign` and the overrides.
    """

    def __init__(self, dialect: Dialect, files: Sequence[ConfigSource], overrides: Sequence[ConfigSource]) -> None:
        self.dialect, self.defaults = dialect, dict(dialect.defaults)
        self.errors: list[str] = []
        self._files = [replace(source, values=dict(source.values)) for source in files]
        self._assigned = ConfigSource({})
        self._overrides = [replace(source, values=dict(source.values)) for source in overrides]

    def get(self, key: str, annotation: Any = str | None, default: Any = None) -> Any:
        """The value of `key`, converted to `annotation`. It is `default` if the key is missing or invalid."""
        return self._parse(key, annotation, merge_sources(self._list_sources()), default)

    def pop(self, key: str, annotation: Any = str | None, default: Any = None) -> Any:
        """As `get`, and remove `key` from every source."""
        value = self.get(key, annotation, default)
        for source in self._list_sources():
            source.values.pop(key, None)
        return value

    def is_overridden(self, key: str) -> bool:
        """Whether a recipe or the command line sets `key`."""
        return any(key in source.values for source in self._overrides)

    def is_set_by_file(self, key: str) -> bool:
        """Whether the value of `key` comes from the algorithm file or the environment file."""
        return not self.is_overridden(key) and any(key in source.values for source in self._files)

    def assign(self, **values: Any) -> None:
        """Replace the files' values. A recipe or the command line still overrides them."""
        self._assigned.values.update(values)

    def hard_code(self, **values: Any) -> None:
        """`assign` values that are constants in the fork's code, and reject a file that sets another value.

        Such a file trains one thing in the fork and asks for another. A copy of the fork's default is not an error.
        """
        for key, value in values.items():
            for source in self._files:
                written = self._parse(key, type(value), source.values, value)
                if written not in (value, self.dialect.defaults.get(key)):
                    self.errors.append(
                        f"{key}={abbreviate(written)}{source.location} has no effect in {self.dialect.title}, which "
                        f"uses {value!r} here. Remove it, or set it on the command line to apply it."
                    )
        self.assign(**values)

    def require(self, **supported_values: Any) -> None:
        """Remove keys of which only one value is implemented, and reject any other value."""
        for key, supported in supported_values.items():
            if (value := self.pop(key, type(supported), supported)) != supported:
                self.errors.append(
                    f"{self.dialect.title}'s {key}={abbreviate(value)} is not supported. Only {supported!r} is."
                )

    def rename_keys(self, **new_names: str) -> None:
        for source in self._list_sources():
            for key in new_names.keys() & source.values.keys():
                source.values.setdefault(new_names[key], source.values.pop(key))

    def rename_values(self, key: str, **new_names: str) -> None:
        for source in self._list_sources():
            if (name := str(source.values.get(key)).lower()) in new_names:
                source.values[key] = new_names[name]

    def replace_value(self, key: str, value: Any) -> None:
        """Set `key` to `value`, whichever source gave it."""
        self.pop(key, Any)
        self.assign(**{key: value})

    def get_translated_sources(self) -> list[ConfigSource]:
        """The sources for `build_config`. Keys that the fork would not read are marked as defaults."""
        unused_keys = self.dialect.unused_keys
        file_keys = unused_keys.union(self.dialect.component_keys, self.dialect.defaults)
        return [
            ConfigSource(self.defaults, is_default=True),
            *(each for source in self._files for each in _split_source(source, file_keys)),
            self._assigned,
            *(each for source in self._overrides for each in _split_source(source, unused_keys)),
        ]

    def _list_sources(self) -> list[ConfigSource]:
        return [ConfigSource(self.defaults), *self._files, self._assigned, *self._overrides]

    def _parse(self, key: str, annotation: Any, values: Mapping[str, Any], default: Any) -> Any:
        if key not in values:
            return default
        try:
            return getattr(_make_single_key_settings(key, annotation).parse({key: values[key]}), key)
        except ConfigError as error:
            self.errors += error.args
            return default


def _split_source(source: ConfigSource, optional_keys: frozenset[str]) -> list[ConfigSource]:
    optional = {key: value for key, value in source.values.items() if key in optional_keys}
    required = {key: value for key, value in source.values.items() if key not in optional_keys}
    return [replace(source, values=optional, is_default=True), replace(source, values=required)]
