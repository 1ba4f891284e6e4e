"""Weights files: their contents, and initializing a run from one."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphmarl.config.schema import Config, RunSettings
from graphmarl.errors import ConfigError
from graphmarl.tracking.identity import flatten_config, get_metadata
from graphmarl.tracking.run_directory import (
    FORMAT_VERSION,
    RECORD_FILE,
    WEIGHTS_FILE,
    Run,
    expand_home,
    find_checkpoints,
    get_job_run,
)
from graphmarl.tracking.serialization import CorruptFileError, load_file
from graphmarl.training.migrations import migrate_weights
from graphmarl.training.trainer import Trainer

_REQUIRED_TYPES = {"format_version": int, "t_env": int, "weights": dict, "config": dict, "env_info": dict}


def build_checkpoint(config: Config, trainer: Trainer, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The contents of a weights file. `metadata` is the run's `meta.graphmarl`."""
    return {
        "format_version": FORMAT_VERSION,
        "t_env": trainer.t_env,
        "weights": trainer.learner.networks.state_dict(),
        "config": config.as_dict(),
        "env_info": _serialize_env_info(trainer),
        "metadata": dict(metadata),
    }


def _serialize_env_info(trainer: Trainer) -> dict[str, Any]:
    info = trainer.info
    return {
        "n_agents": info.n_agents,
        "n_actions": info.n_actions,
        "obs_size": info.obs_size,
        "state_size": info.state_size,
        "episode_limit": info.episode_limit,
        "agent_types": info.agent_types,
        "reward_size": info.reward_size,
        "agent_state_size": info.agent_state_size,
        "n_episode_types": info.n_episode_types,
        "entity_layout": info.entity_layout and asdict(info.entity_layout),
    }


def read_weights(path: Path) -> dict[str, Any]:
    """Read a weights file or a state file of any format up to FORMAT_VERSION."""
    checkpoint = load_file(path)
    version = checkpoint.get("format_version") if isinstance(checkpoint, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ConfigError(f"{path} has format {version}, and needs a newer graphmarl.")
    if not (version and all(isinstance(checkpoint.get(key), kind) for key, kind in _REQUIRED_TYPES.items())):
        raise CorruptFileError(f"{path} is not a graphmarl checkpoint.")
    return checkpoint


def read_checkpoint(config: Config) -> dict[str, Any] | None:
    """The result of `open_checkpoint` for `checkpoint_path` and `load_step`, or None if the config has no path."""
    run = config.run
    if not run.checkpoint_path:
        return None
    checkpoint = open_checkpoint(run.checkpoint_path, run.load_step)
    if not run.evaluate and checkpoint["t_env"] >= run.t_max:
        raise ConfigError(
            f"{run.checkpoint_path} is already at step {checkpoint['t_env']}. "
            "Raise t_max above that, or use evaluate=True."
        )
    return checkpoint


def open_checkpoint(checkpoint_path: str, load_step: int) -> dict[str, Any]:
    """Read the weights of `load_step`, or the latest if that is 0.

    The result also has "run": the Run that holds the file, or None. Before format 3, "metadata" comes from that run.
    """
    path = _find_weights_file(expand_home(checkpoint_path), load_step)
    checkpoint = read_weights(path)
    if load_step not in (0, checkpoint["t_env"]):
        raise ConfigError(f"{path} is from step {checkpoint['t_env']}, not load_step={load_step}.")
    runs = [Run(directory) for directory in path.resolve().parents[2:3] if (directory / RECORD_FILE).is_file()]
    if "metadata" not in checkpoint:
        checkpoint["metadata"] = get_metadata(runs[0].record) if runs else {}
    return checkpoint | {"run": runs[0] if runs else None}


def _find_weights_file(path: Path, step: int) -> Path:
    for file in (path, path / WEIGHTS_FILE):
        if file.is_file():
            return file
    paths = Run(path).checkpoint_paths or find_checkpoints(path)
    if not paths and path.resolve().parent.name == "runs":
        paths = get_job_run(path).checkpoint_paths
    if not paths:
        raise ConfigError(f"There are no saved weights in {path}. Give a run's directory as checkpoint_path.")
    if step and step not in paths:
        raise ConfigError(f"{path} has no weights from load_step={step}. It has {', '.join(map(str, sorted(paths)))}.")
    return paths[step or max(paths)]


def load_checkpoint_weights(checkpoint: dict[str, Any], config: Config, trainer: Trainer) -> None:
    """Load the networks and the step count. The replay buffer and the optimiser's state stay empty."""
    validate_shapes(checkpoint, config, trainer)
    trainer.learner.load_weights(migrate_weights(checkpoint["weights"], trainer.learner.networks.state_dict()))
    trainer.t_env = checkpoint["t_env"]


def validate_shapes(checkpoint: dict[str, Any], config: Config, trainer: Trainer) -> None:
    """Raise a ConfigError that names the cause if the checkpoint's tensors are not those of the trainer's networks."""
    expected = _get_shapes(trainer.learner.networks.state_dict())
    stored = _get_shapes(migrate_weights(checkpoint["weights"], expected))
    if stored != expected:
        name = next(name for name in stored | expected if stored.get(name) != expected.get(name))
        tensor_difference = f"{name} with shape {stored.get(name)} (here {expected.get(name)})"
        differences = list_config_differences(checkpoint, config, trainer) or [tensor_difference]
        raise ConfigError(f"The checkpoint's networks do not fit this run. It has {', '.join(differences)}.")


def list_config_differences(checkpoint: dict[str, Any], config: Config, trainer: Trainer) -> list[str]:
    """How the checkpoint's components and environment differ from this run's."""
    ignored_keys = RunSettings.model_fields.keys() - {"env", "runner", "mac", "learner"} | {"entity_layout"}
    stored = flatten_config(checkpoint["config"]) | checkpoint["env_info"]
    current = flatten_config(config.as_dict()) | _serialize_env_info(trainer)
    if checkpoint["metadata"].get("input_files"):  # a path to such a file says nothing about its contents
        ignored_keys |= {f"env_args.{key}" for key in config.env.component_class.get_input_files(config.env.settings)}
    return [
        f"{key}={value} (here {current[key]})"
        for key, value in stored.items()
        if key not in ignored_keys and current.get(key, value) != value
    ]


def _get_shapes(weights: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in weights.items()}
