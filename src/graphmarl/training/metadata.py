"""What a run records about itself in `meta.graphmarl`, and comparing that with a checkpoint's."""

import contextlib
import hashlib
import subprocess
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata as package_metadata
from pathlib import Path
from typing import Any

import graphmarl
from graphmarl.config.schema import Config
from graphmarl.tracking.code_version import compute_code_version
from graphmarl.tracking.identity import CodeVersion, RunIdentity, build_identity
from graphmarl.tracking.run_directory import FORMAT_VERSION
from graphmarl.training.plugins import get_module_name

_RECORDED_PACKAGES = ("numba", "numpy", "torch")
_CHECKPOINT_KEYS = ("checkpoint_path", "load_step", "evaluate")
_MAX_LISTED_FILES = 5


def build_metadata(
    config: Config,
    plugins: Iterable[str],
    checkpoint: Mapping[str, Any] | None,
    identify_code: Callable[..., CodeVersion] = compute_code_version,
) -> dict[str, Any]:
    """The entries of `meta.graphmarl` that determine the run's identity, apart from `environment`.

    Args:
        config: The run's config.
        plugins: The user's plugins, as given on the command line.
        checkpoint: The result of `read_checkpoint(config)`.
        identify_code: `compute_code_version`, or a memoized copy of it.
    """
    env, settings = config.env.component_class, config.env.settings
    code_version = identify_code(
        tuple(spec.component_class for spec in config.list_components()),
        tuple(map(get_module_name, plugins)),
        tuple(env.get_imported_modules(settings).values()),
    )
    metadata = {"format_version": FORMAT_VERSION, **code_version.to_metadata()}
    if input_files := env.get_input_files(settings):
        task_digest = env.get_task_digest(settings)
        hashes = {key: hashlib.sha256(path.read_bytes()).hexdigest() for key, path in input_files.items()}
        metadata["input_files"] = {
            key: {"name": path.name, "digest": task_digest or hashes[key], "sha256": hashes[key]}
            for key, path in input_files.items()
        }
    if checkpoint:
        metadata["origin"] = _describe_origin(checkpoint)
    return metadata


def describe_installation() -> dict[str, Any]:
    """The entries of `meta.graphmarl` that are informative only."""
    packages = {package: package_metadata.version(package) for package in _RECORDED_PACKAGES}
    return {"commit": _get_git_commit(), "packages": packages}


def _describe_origin(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """`stage` tells a run's intermediate weights apart without depending on the seed. It is 0 for the latest ones."""
    config, step = checkpoint["config"], checkpoint["t_env"]
    identity = build_identity(config, checkpoint["metadata"])
    is_intermediate = config["save_model"] and step < config["t_max"]
    return {
        "uid": checkpoint["metadata"].get("uid"),
        "seed": config["seed"],
        "step": step,
        "stage": step - step % config["save_model_interval"] if is_intermediate else 0,
        "experiment": identity.compute_key(pool_code_versions=True),
        "code_versions": [version.to_metadata(include_files=False) for version in identity.code_versions],
    }


def _get_git_commit() -> str | None:
    """The checkout's commit, followed by -dirty if files were edited. None outside a checkout."""
    checkout = Path(graphmarl.__file__).parents[2]
    command = ["git", "--git-dir=.git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    return None


def get_latest_segment(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    """The metadata of a run's last resume, or else of its start."""
    return [metadata, *metadata.get("resumes", ())][-1]


def list_setting_changes(stored: RunIdentity, current: RunIdentity) -> list[str]:
    """Describe each setting that differs, as in `lr=0.001 (was 0.0005)`. A user's file is compared by its contents."""
    changes = []
    for key, value in current.settings.items():
        if key in stored.file_digests and key in current.file_digests:
            if stored.file_digests[key] != current.file_digests[key]:
                changes.append(f"{key}={value} (its contents differ)")
        elif key not in _CHECKPOINT_KEYS and stored.settings.get(key, value) != value:
            changes.append(f"{key}={value} (was {stored.settings[key]})")
    return changes


def list_plugin_changes(stored: CodeVersion, current: CodeVersion) -> list[str]:
    """Describe each plugin that differs. A plugin that was only renamed or moved does not."""
    old, new = ({plugin.name: plugin.digest for plugin in version.used_plugins} for version in (stored, current))
    changes = [
        f"the plugin {name} was edited" if name in new else f"the plugin {name} is not loaded"
        for name, digest in old.items()
        if digest not in new.values()
    ]
    return changes + [
        f"the plugin {name} is new" for name, digest in new.items() if name not in old and digest not in old.values()
    ]


def list_code_changes(stored: CodeVersion, current: CodeVersion) -> list[str]:
    """Describe how the plugins and the built-in files differ."""
    if stored == current:
        return []
    if stored.digest is None:
        return [f"graphmarl {current.release} (was {stored.release})"]
    changes = list_plugin_changes(stored, current)
    if stored.release != current.release:
        return [*changes, f"graphmarl {current.release} (was {stored.release})"]
    paths = [path for path, digest in current.files.items() if stored.files.get(path, digest) != digest]
    changes += [f"graphmarl/{path} was edited" for path in sorted(paths)[:_MAX_LISTED_FILES]]
    if len(paths) > _MAX_LISTED_FILES:
        changes.append(f"{len(paths) - _MAX_LISTED_FILES} more files were edited")
    return changes
