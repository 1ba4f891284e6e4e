"""Locating built-in and user config files."""

import os
from pathlib import Path

from graphmarl.errors import ConfigError, make_unknown_name_error

_WHEEL_DIRECTORY = Path(__file__).parent / "shipped"
BUILTIN_CONFIG_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else Path(__file__).parents[3] / "config"


def list_builtin_configs(directory: str) -> list[str]:
    """The names of the built-in configs in `directory`: "algs", "envs", "recipes" or "sweeps"."""
    return sorted(file.stem for file in (BUILTIN_CONFIG_DIRECTORY / directory).glob("*.yaml"))


def find(what: str, directory: str, name: str | Path) -> Path:
    """The built-in config in `directory` called `name`, or else the file at that path. Errors call it a `what`."""
    for builtin_name in list_builtin_configs(directory):
        if builtin_name.lower() == str(name).lower():
            return BUILTIN_CONFIG_DIRECTORY / directory / f"{builtin_name}.yaml"
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if path.is_file():
        return path
    if path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
        raise ConfigError(f"There is no {what} file at {path}.")
    raise make_unknown_name_error(what, str(name), list_builtin_configs(directory))
