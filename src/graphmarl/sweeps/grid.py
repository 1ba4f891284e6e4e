"""A sweep's file: each key has one value or a list, and every combination is a run."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmarl.config import files
from graphmarl.errors import ConfigError
from graphmarl.settings import is_none_literal, parse_list
from graphmarl.tracking.run_directory import expand_home
from graphmarl.yaml_loader import read_yaml

MAX_RUNS = 20_000
_RANGE = re.compile(r"\s*(\d{1,10})\s*\.\.\s*(\d{1,10})\s*")
_FILE_KEYS = {"config": "algs", "env_config": "envs", "recipe": "recipes"}  # and the directories of the built-in files

type GridPoint = dict[str, Any]  # one value for each key


@dataclass(frozen=True)
class Grid:
    name: str
    axes: dict[str, list[Any]]
    overridden_keys: frozenset[str] = frozenset()  # the keys that the command line set

    @classmethod
    def load(cls, source: str, overrides: Mapping[str, str]) -> Grid:
        """`overrides` replace the file's keys. In them, commas separate values."""
        path = files.find("sweep", "sweeps", source)
        raw_values: dict[str, Any] = {"seed": "1", "threads": "1"}
        for key, value in read_yaml(path).items():
            is_group = key == "env_args" and isinstance(value, Mapping)
            raw_values |= (
                {f"{key}.{name}": member for name, member in value.items()}
                if is_group
                else {_normalize_key(key): value}
            )
        axes = {key: _expand_values(key, value) for key, value in raw_values.items()}
        for key in _FILE_KEYS.keys() & axes.keys():
            axes[key] = [_resolve_relative_path(path, _FILE_KEYS[key], value) for value in axes[key]]
        overridden = {_normalize_key(key): _expand_values(key, _split_values(text)) for key, text in overrides.items()}
        axes |= overridden
        for key in ("config", "env_config"):
            if key not in axes:
                raise ConfigError(f"{path} has no `{key}`. Give one or a list, as for --{key.replace('_', '-')}.")
        if "local_results_path" in axes and len(axes["local_results_path"]) > 1:
            raise ConfigError("A sweep has one local_results_path.")
        if any(map(is_none_literal, axes["seed"])):
            raise ConfigError("A sweep needs its seeds as numbers, such as seed=1..5.")
        if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
            raise ConfigError(f"This sweep has {count:,} runs. The limit is {MAX_RUNS:,}.")
        return cls(path.stem, axes, frozenset(overridden))

    @property
    def output_directory(self) -> Path:
        """The directory of its runs and its report."""
        return expand_home(str(self.axes.get("local_results_path", ["results"])[0])).absolute() / self.name

    def iterate_points(self) -> Iterator[GridPoint]:
        """Every combination of the values of all keys except `seed`."""
        axes = {key: values for key, values in self.axes.items() if key != "seed"}
        return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))

    def get_varying_overrides(self, point: GridPoint) -> GridPoint:
        """The overrides that restrict the sweep to `point`."""
        return {key: point[key] for key in self.axes if len(self.axes[key]) > 1 or key in self.overridden_keys}


def _normalize_key(key: str) -> str:
    return {"env-config": "env_config", "env_args.seed": "seed"}.get(key, key)


def _split_values(text: str) -> Any:
    return parse_list(text) if text.startswith("[") else [item.strip() for item in text.split(",")]


def _expand_values(key: str, raw_values: Any) -> list[Any]:
    values = []
    for value in raw_values if isinstance(raw_values, list) else [raw_values]:
        if not (bounds := _RANGE.fullmatch(value) if isinstance(value, str) else None):
            values.append(value)
        elif 0 <= int(bounds[2]) - int(bounds[1]) < MAX_RUNS:
            values += map(str, range(int(bounds[1]), int(bounds[2]) + 1))
        else:
            raise ConfigError(
                f"{key}={value} is not a valid range: expected START..END with 0 <= END - START < {MAX_RUNS:,}."
            )
    if not values:
        raise ConfigError(f"{key} has an empty list of values, so nothing would be run.")
    return values


def _resolve_relative_path(sweep: Path, directory: str, name: Any) -> Any:
    """Resolve a config file's name relative to the sweep's file, if such a file exists."""
    is_path = isinstance(name, str) and name.lower() not in files.list_builtin_configs(directory)
    return str((sweep.parent / name).absolute()) if is_path and (sweep.parent / name).is_file() else name
