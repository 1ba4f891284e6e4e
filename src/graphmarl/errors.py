"""Errors that a user can act on. The command line prints these without a traceback."""

import difflib
import reprlib
from collections.abc import Iterable

MAX_LISTED_ERRORS = 100
_MIN_SIMILARITY = 0.75  # difflib's ratio: qmx and qmix have 0.86, use_rnn and use_cuda 0.53
_MIN_WORD_SIMILARITY = 0.6  # esp and eps have 0.67

abbreviate = reprlib.Repr(maxlevel=3, maxstring=80, maxother=80).repr
"""`repr` of a user's value, truncated to fit an error message."""


class GraphMarlError(Exception):
    """A failure whose message says everything the user needs."""


class ConfigError(GraphMarlError, ValueError):
    """One or more invalid names or settings. Each argument is the message of one."""

    def __str__(self) -> str:
        if len(self.args) < 2:
            return super().__str__()
        lines = [f"{len(self.args)} settings are invalid:", *self.args[:MAX_LISTED_ERRORS]]
        if len(self.args) > MAX_LISTED_ERRORS:
            lines.append(f"and {len(self.args) - MAX_LISTED_ERRORS} more.")
        return "\n  ".join(lines)


class UnavailableActionError(GraphMarlError, AssertionError):
    """An agent was given an action that it does not have. smac raises AssertionError for this."""


def find_close_name(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` misspells or is the first word of, ignoring letter case, or None."""
    by_lowercase, name = {choice.lower(): choice for choice in sorted(choices)}, name.lower()
    similar = difflib.get_close_matches(name, by_lowercase, cutoff=_MIN_SIMILARITY)
    matches = [choice for choice in similar if not _has_unrelated_words(name, choice)]
    matches += [choice for choice in by_lowercase if choice.startswith(f"{name}_")]
    return by_lowercase[matches[0]] if matches else None


def _has_unrelated_words(name: str, other: str) -> bool:
    """Whether two names are similar only through the words that they share, as lica_learner and coma_learner are."""
    words, other_words = name.split("_"), other.split("_")
    own = "".join(word for word in words if word not in other_words)
    others = "".join(word for word in other_words if word not in words)
    return bool(own and others) and difflib.SequenceMatcher(None, own, others).ratio() < _MIN_WORD_SIMILARITY


def format_suggestion(name: str, choices: Iterable[str], prefix: str = "") -> str:
    """A sentence, with a leading space, that suggests `prefix` + the choice close to `name`. Empty if none is close."""
    close_name = find_close_name(name, choices)
    return "" if close_name is None else f" Did you mean {prefix + close_name!r}?"


def make_unknown_name_error(what: str, name: str, choices: Iterable[str]) -> ConfigError:
    """The error for a `name` that is not among `choices`. `what` is its category, such as "mixer"."""
    choices = sorted(choices)
    if not choices:
        return ConfigError(f"Unknown {what} {abbreviate(name)}: none is registered.")
    return ConfigError(
        f"Unknown {what} {abbreviate(name)}.{format_suggestion(name, choices)} Choices: {', '.join(choices)}."
    )
