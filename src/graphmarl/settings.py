"""The base class of every component's settings: frozen, typed, and converted from strings by declared type."""

import contextlib
import itertools
import os
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from graphmarl.errors import ConfigError, abbreviate, format_suggestion
from graphmarl.yaml_loader import parse_yaml

MAX_COUNT = 10**15  # below 2**53, so that a count written as 2e6 is exact

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=MAX_COUNT)]  # its square fits in a float32
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Width = Annotated[int, Field(ge=1, le=4096)]


def is_none_literal(value: Any) -> bool:
    """Whether a value is None, as Python, YAML or a command line spells it."""
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "~", "none", "null"))


def parse_list(value: Any) -> Any:
    """Parse a command-line list such as "[1, 2]". A value that is not a string is returned unchanged."""
    return parse_yaml(value, f"The list {abbreviate(value)}") if isinstance(value, str) else value


def _get_base_types(annotation: Any) -> set[Any]:
    """The types in an annotation, without unions and constraints."""
    if get_origin(annotation) is Annotated:
        return _get_base_types(get_args(annotation)[0])
    arguments = get_args(annotation)
    return set().union(*map(_get_base_types, arguments)) if arguments else {annotation}


class Settings(BaseModel):
    """Subclass this to declare a component's config keys, as pydantic fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _convert_by_declared_type(cls, value: Any, info: ValidationInfo) -> Any:
        types = _get_base_types(cls.model_fields[str(info.field_name)].annotation)
        literals = {literal.lower(): literal for literal in types if isinstance(literal, str)}
        if NoneType in types and is_none_literal(value):
            return None
        if isinstance(value, str) and str not in types:
            value = literals.get(value.strip().lower(), value.strip())
        if isinstance(value, bool) and bool not in types and types & {int, float}:
            raise ValueError("should be a number")
        if int in types and isinstance(value, str) and "e" in value.lower():
            with contextlib.suppress(ValueError):  # not a number such as 2e6: pydantic reports it
                value = float(value)
        if int in types and float not in types and isinstance(value, float) and value.is_integer():
            return int(value)  # pydantic reports a float above 2**63 as a parsing error, not as out of range
        if (str in types or literals) and (type(value) is int or isinstance(value, os.PathLike)):
            return str(value)
        return value

    @classmethod
    def parse(cls, values: dict[str, Any], prefix: str = "") -> Any:
        """Validate `values`, or raise a ConfigError that names every invalid key as `prefix + key`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_errors: dict[tuple[Any, ...], Any] = {}
            for details in error.errors():
                first_errors.setdefault(details["loc"][:1], details)
        messages = [cls._format_error(details, values, prefix) for details in first_errors.values()]
        raise ConfigError(*itertools.chain.from_iterable(messages))

    @classmethod
    def _format_error(cls, details: Any, values: dict[str, Any], prefix: str) -> tuple[str, ...]:
        """The messages for one entry of pydantic's `ValidationError.errors()`."""
        cause = details.get("ctx", {}).get("error")
        if isinstance(cause, ConfigError):
            return cause.args
        reason = str(cause or details["msg"]).removeprefix("Input ")
        if not details["loc"]:
            return (reason,)
        key, *nested_path = map(str, details["loc"])
        if details["type"] == "extra_forbidden":
            suggestion = "" if nested_path else format_suggestion(key, cls.model_fields, prefix)
            return (f"Unknown key {abbreviate(prefix + '.'.join([key, *nested_path]))}.{suggestion}",)
        if details["type"] == "missing":
            return (f"The key {prefix + key!r} {'has an incomplete entry' if key in values else 'needs a value'}.",)
        return (f"{prefix}{key}={abbreviate(values.get(key, details['input']))} {reason}.",)
