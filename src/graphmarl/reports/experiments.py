"""Grouping runs into experiments: the seeds of one run identity."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphmarl.reports.curves import SeedCurves, extract_series
from graphmarl.reports.departures import Departures, find_departures
from graphmarl.reports.inclusion import FAILED, INCLUDED, REPEATED_SEED, get_inclusion_status, get_test_steps
from graphmarl.reports.options import ReportOptions
from graphmarl.tracking.archive import ArchivedRun
from graphmarl.tracking.identity import RunIdentity, compute_digest, get_identity, get_metadata

SIMULATORS = ("sc2sim", "sc2v2sim")
PUBLISHED_CODE = "published"
_PROTOCOL_KEYS = ("t_max", "test_interval", "test_nepisode", "test_greedy", "common_reward", "reward_scalarisation")


class ExperimentRun(NamedTuple):
    run: ArchivedRun
    identity: RunIdentity
    inclusion_status: str

    @property
    def code_description(self) -> str:
        return " then ".join(map(str, self.identity.code_versions))


@dataclass(eq=False)
class Experiment:
    """The runs that are pooled in one cell of a table.

    Attributes:
        backend: A title that differs wherever results are not comparable.
        code: A short identifier of the code version. Empty if versions are pooled.
        final_step: The step at which the runs are judged.
    """

    backend: str
    identity: RunIdentity
    code: str
    final_step: int
    departures: Departures
    runs: list[ExperimentRun] = field(default_factory=list)
    _curves: dict[str, SeedCurves] = field(default_factory=dict)

    @functools.cached_property
    def included(self) -> list[ExperimentRun]:
        """In the order of their seeds."""
        included = [member for member in self.runs if member.inclusion_status == INCLUDED]
        return sorted(included, key=lambda member: str(member.run.config.get("seed")).zfill(20))

    @property
    def failure_count(self) -> int:
        return sum(member.inclusion_status == FAILED for member in self.runs)

    @property
    def is_evaluation(self) -> bool:
        return bool(self.identity.settings.get("evaluate"))

    @property
    def code_descriptions(self) -> list[str]:
        """The distinct code versions of the included runs, other than the published ones."""
        members = {member.identity.code_versions: member for member in self.included if not member.run.is_published}
        return [member.code_description for member in members.values()]

    @property
    def plugin_names(self) -> list[str]:
        return sorted({name for member in self.included or self.runs for name in _get_plugin_names(member.identity)})

    def get_curves(self, metric: str) -> SeedCurves:
        if metric not in self._curves:
            series = [extract_series(member.run, metric, self.final_step) for member in self.included]
            self._curves[metric] = SeedCurves([entry for entry in series if len(entry.steps)], self.final_step)
        return self._curves[metric]


def is_task_key(key: str, options: ReportOptions) -> bool:
    """Whether a setting belongs to a table's rows rather than to its methods."""
    return key.startswith("env_args.") or key in _PROTOCOL_KEYS or key == options.x_setting


def group_runs(runs: Iterable[ArchivedRun], options: ReportOptions) -> dict[str, list[Experiment]]:
    """The experiments of each back end. Of two runs with one seed, the user's own counts, and then the earlier."""
    runs = sorted(runs, key=lambda run: (run.is_published, run.record.get("start_time", "")))
    experiments: dict[tuple[Any, ...], Experiment] = {}
    builtin_codes: dict[str, set[str]] = {}
    counted_seeds = set()
    for run in runs:
        identity, final_step = _get_report_identity(run), _get_final_step(run, options.until)
        backend = _format_backend(run.config.get("env"), identity.environment)
        code = "" if options.pool_code_versions else _format_code(identity)
        method_settings = {key: value for key, value in identity.settings.items() if not is_task_key(key, options)}
        codes = builtin_codes.setdefault(compute_digest([backend, method_settings]), set())
        if code and not _get_plugin_names(identity):
            if run.is_published:  # they join the user's runs of the built-in method, if those have one version
                code = next(iter(codes)) if len(codes) == 1 else PUBLISHED_CODE
            else:
                codes.add(code)
        key = (identity.compute_key(pool_code_versions=True), code, final_step)
        if key not in experiments:
            experiments[key] = Experiment(backend, identity, code, final_step, find_departures(identity, run.config))
        status, seed = get_inclusion_status(run, final_step), (key, _get_seed_key(run))
        if status == INCLUDED:
            status = REPEATED_SEED if seed in counted_seeds else INCLUDED
            counted_seeds.add(seed)
        experiments[key].runs.append(ExperimentRun(run, identity, status))
    by_backend: dict[str, list[Experiment]] = {}
    for experiment in experiments.values():
        by_backend.setdefault(experiment.backend, []).append(experiment)
    return dict(sorted(by_backend.items()))


def get_reported_runs(experiments: Sequence[Experiment]) -> list[ArchivedRun]:
    """The included runs, or all runs if none is included."""
    included = [member.run for experiment in experiments for member in experiment.included]
    return included or [member.run for experiment in experiments for member in experiment.runs]


def _get_report_identity(run: ArchivedRun) -> RunIdentity:
    identity = get_identity(run)
    if run.config.get("evaluate") and not get_metadata(run.record).get("origin"):
        identity.settings.pop("checkpoint_path", None)  # an older evaluation has only a copy of its source's settings
    return identity


def _get_final_step(run: ArchivedRun, until: int | None) -> int:
    limits = get_test_steps(run)[-1:] if run.config.get("evaluate") else [until] if until else []
    return min([run.config["t_max"], *limits])


def _get_seed_key(run: ArchivedRun) -> str:
    """Equal for runs that are not independent. Evaluations of the same weights are one seed."""
    source = (get_metadata(run.record).get("origin") or {}).get("uid") or run.config.get("checkpoint_path")
    seed = run.config.get("seed", run.uid)
    return repr((source, None if run.config.get("evaluate") and source else seed))


def _get_plugin_names(identity: RunIdentity) -> set[str]:
    return {plugin.name for version in identity.code_versions for plugin in version.used_plugins}


def _format_code(identity: RunIdentity) -> str:
    return "+".join((version.digest or "unrecorded")[:10] for version in identity.code_versions)


def _format_backend(env: Any, environment: Mapping[str, Any] | None) -> str:
    if not environment:
        return f"{env} ({'simulator, ' if env in SIMULATORS else ''}runs of another program)"
    versions = {
        key.replace("_", " "): value for key, value in environment.items() if key not in ("backend", "simulated")
    }
    details = ["simulator"] if environment.get("simulated") else []
    details += [f"{name} {value}" for name, value in sorted(versions.items())]
    details += [str(environment["backend"])] if environment.get("backend", env) != env else []
    return f"{env} ({', '.join(details)})" if details else str(env)
