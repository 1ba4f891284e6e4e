"""Settings and imports for environments that a config names by module: `pettingzoo` and `gymma`."""

import ast
import contextlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator

from graphmarl.errors import ConfigError, GraphMarlError

MAX_EPISODE_LIMIT = 100_000

_KEYWORD_VALUES = {"true": True, "false": False, "none": None, "null": None}
# Modules that a stored run may import without the user naming them. Other modules of these packages are left out,
# because some, such as graphmarl.__main__, run a program when imported.
_SUPPORTED_MODULE = re.compile(r"graphmarl|lbforaging|rware|(mpe2|pettingzoo\.(?!test\.)[a-z]+)\.[a-z0-9_]+_v\d+")


def _parse_literals(value: Any) -> Any:
    """Convert each string in `value` that spells a Python literal. Keyword arguments have no declared types."""
    if isinstance(value, dict):
        return {key: _parse_literals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_literals(item) for item in value]
    if isinstance(value, str):
        if value.lower() in _KEYWORD_VALUES:
            return _KEYWORD_VALUES[value.lower()]
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value)
    return value


KeywordArguments = Annotated[dict[str, Any], AfterValidator(_parse_literals)]


def parse_module_name(name: str) -> str:
    """Return the dotted form of `name`, which is a module or a .py file below the working directory."""
    dotted_name = ".".join(PurePath(name.removesuffix(".py")).parts)
    if not re.fullmatch(r"\w+(\.\w+)*", dotted_name):
        raise ValueError(
            "should name a module, or a .py file below the working directory, in letters, digits and underscores. "
            "For a file elsewhere, add its directory to PYTHONPATH and give its module name"
        )
    return dotted_name


def is_supported_module(name: str) -> bool:
    """Return whether `name` is an environment module of graphmarl or of a package that graphmarl supports."""
    return bool(_SUPPORTED_MODULE.fullmatch(name))


def import_env_module(name: str) -> ModuleType:
    """Import `name` in a worker. The working directory is searched only for a user's module that is not installed."""
    package = name.partition(".")[0]
    if not (is_supported_module(name) or package in sys.modules or importlib.util.find_spec(package)):
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"Cannot import {name}: {error}. Install its package, put its file in the working directory "
            f"({Path.cwd()}), or add its directory to PYTHONPATH."
        ) from None


@contextlib.contextmanager
def translate_constructor_errors(task_name: str, kwargs: dict[str, Any]) -> Iterator[None]:
    """Raise a ConfigError for any exception with which an environment's constructor rejects `kwargs`."""
    try:
        yield
    except GraphMarlError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise ConfigError(f"Cannot build {task_name} with kwargs={kwargs}: {type(error).__name__}: {reason}.") from None
