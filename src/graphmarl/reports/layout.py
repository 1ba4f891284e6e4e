"""The experiments of one back end, arranged by task and method."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphmarl.reports.departures import TASK_NAME_KEYS
from graphmarl.reports.experiments import Experiment, get_reported_runs, is_task_key
from graphmarl.reports.labels import LabelSource, Notes, build_titles, format_settings, format_steps, format_value
from graphmarl.reports.metric_definitions import ReportSpec, select_report_spec
from graphmarl.reports.options import ReportOptions, Style
from graphmarl.reports.published_results import METHOD_NAMES, PAPER_ENVIRONMENTS, TASKS
from graphmarl.tracking.identity import compute_digest

_DEFAULT_LABEL = "default_label"
_PYMARL_RUNNER = {"runner": "episode", "batch_size_run": 1}  # a departure, but the papers' own protocol
_EVALUATION_KEYS = ("evaluate", "checkpoint_path", "load_step")


@dataclass(frozen=True)
class AxisLabel:
    """A task or a method.

    Attributes:
        name: The map, scenario or algorithm.
        title: Unique among the tasks or the methods of a back end.
        default_title: The title before `--style` changed it.
        departures: Every departure from the shipped config, as `key=value`.
        notes: What the title leaves out of those.
        is_paper_protocol: Whether a paper's value may stand beside it.
        panel_title: For a task when the x axis is a setting, its title without that setting.
        x_value: That setting's value.
    """

    name: str
    title: str
    default_title: str
    departures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_paper_protocol: bool = True
    panel_title: str = ""
    x_value: float | str = ""

    def matches(self, style_key: str) -> bool:
        return style_key in (self.title, self.default_title) or style_key.lower() == self.name.lower()


@dataclass(frozen=True)
class ResultMatrix:
    backend: str
    spec: ReportSpec
    options: ReportOptions
    tasks: list[AxisLabel]
    methods: list[AxisLabel]
    experiments: dict[tuple[AxisLabel, AxisLabel], Experiment]

    @classmethod
    def from_experiments(cls, backend: str, experiments: Sequence[Experiment], options: ReportOptions) -> ResultMatrix:
        notes, style = Notes(), options.style
        methods = _label_methods(experiments, options, notes)
        tasks = _label_tasks(experiments, options, notes)
        has_paper = all(map(_has_paper_backend, experiments))
        absent_tasks = [AxisLabel(name, name, name, is_paper_protocol=has_paper) for name in options.expected_tasks]
        absent_methods = [
            AxisLabel(name, title := METHOD_NAMES.get(name, name), title) for name in options.expected_methods
        ]
        all_tasks = _arrange_labels(tasks, absent_tasks, TASKS, style)
        all_methods = _arrange_labels(methods, absent_methods, list(METHOD_NAMES), style)
        cells = zip(tasks, methods, experiments, strict=True)
        return cls(
            backend,
            select_report_spec(get_reported_runs(experiments), options),
            options,
            list(all_tasks.values()),
            list(all_methods.values()),
            {(all_tasks[task], all_methods[method]): experiment for task, method, experiment in cells},
        )

    def __iter__(self) -> Iterator[tuple[AxisLabel, AxisLabel, Experiment]]:
        """Each experiment with its task and method, in the order of the tables."""
        for task in self.tasks:
            for method in self.methods:
                if experiment := self.experiments.get((task, method)):
                    yield task, method, experiment

    def count_seeds(self, task: AxisLabel, method: AxisLabel, metric: str) -> int:
        experiment = self.experiments.get((task, method))
        return len(experiment.get_curves(metric).series) if experiment else 0

    @functools.cached_property
    def is_all_published(self) -> bool:
        return all(run.is_published for run in get_reported_runs(list(self.experiments.values())))

    @property
    def title(self) -> str:
        """The back end, and whether runs are published or of pooled code versions. Every table and figure shows it."""
        experiments, details = list(self.experiments.values()), []
        if any(run.is_published for run in get_reported_runs(experiments)):
            details.append("published runs" if self.is_all_published else "with published runs")
        if any(len(experiment.code_descriptions) > 1 for experiment in experiments):
            details.append("code versions pooled")
        return ", ".join([self.backend, *details])


def collect_notes(labels: Sequence[AxisLabel]) -> list[str]:
    return sorted({note for label in labels for note in label.notes}, key=lambda note: (note[0] != "[", note))


def _has_paper_backend(experiment: Experiment) -> bool:
    """Another program's keys cannot all be checked, so its runs are never taken for a paper's protocol."""
    return experiment.identity.environment is not None and experiment.identity.settings["env"] in PAPER_ENVIRONMENTS


def _label_methods(experiments: Sequence[Experiment], options: ReportOptions, notes: Notes) -> list[AxisLabel]:
    """The method of each experiment."""

    def select(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if not is_task_key(key, options)}

    all_settings = [select(experiment.identity.settings) for experiment in experiments]
    codes_by_settings: dict[str, set[str]] = {}
    names_by_label: dict[str, set[str]] = {}
    for experiment, settings in zip(experiments, all_settings, strict=True):
        codes_by_settings.setdefault(compute_digest(settings), set()).add(experiment.code)
        names_by_label.setdefault(str(settings.get("label")), set()).add(str(settings.get("name")))

    unique_sources: dict[str, LabelSource] = {}
    sources, recipe_settings = [], {}
    for experiment, settings in zip(experiments, all_settings, strict=True):
        algorithm, _, recipe, recipe_values, departures = experiment.departures
        ignored_keys = _EVALUATION_KEYS if experiment.is_evaluation else ()
        departures = {key: value for key, value in select(departures).items() if key not in ignored_keys}
        departures |= {"plugin": "+".join(experiment.plugin_names)} if experiment.plugin_names else {}
        if len(codes_by_settings[compute_digest(settings)]) > 1:
            settings["code"] = experiment.code
        name, label = str(settings.get("name", "unnamed")), str(settings.get("label") or _DEFAULT_LABEL)
        title, qualifiers, description = METHOD_NAMES.get(name, name), (recipe,) if recipe else (), ""
        if label != _DEFAULT_LABEL or (algorithm and algorithm != name.lower()):
            base = METHOD_NAMES.get(algorithm, algorithm) if algorithm else title
            if label != _DEFAULT_LABEL:
                title = label if len(names_by_label[label]) == 1 else f"{title} ({label})"
            qualifiers, description = (), f"{base} ({recipe})" if recipe else base
        source = LabelSource(name, title, qualifiers, settings | departures, departures, description)
        sources.append(unique_sources.setdefault(compute_digest([settings, recipe, departures]), source))
        recipe_settings[sources[-1]] = recipe, recipe_values

    labels = {}
    for source, (title, note) in build_titles(list(unique_sources.values()), notes).items():
        recipe, recipe_values = recipe_settings[source]
        recipe_note = f"{recipe}: {', '.join(format_settings(recipe_values))}" if recipe else ""
        is_paper_protocol = not recipe and all(item in _PYMARL_RUNNER.items() for item in source.departures.items())
        all_departures = tuple(format_settings({**recipe_values, **source.departures}))
        label_notes = tuple(filter(None, (note, recipe_note)))
        labels[source] = AxisLabel(source.name, title, title, all_departures, label_notes, is_paper_protocol)
    return [labels[source] for source in sources]


def _label_tasks(experiments: Sequence[Experiment], options: ReportOptions, notes: Notes) -> list[AxisLabel]:
    """The task of each experiment. Scenario files with equal contents are one task, under the first one's name."""
    unique_sources: dict[str, LabelSource] = {}
    sources, x_key = [], options.x_setting
    for experiment in experiments:
        identity, departures = experiment.identity, experiment.departures
        # A recipe's schedule is part of the method, so that methods with and without it share a row.
        recipe_keys = departures.recipe_settings.keys() - departures.settings.keys()
        settings = {
            key: departures.shipped.get(key) if key in recipe_keys else value
            for key, value in identity.settings.items()
            if is_task_key(key, options) and key not in identity.file_digests and key != x_key
        }
        if identity.file_digests:
            settings["contents"] = compute_digest(identity.file_digests)[:8]
        changes = {key: value for key, value in departures.settings.items() if key in settings and key != "t_max"}
        name = next((str(identity.settings[key]) for key in TASK_NAME_KEYS if key in identity.settings), "default")
        source = LabelSource(name, name, (format_steps(experiment.final_step),), settings, changes)
        sources.append(unique_sources.setdefault(compute_digest([settings, changes, experiment.final_step]), source))

    titles, labels = build_titles(list(unique_sources.values()), notes), []
    for source, experiment in zip(sources, experiments, strict=True):
        (title, note), changes = titles[source], dict(source.departures)
        label_notes = [note] if note else []
        shipped_t_max = experiment.departures.shipped.get("t_max")
        if "t_max" in experiment.departures.settings:
            changes["t_max"] = source.settings.get("t_max")
            label_notes.append(f"t_max={changes['t_max']} replaces the shipped {shipped_t_max}")
        is_paper_protocol = not changes and not x_key and experiment.final_step == shipped_t_max
        label = AxisLabel(source.name, title, title, tuple(format_settings(changes)), tuple(label_notes))
        label = replace(label, is_paper_protocol=is_paper_protocol and _has_paper_backend(experiment))
        labels.append(_add_x_setting(label, x_key, experiment) if x_key else label)
    first_labels: dict[str, AxisLabel] = {}
    return [first_labels.setdefault(label.title, label) for label in labels]


def _add_x_setting(task: AxisLabel, key: str, experiment: Experiment) -> AxisLabel:
    value: Any = {**experiment.departures.shipped, **experiment.identity.settings}.get(key)
    title = f"{task.title}, {format_settings({key: value})[0]}"
    x_value = float(value) if type(value) in (int, float) else format_value(value)
    return replace(task, title=title, default_title=title, panel_title=task.title, x_value=x_value)


def _arrange_labels(
    labels: Sequence[AxisLabel], expected: Sequence[AxisLabel], paper_order: Sequence[str], style: Style
) -> dict[AxisLabel, AxisLabel]:
    """Map `labels`, and the `expected` ones whose names they lack, to their styled forms, in display order."""
    names = {label.name for label in labels}
    unique_labels = list(dict.fromkeys([*labels, *(label for label in expected if label.name not in names)]))
    styled = {label: _apply_style(label, unique_labels, style) for label in unique_labels}

    def get_sort_key(label: AxisLabel) -> tuple[Any, ...]:
        style_index = next((index for index, key in enumerate(style.order) if styled[label].matches(key)), None)
        paper_index = paper_order.index(label.name) if label.name in paper_order else len(paper_order)
        return style_index is None, style_index, paper_index, label.name, _split_numbers(label.title.replace(")", ""))

    return {label: styled[label] for label in sorted(unique_labels, key=get_sort_key)}


def _apply_style(label: AxisLabel, all_labels: Sequence[AxisLabel], style: Style) -> AxisLabel:
    """A new title for a name that several labels share replaces only the name, and keeps their details."""
    keys = [key for key in style.labels if label.matches(key)]
    if not keys:
        return label
    key = label.title if label.title in keys else keys[0]
    title = style.labels[key]
    if key != label.title and sum(other.matches(key) for other in all_labels) > 1:
        title += re.sub(r"^[^(\[]*?(?= [(\[]|$)", "", label.title)
    title_note = [f"{title}: {label.title}"] if label.departures else []
    panel_title = style.labels[key] if label.panel_title and key != label.title else label.panel_title
    return replace(label, title=title, panel_title=panel_title, notes=(*title_note, *label.notes))


def _split_numbers(title: str) -> list[tuple[float, str]]:
    """A sort key that orders the numbers in titles by value."""
    segments = re.split(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)([kM]?)", title)
    scales = [{"k": 1e3, "M": 1e6}.get(suffix, 1) for suffix in segments[2::3]]
    numbers = [float(number) * scale for number, scale in zip(segments[1::3], scales, strict=True)]
    return list(zip([0, *numbers], segments[::3], strict=True))
