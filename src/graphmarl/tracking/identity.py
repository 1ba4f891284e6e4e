"""The identity of a run: its settings, its scenario's contents and the code that trained it.

Sweeps, `resume` and reports all use this definition. Runs with equal keys are repetitions of one experiment.
"""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple, Protocol

from graphmarl.config.load import load_stored
from graphmarl.errors import ConfigError
from graphmarl.tracking.source_files import DIGEST_LENGTH

# Config keys, ours and PyMARL's, that determine where and how a run executes rather than what it computes.
_IGNORED_KEYS = {
    *("seed", "env_args.seed", "repeat_id", "unique_token"),
    *(
        "threads",
        "use_cuda",
        "cuda_graphs",
        "device",
        "buffer_cpu_only",
        "env_args.reply_timeout",
        "env_args.max_restarts",
    ),
    *("local_results_path", "log_interval", "runner_log_interval", "learner_log_interval", "use_tensorboard"),
    *("use_wandb", "wandb_team", "wandb_project", "wandb_mode", "wandb_save_model"),
    *("save_model", "save_model_interval", "checkpoint_seconds"),
    *("save_replay", "env_args.replay_dir", "env_args.replay_prefix"),
}
# Keys that older runs lack, with the values at which a run behaves as those did.
_LEGACY_DEFAULTS = {"overlap": False, "lr_anneal": 0, "graph_skip": True}


class RecordedRun(Protocol):
    """A run's config.json and run.json. Every `StoredRun` is one."""

    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def record(self) -> dict[str, Any]: ...


class Plugin(NamedTuple):
    """A module of the user's.

    Attributes:
        name: The module's name.
        digest: The digest of its code and of the local modules that it imports.
        is_used: False if it only defines components that the run does not select. It is then no part of the identity.
        file: The name of its source file, if it has one.
        sha256: The SHA-256 of that file's bytes.
    """

    name: str
    digest: str
    is_used: bool = True
    file: str | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class CodeVersion:
    """The code that trained a run, or one segment of it. Versions with the same `digest` are equal.

    Attributes:
        digest: Covers the built-in files and the used plugins. None for a run that predates format 3.
        release: graphmarl's version. None for another program's run.
        plugins: The plugins, sorted by name.
        files: The digest of each built-in file, by its path within the package.
    """

    digest: str | None
    release: str | None = field(default=None, compare=False)
    plugins: tuple[Plugin, ...] = field(default=(), compare=False)
    files: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_contents(
        cls, release: str, class_names: list[str], files: Mapping[str, str], plugins: Iterable[Plugin]
    ) -> CodeVersion:
        plugins = tuple(plugins)
        contents = [class_names, files, sorted(plugin.digest for plugin in plugins if plugin.is_used)]
        return cls(compute_digest(contents)[:DIGEST_LENGTH], release, plugins, files)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> CodeVersion:
        """Read `meta.graphmarl` of a record, or one entry of its `resumes`."""
        code = metadata.get("code") or {}
        plugins = tuple(
            Plugin(plugin["name"], plugin["digest"], plugin["used"], plugin.get("file"), plugin.get("sha256"))
            for plugin in code.get("plugins", ())
        )
        return cls(code.get("digest"), metadata.get("version"), plugins, dict(code.get("files", ())))

    def to_metadata(self, include_files: bool = True) -> dict[str, Any]:
        """The inverse of `from_metadata`. `files` is a list of pairs, because MongoDB restricts dots in keys."""
        plugins = [
            {"name": name, "digest": digest, "used": is_used, "file": file, "sha256": sha256}
            for name, digest, is_used, file, sha256 in self.plugins
        ]
        files = {"files": sorted(map(list, self.files.items()))} if include_files else {}
        return {"version": self.release, "code": {"digest": self.digest, "plugins": plugins, **files}}

    @property
    def used_plugins(self) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.is_used]

    def __str__(self) -> str:
        """For example `0.3.0, code 1a2b3c4d, plugin my_mixer 5e6f7a8b`."""
        code = f"code {self.digest[:8]}" if self.digest else "code not recorded"
        plugins = [f"plugin {plugin.name} {plugin.digest[:8]}" for plugin in self.used_plugins]
        return ", ".join(filter(None, [self.release, code, *plugins]))


@dataclass(frozen=True)
class RunIdentity:
    """What a run shares with the other seeds of its experiment.

    Attributes:
        settings: The flat config, as `get_experiment_settings` gives it, with the keys that the run predates at
            their defaults. A key that names a user's file holds the file's name alone. For a continued run,
            `checkpoint_path` identifies the experiment that it continues.
        environment: The environment's back end and its version. None for another program's run. A value that an
            upgrade changed in mid-run lists both, as in `"2 then 3"`.
        code_versions: Each distinct version that trained the weights, oldest first. There is at least one, and more
            if the run was resumed or continued with other code.
        file_digests: For each key of `settings` that names a user's file, such as a scenario, the digest of its
            contents. The experiment's key depends on that and not on the name.
    """

    settings: dict[str, Any]
    environment: dict[str, Any] | None
    code_versions: tuple[CodeVersion, ...]
    file_digests: dict[str, str] = field(default_factory=dict)

    def compute_key(self, pool_code_versions: bool = False) -> str:
        """The digest of the experiment, without the code if `pool_code_versions` is set."""
        code = [] if pool_code_versions else [version.digest for version in self.code_versions]
        return compute_digest([self.settings | self.file_digests, self.environment, code])


def get_identity(run: RecordedRun) -> RunIdentity:
    """The identity of a stored run, ours or another program's. It imports nothing that the run names."""
    return build_identity(run.config, get_metadata(run.record))


def build_identity(config: Mapping[str, Any], metadata: Mapping[str, Any]) -> RunIdentity:
    """The identity of a run with this config.json and this `meta.graphmarl`."""
    settings, segments = get_experiment_settings(config), [metadata, *metadata.get("resumes", ())]
    environment = _merge_provenance([segment["environment"] for segment in segments if segment.get("environment")])
    file_digests = {f"env_args.{key}": file["digest"] for key, file in metadata.get("input_files", {}).items()}
    if environment and environment.pop("scenario", None):  # the parsed scenario, which every format records
        file_digests["env_args.map_name"] = compute_digest(segments[0].get("environment", {}).get("scenario"))
    file_names = {key: PurePath(str(settings.pop(key, ""))).name for key in file_digests}
    if metadata:
        settings = _add_missing_defaults(json.dumps(settings, sort_keys=True, default=str))
    settings = settings | file_names
    if origin := metadata.get("origin"):
        settings |= {"checkpoint_path": f"experiment {origin['experiment'][:8]}", "load_step": origin["stage"]}
        segments = [*origin["code_versions"], *segments]
    code_versions = tuple(dict.fromkeys(map(CodeVersion.from_metadata, segments)))
    return RunIdentity(settings, environment, code_versions, file_digests)


@functools.lru_cache(maxsize=4096)
def _add_missing_defaults(settings_json: str) -> dict[str, Any]:
    """Complete a run's flat settings as resuming it would. They stay as they are if they need a plugin."""
    settings = json.loads(settings_json)
    try:
        return get_experiment_settings(load_stored(settings).as_dict())
    except ConfigError:
        return settings


def _merge_provenance(segments: list[Mapping[str, Any]]) -> dict[str, Any] | None:
    if not segments:
        return None
    merged = dict(segments[0])
    for key, first_value in segments[0].items():
        values = dict.fromkeys(str(segment.get(key, first_value)) for segment in segments)
        if len(values) > 1:
            merged[key] = " then ".join(values)
    return merged


def flatten_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config with nested keys spelled `env_args.map_name`."""
    flat = {key: value for key, value in config.items() if key != "env_args"}
    return flat | {f"env_args.{key}": value for key, value in (config.get("env_args") or {}).items()}


def get_experiment_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The flat config without the seed and the keys that do not affect the result, such as `threads`."""
    flat = flatten_config(config)
    legacy_keys = {key for key, value in _LEGACY_DEFAULTS.items() if flat.get(key) == value}
    return {key: value for key, value in flat.items() if key not in _IGNORED_KEYS and key not in legacy_keys}


def get_metadata(record: Mapping[str, Any]) -> dict[str, Any]:
    """`meta.graphmarl` of a record. Empty for another program's run."""
    return (record.get("meta") or {}).get("graphmarl") or {}


def compute_digest(value: Any) -> str:
    """The SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
