"""The config of a run that resumes, evaluates or continues a stored one."""

import functools
import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphmarl.config.load import load_config, load_stored
from graphmarl.config.schema import Config
from graphmarl.errors import ConfigError
from graphmarl.tracking.identity import CodeVersion, get_metadata
from graphmarl.tracking.run_directory import FORMAT_VERSION, Run
from graphmarl.training.metadata import get_latest_segment
from graphmarl.training.weights import open_checkpoint

_EVALUATION_SEED_OFFSET = 10**9  # above every seed that a run draws for itself
# These say where a run writes, so a new run does not inherit them from a checkpoint.
_OUTPUT_KEYS = (
    *("local_results_path", "save_replay", "use_tensorboard"),
    *("use_wandb", "wandb_team", "wandb_project", "wandb_mode", "wandb_save_model"),
)


def load_training_config(
    config: str | Path | None,
    env_config: str | Path | None,
    overrides: Mapping[str, Any] | None = None,
    recipes: Sequence[str | Path] = (),
) -> Config:
    """As `load_config`, but with `checkpoint_path`, every value that the arguments omit comes from that checkpoint.

    `config` and `env_config` may then be None.
    """
    overrides, own_config = dict(overrides or {}), None
    try:
        own_config = load_config(config, env_config, overrides, recipes) if config and env_config else None
    except ConfigError:  # the arguments may be valid only together with the checkpoint's settings
        if not overrides.get("checkpoint_path"):
            raise
    if own_config and not own_config.run.checkpoint_path:
        return own_config
    source = dict(own_config.run) if own_config else overrides
    checkpoint = open_checkpoint(str(source["checkpoint_path"]), _parse_load_step(source.get("load_step", 0)))
    stored = remove_output_keys(checkpoint["config"]) | {"checkpoint_path": "", "load_step": 0}

    def load(**replacements: Any) -> Config:
        values, metadata, run = stored | replacements, checkpoint["metadata"], checkpoint["run"]
        return load_stored_config(values, metadata, run, overrides, env_config, config, recipes)

    inherited = load()
    if inherited.run.evaluate:
        return load(**get_evaluation_settings(stored))
    replacements: dict[str, Any] = {}
    if own_config and inherited.run.t_max <= checkpoint["t_env"]:
        replacements["t_max"] = own_config.run.t_max
    if inherited.run.env != stored["env"]:
        replacements |= _get_default_batch_size_run(stored)
    return load(**replacements)


def _parse_load_step(value: Any) -> int:
    try:
        return int(float(value))
    except ValueError, TypeError, OverflowError:
        raise ConfigError(f"load_step={value!r} should be an integer.") from None


def remove_output_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    env_args = {key: value for key, value in (stored.get("env_args") or {}).items() if key != "replay_dir"}
    return {key: value for key, value in stored.items() if key not in _OUTPUT_KEYS} | {"env_args": env_args}


def get_evaluation_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The values with which an evaluation replaces those of `stored`, so that it plays unseen episodes."""
    return {"seed": (stored["seed"] + _EVALUATION_SEED_OFFSET) % 2**32} | _get_default_batch_size_run(stored)


def _get_default_batch_size_run(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {"batch_size_run": 1 if stored.get("runner") == "episode" else None}


def read_run_metadata(run: Run) -> dict[str, Any]:
    """`meta.graphmarl` of a run that this release can execute."""
    if not (metadata := get_metadata(run.record)):
        raise ConfigError(f"{run.folder} is a Sacred run, but not one of graphmarl's.")
    if metadata["format_version"] > FORMAT_VERSION:
        raise ConfigError(f"{run.folder} has format {metadata['format_version']}, and needs a newer graphmarl.")
    return metadata


def load_stored_config(
    stored: Mapping[str, Any],
    metadata: Mapping[str, Any],
    run: Run | None,
    overrides: Mapping[str, Any] | None = None,
    env_config: str | Path | None = None,
    config: str | Path | None = None,
    recipes: Sequence[str | Path] = (),
) -> Config:
    """As `load_stored`, but with the run's own copies of its input files, and without importing what it names.

    Args:
        stored: A stored config.
        metadata: The `meta.graphmarl` that belongs to it.
        run: The run that holds the input files, if it is known.
        overrides, env_config, config, recipes: The user's arguments, as for `load_config`.
    """
    env_args = dict(stored.get("env_args") or {})
    env_args |= _find_input_files(env_args, metadata, run)

    def load(stored_env_args: Mapping[str, Any]) -> Config:
        return load_stored(
            {**stored, "env_args": stored_env_args}, overrides, env_config, config=config, recipes=recipes
        )

    try:
        loaded = load(env_args)
    except ConfigError:
        plugins = CodeVersion.from_metadata(get_latest_segment(metadata)).used_plugins
        if missing := [plugin.file or plugin.name for plugin in plugins if plugin.name not in sys.modules]:
            flags = " ".join(f"--plugin {name}" for name in missing)
            raise ConfigError(
                f"This run was trained with plugins that are not loaded. Add: {flags} (in Python, plugins={missing!r})"
            ) from None
        raise
    for key, module in _get_imported_modules(loaded).items():
        try:  # the user's arguments name the module if the result is the same without the stored value
            named_modules = _get_imported_modules(load({name: env_args[name] for name in env_args.keys() - {key}}))
        except ConfigError:
            named_modules = {}
        is_imported = getattr(sys.modules.get(module), "__file__", None)  # libraries also create modules with no file
        if not is_imported and named_modules.get(key) != module:
            raise ConfigError(
                f"This run's env_args.{key} names the module {module!r}, and opening a run imports nothing that it "
                f"names. If you trust that module, add: --plugin {module}"
            )
    return loaded


def _get_imported_modules(config: Config) -> dict[str, str]:
    return config.env.component_class.get_imported_modules(config.env.settings)


def _find_input_files(env_args: Mapping[str, Any], metadata: Mapping[str, Any], run: Run | None) -> dict[str, str]:
    """By `env_args` key, the path of the stored copy of each of the user's files."""
    files = metadata.get("input_files", {})
    copies = {key: run.get_input_path(key, file["name"]) for key, file in files.items()} if run else {}
    paths = {key: str(path) for key, path in copies.items() if path.is_file()}
    if "map_name" not in paths and (scenario := metadata.get("environment", {}).get("scenario")):
        # Format 2, or a weights file outside its run: the record has the parsed scenario.
        file_name = f"{Path(str(env_args.get('map_name'))).stem}.yaml"
        paths["map_name"] = str(Path(_write_scenario(file_name, json.dumps(scenario)).name, file_name))
    return paths


@functools.cache
def _write_scenario(file_name: str, contents: str) -> tempfile.TemporaryDirectory[str]:
    """The cache keeps the directory alive until the process exits."""
    directory = tempfile.TemporaryDirectory(prefix="graphmarl-")
    Path(directory.name, file_name).write_text(contents)
    return directory
