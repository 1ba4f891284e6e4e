"""Training, resuming and evaluating: the entry points of the command line and of Python programs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphmarl.config.schema import Config
from graphmarl.tracking.run_directory import Run
from graphmarl.tracking.sacred_run import lock_run
from graphmarl.training.checkpoints import CheckpointManager
from graphmarl.training.options import RunOptions
from graphmarl.training.plugins import import_plugins
from graphmarl.training.session import execute_run
from graphmarl.training.stored_config import (
    get_evaluation_settings,
    load_stored_config,
    load_training_config,
    read_run_metadata,
    remove_output_keys,
)

EVALUATION_EPISODES = 1000


def train(
    config: str | Path,
    env_config: str | Path,
    overrides: Mapping[str, Any] | None = None,
    recipes: Sequence[str | Path] = (),
    quiet: bool = False,
    mongo_url: str | None = None,
    *,
    plugins: Sequence[str | Path] = (),
) -> Run:
    """Train as the command line does, and return the finished run.

    Invalid settings raise ConfigError before anything is written.

    Args:
        config: The name of a built-in algorithm, or the path of a YAML file.
        env_config: The same for the environment.
        overrides: What would follow `with`, as in `{"env_args.map_name": "MMM2", "seed": 1}`.
        recipes: Further files of settings, by built-in name or path.
        quiet: Whether to print nothing.
        mongo_url: The MongoDB to mirror the run in. By default, the value of GRAPHMARL_MONGO_URL.
        plugins: What `--plugin` would name. Importing a plugin before the call does the same.
    """
    options = RunOptions(quiet, mongo_url, import_plugins(plugins))
    return execute_run(load_training_config(config, env_config, overrides, recipes), options)


def resume(
    run: Run | Path | str | int,
    quiet: bool = False,
    mongo_url: str | None = None,
    *,
    plugins: Sequence[str | Path] = (),
    allow_code_change: bool = False,
) -> Run:
    """Train a stopped run to its end, in its own directory. A finished run is returned unchanged.

    Args:
        run: The run, its directory, or its number under `results`.
        quiet, mongo_url, plugins: As for `train`.
        allow_code_change: Whether to resume although a plugin or a built-in module was edited.
    """
    return resume_run(Run.find(run), RunOptions(quiet, mongo_url, import_plugins(plugins), allow_code_change))


def resume_run(run: Run, options: RunOptions, overrides: Mapping[str, Any] | None = None) -> Run:
    """As `resume`. `overrides` repeat values that the user has given, such as the name of a module to import."""
    metadata = read_run_metadata(run)
    if run.status == "COMPLETED" and not run.resume_directory.exists():
        return run
    with lock_run(run):
        if run.status == "COMPLETED":
            CheckpointManager(run).remove_all()
            return run
        return execute_run(load_stored_config(run.config, metadata, run, overrides), options, resumed_run=run)


def evaluate(
    run: Run | Path | str | int,
    episodes: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    env_config: str | Path | None = None,
    quiet: bool = False,
    mongo_url: str | None = None,
    *,
    plugins: Sequence[str | Path] = (),
) -> Run:
    """Test a run's latest weights on unseen episodes, and return the evaluation, which is stored as a run.

    Args:
        run: The run, its directory, or its number under `results`.
        episodes: By default 1,000, or the run's `test_nepisode` in an external environment.
        overrides, env_config: Changes to the run's settings, as for `train`.
        quiet, mongo_url, plugins: As for `train`.
    """
    options = RunOptions(quiet, mongo_url, import_plugins(plugins))
    overrides = {**(overrides or {}), **({} if episodes is None else {"test_nepisode": episodes})}
    return execute_run(build_evaluation_config(Run.find(run), overrides, env_config), options)


def build_evaluation_config(run: Run, overrides: Mapping[str, Any], env_config: str | Path | None = None) -> Config:
    """The config that tests `run`'s weights. If `run` is itself an evaluation, they are the weights that it tested."""
    metadata, stored = read_run_metadata(run), remove_output_keys(run.config)
    stored |= get_evaluation_settings(stored)
    if not stored.get("evaluate"):
        stored |= {"evaluate": True, "checkpoint_path": run.folder, "load_step": 0}
    if run.folder.parent.name == "sacred" and os.access(run.folder.parent, os.W_OK):
        stored["local_results_path"] = run.folder.parents[1]
    if not load_stored_config(stored, metadata, run, overrides, env_config).env.component_class.is_costly:
        stored["test_nepisode"] = EVALUATION_EPISODES
    return load_stored_config(stored, metadata, run, overrides, env_config)
