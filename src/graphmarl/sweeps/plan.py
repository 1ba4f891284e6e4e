"""Expanding a grid into jobs, and matching each with the run that it already has."""

import contextlib
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from graphmarl.config.schema import Config, RunSettings
from graphmarl.envs.base import EnvInfo
from graphmarl.errors import ConfigError
from graphmarl.settings import is_none_literal
from graphmarl.sweeps.grid import Grid, GridPoint
from graphmarl.sweeps.job import GB, Job
from graphmarl.sweeps.job_training import compute_job_key
from graphmarl.tracking.archive import find_archived_runs
from graphmarl.tracking.code_version import compute_code_version
from graphmarl.tracking.identity import CodeVersion, RunIdentity, build_identity, compute_digest, get_metadata
from graphmarl.tracking.run_directory import StoredRun, get_job_run
from graphmarl.tracking.summary import get_task_name
from graphmarl.training.metadata import build_metadata, list_plugin_changes
from graphmarl.training.runtime import resolve_config
from graphmarl.training.stored_config import load_training_config
from graphmarl.training.weights import read_checkpoint

_PROCESS_BYTES = GB  # Python, torch and a batch; or one instance of a game
_UNKNOWN_BUFFER_BYTES = 4 * GB
_KEYS_NOT_IN_NAME = ("config", "env_config", "seed", "local_results_path", "env_args.map_name", "env_args.scenario")


@dataclass(frozen=True)
class PlanOptions:
    """The options that determine a sweep's jobs.

    Attributes:
        plugins: The user's plugins, which must already be imported.
        use_published: Whether a published run counts as a finished job, whichever code trained it.
        pool_code_versions: Whether the user's own runs count, whichever code trained them.
        is_local: Whether to check that this machine has the environments installed.
    """

    plugins: tuple[str, ...] = ()
    use_published: bool = False
    pool_code_versions: bool = False
    is_local: bool = False


@dataclass(frozen=True)
class _Experiment:
    """A point of the grid without its seed. `identity.environment` is None where reading it would start a game."""

    point: GridPoint
    name: str
    config: Config
    identity: RunIdentity
    code_version: CodeVersion
    job_key: str
    lookup_key: str
    memory_bytes: int


class _ExistingRun(NamedTuple):
    environment: Mapping[str, Any]
    code_versions: list[CodeVersion]  # of its own segments, without those of a run that it continues
    is_finished: bool
    directory: Path | None  # None for an archived run
    is_published: bool


def plan_jobs(grid: Grid, options: PlanOptions) -> list[Job]:
    """The jobs, ordered by seed. An invalid setting anywhere in the grid raises ConfigError."""
    identify_code = functools.cache(compute_code_version)
    experiments = [_build_experiment(grid, point, options, identify_code) for point in grid.iterate_points()]
    seeds = [RunSettings.parse(dict(experiments[0].config.run) | {"seed": seed}).seed for seed in grid.axes["seed"]]
    existing_runs, occupied_directories = _find_existing_runs(grid.output_directory, options.use_published)
    jobs: dict[tuple[str, str, int], Job] = {}
    for seed, experiment in itertools.product(seeds, experiments):
        # A run's provenance may have keys that an earlier release did not record.
        provenance = experiment.identity.environment or {}
        candidates = [
            run
            for run in existing_runs.get((experiment.lookup_key, seed), ())
            if all(str(value) == str(run.environment.get(key, value)) for key, value in provenance.items())
        ]
        matches = [run for run in candidates if _has_matching_code(run, experiment.code_version, options)]
        match = min(matches, key=lambda run: (run.is_published, not run.is_finished), default=None)
        config = experiment.config.as_dict() | {"seed": seed}
        directory = (match and match.directory) or _choose_directory(grid, experiment, config, occupied_directories)
        jobs[experiment.job_key, experiment.lookup_key, seed] = Job(
            experiment_name=experiment.name,
            output_directory=directory,
            config=config | {"local_results_path": str(directory)},
            identity_key=experiment.job_key,
            overrides=grid.get_varying_overrides(experiment.point | {"seed": str(seed)}),
            memory_bytes=experiment.memory_bytes,
            is_archived=bool(match and not match.directory),
            is_published=bool(match and match.is_published),
            has_other_code_version=bool(candidates and not match),
        )
    return list(jobs.values())


def _has_matching_code(run: _ExistingRun, current: CodeVersion, options: PlanOptions) -> bool:
    """A run that an upgrade interrupted is resumed, and then counts for as long as its latest code is current."""
    if run.is_published or options.pool_code_versions:
        return True
    if run.is_finished and run.code_versions[-1] != current:
        return False
    return all(
        version == current
        or version.digest is None
        or (version.release != current.release and not list_plugin_changes(version, current))
        for version in run.code_versions
    )


def _choose_directory(grid: Grid, experiment: _Experiment, config: Mapping[str, Any], occupied: set[Path]) -> Path:
    """The name is deterministic, so that concurrent copies of a sweep choose the same directory."""
    slug = re.sub(r"[^\w.-]+", "_", f"{config['name']}-{Path(get_task_name(config)).name}", flags=re.ASCII)[:80].lstrip(
        "."
    )
    digest = compute_digest([experiment.identity.compute_key(), experiment.lookup_key])[:8]
    name = f"{slug}-{digest}-seed{config['seed']}"
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(path for name in names if (path := grid.output_directory / "runs" / name) not in occupied)


def _build_experiment(
    grid: Grid, point: GridPoint, options: PlanOptions, identify_code: Callable[..., CodeVersion]
) -> _Experiment:
    overrides = {key: value for key, value in point.items() if key not in ("config", "env_config", "recipe")}
    recipes = [] if is_none_literal(point.get("recipe")) else [str(point["recipe"])]
    config = load_training_config(str(point["config"]), str(point["env_config"]), overrides, recipes)
    if config.run.evaluate:
        raise ConfigError("A sweep trains. To test saved weights, use graphmarl evaluate.")
    resolved = resolve_config(config)
    config = replace(resolved, run=resolved.run.model_copy(update={"use_cuda": config.run.use_cuda}))
    if options.is_local:
        config.env.component_class.check_installed(config.env.settings)
    values, metadata = config.as_dict(), build_metadata(config, options.plugins, read_checkpoint(config), identify_code)
    job_key, info = compute_job_key(values, metadata), None
    if not config.env.component_class.is_costly:
        with contextlib.closing(config.env.build(1, 0)) as env:
            info, metadata["environment"] = env.info, env.provenance()
    varying = [f"{key}={point[key]}" for key in point if len(grid.axes[key]) > 1 and key not in _KEYS_NOT_IN_NAME]
    backend = [config.run.env] * (len(grid.axes["env_config"]) > 1)
    name = " ".join([config.run.name, *backend, get_task_name(values), *varying])
    identity, code_version = build_identity(values, metadata), CodeVersion.from_metadata(metadata)
    lookup_key = _compute_lookup_key(identity, metadata)
    return _Experiment(point, name, config, identity, code_version, job_key, lookup_key, _estimate_memory(config, info))


def _compute_lookup_key(identity: RunIdentity, metadata: Mapping[str, Any]) -> str:
    """The identity's settings and scenario, and for a continued run the weights that it starts from."""
    origin = metadata.get("origin", {})
    settings_key = replace(identity, environment=None).compute_key(pool_code_versions=True)
    return compute_digest([settings_key, origin.get("uid"), origin.get("step")])


def _estimate_memory(config: Config, info: EnvInfo | None) -> int:
    """The bytes of a full buffer, if episodes last half their limit and half of all features are zero."""
    values = config.as_dict()
    if info is None:
        return _PROCESS_BYTES * (1 + values["batch_size_run"]) + _UNKNOWN_BUFFER_BYTES * bool(values.get("buffer_size"))
    feature_count = info.n_agents * info.obs_size + info.state_size
    step_bytes = 3 * feature_count + info.n_agents * (info.n_actions + info.n_agents + 20)
    buffered_steps = min((values.get("buffer_size") or 0) * info.episode_limit // 2, config.run.t_max)
    rollout_bytes = values["batch_size_run"] * info.episode_limit * (8 * feature_count + 1000 * info.n_agents)
    return _PROCESS_BYTES + buffered_steps * step_bytes + rollout_bytes


def _find_existing_runs(
    output_directory: Path, use_published: bool
) -> tuple[dict[tuple[str, int], list[_ExistingRun]], set[Path]]:
    """Return the sweep's readable runs by lookup key and seed, and every job directory that has a run."""
    directories = [path for path in sorted(output_directory.glob("runs/*")) if get_job_run(path).folder.exists()]
    sources: list[tuple[StoredRun, Path | None, bool]] = [(get_job_run(path), path, False) for path in directories]
    sources += [
        (run, None, run.is_published)
        for run in find_archived_runs(output_directory)
        if run.record["status"] == "COMPLETED" and (use_published or not run.is_published)
    ]
    existing_runs = defaultdict(list)
    for run, directory, is_published in sources:
        with contextlib.suppress(OSError, ConfigError):  # a corrupt run is left as it is, and its job starts afresh
            config, record = run.config, run.record
            if metadata := get_metadata(record):
                segments = [metadata, *metadata.get("resumes", ())]
                environment = segments[-1].get("environment") or metadata.get("environment", {})
                code_versions = list(map(CodeVersion.from_metadata, segments))
                is_finished = record["status"] == "COMPLETED"
                existing_runs[_compute_lookup_key(build_identity(config, metadata), metadata), config["seed"]].append(
                    _ExistingRun(environment, code_versions, is_finished, directory, is_published)
                )
    return existing_runs, set(directories)
