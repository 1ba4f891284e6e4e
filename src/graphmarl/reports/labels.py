"""Titles for tasks and methods that are unique, short, and name every departure from the shipped config."""

import json
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphmarl.registry import ROLES

MAX_DETAILS_LENGTH = 48  # characters of settings in a title; more go in a note


@dataclass(frozen=True, eq=False)
class LabelSource:
    """A task or a method that needs a title.

    Attributes:
        name: The map, scenario or algorithm.
        title: The start of the title.
        qualifiers: What always follows it in parentheses, such as the steps or a recipe.
        settings: Everything that distinguishes it from others with the same title and qualifiers.
        departures: The settings that differ from the shipped config.
        description: What a title that the user chose stands for. Such a title is extended only to make it unique.
    """

    name: str
    title: str
    qualifiers: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    departures: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""


class Notes:
    """The settings that do not fit in titles. Equal notes share a letter."""

    def __init__(self) -> None:
        self._markers: dict[str, str] = {}

    def get_marker(self, text: str) -> str:
        cycle, index = divmod(len(self._markers), len(string.ascii_lowercase))
        return self._markers.setdefault(text, f"[{string.ascii_lowercase[index]}{cycle or ''}]")


def build_titles(sources: Sequence[LabelSource], notes: Notes) -> dict[LabelSource, tuple[str, str]]:
    """For each source, its title and the note that completes it. The note is empty if the title says everything."""
    groups: dict[tuple[str, ...], list[LabelSource]] = {}
    for source in sources:
        groups.setdefault((source.title, *source.qualifiers), []).append(source)
    titles = {}
    for group in groups.values():
        for source, (shown_keys, noted_keys) in zip(group, _choose_keys(group), strict=True):
            title = _join_title(source, _format_keys(source, shown_keys))
            note = ", ".join(_format_keys(source, noted_keys))
            if source.description:
                note = f"{source.description} with {note}" if note else source.description
            if source.description and (shown_keys or len(group) == 1):
                note = f"{title}: {note}"
            elif note:
                marker = notes.get_marker(note)
                title, note = f"{title} {marker}", f"{marker} {note}"
            titles[source] = title, note
    return titles


def format_settings(settings: Mapping[str, Any]) -> list[str]:
    """Each setting as `key=value`. The prefix `env_args.` is dropped unless that makes two keys equal."""
    short_keys = {key: key.removeprefix("env_args.") for key in settings}
    return [
        f"{key if short_keys[key] in settings else short_keys[key]}={format_value(value)}"
        for key, value in settings.items()
    ]


def format_value(value: Any) -> str:
    """Different values give different text."""
    is_word = isinstance(value, str) and value[:1].isalnum() and not _is_json(value)
    return value if is_word else json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def format_steps(steps: float) -> str:
    return f"{steps / 1e6:.10g}M" if steps >= 1e6 else f"{steps / 1e3:.10g}k" if steps >= 1e3 else f"{steps:g}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _choose_keys(group: Sequence[LabelSource]) -> list[tuple[set[str], set[str]]]:
    """For each source, the keys for its title and those for its note. Together they identify it within `group`."""
    differing_keys = _find_differing_keys(group)
    by_departures: dict[str, list[LabelSource]] = {}
    for source in group:
        by_departures.setdefault(format_value(source.departures), []).append(source)
    all_keys = [
        {*source.departures, *_find_differing_keys(by_departures[format_value(source.departures)])} for source in group
    ]

    def fits(source: LabelSource, keys: set[str]) -> bool:
        return len(", ".join(_format_keys(source, keys))) <= MAX_DETAILS_LENGTH

    # In a grid of numbers, a row with the shipped value shows it too.
    is_grid = all(type(source.settings.get(key)) in (int, float) for source in group for key in differing_keys)
    grid_keys = differing_keys if is_grid and all(fits(source, differing_keys) for source in group) else set()
    complete = [keys | grid_keys for keys in all_keys]
    is_complete = not any(source.description for source in group) and all(map(fits, group, complete, strict=True))
    choices = []
    for source, keys in zip(group, complete, strict=True):
        component_keys = set() if source.description else keys & ROLES.keys()  # such as mixer=vdn
        candidates = [keys] if is_complete else [keys & differing_keys | component_keys, keys & differing_keys, set()]
        shown_keys = next(candidate for candidate in candidates if fits(source, candidate))
        choices.append((shown_keys, keys - shown_keys))
    return choices


def _find_differing_keys(sources: Sequence[LabelSource]) -> set[str]:
    settings = [{**source.settings, **source.departures} for source in sources]
    return {
        key
        for key in set().union(*settings)
        if len({format_value(values[key]) if key in values else None for values in settings}) > 1
    }


def _format_keys(source: LabelSource, keys: Iterable[str]) -> list[str]:
    values = {**source.settings, **source.departures}
    return format_settings({key: values[key] for key in sorted(keys) if key in values})


def _join_title(source: LabelSource, details: Sequence[str]) -> str:
    parenthesis = ", ".join([*source.qualifiers, *details])
    return f"{source.title} ({parenthesis})" if parenthesis else source.title


def _is_json(text: str) -> bool:
    return text in ("true", "false", "null") or text.replace(".", "", 1).isdecimal()
