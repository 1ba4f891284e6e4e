"""Importing a user's own code, which registers components. Only the user's command names it, never a stored run."""

import importlib
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.tracking.run_directory import expand_home


def get_module_name(plugin: str) -> str:
    """The name under which `plugin`, a module name or the path of a .py file, is imported."""
    return Path(plugin).stem if plugin.endswith(".py") else plugin


def import_plugins(plugins: Iterable[str | Path]) -> tuple[str, ...]:
    """Import each of `plugins`, a module name or the path of a .py file, and return them as strings."""
    names = tuple(map(str, plugins))
    for name in names:
        _import_plugin(name)
    return names


def _import_plugin(plugin: str) -> None:
    path = expand_home(plugin).resolve() if plugin.endswith(".py") else None
    if path and not path.is_file():
        raise ConfigError(f"There is no plugin file at {plugin}.")
    if (directory := str(expand_home(plugin).absolute().parent if path else Path.cwd())) not in sys.path:
        sys.path.append(directory)
    try:
        module = importlib.import_module(get_module_name(plugin))
    except GraphMarlError, MemoryError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in frame.filename]
        location = "".join(f"\n  at {frame.filename}, line {frame.lineno}" for frame in frames)
        raise ConfigError(f"Cannot import the plugin {plugin}: {type(error).__name__}: {error}{location}") from None
    if path and Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise ConfigError(f"The plugin {plugin} has the name of another module. Rename the file.")
