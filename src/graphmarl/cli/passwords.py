"""Keeping the password of a MongoDB URL out of messages and stored files."""

import re
from collections.abc import Sequence
from pathlib import Path

from graphmarl.errors import ConfigError

_MONGO_OPTIONS = ("-m", "--mongo_db")
_TEXT_OPTIONS = ("-c", "--comment", "-n", "--name")
_MONGO_SCHEME = re.compile(r"mongodb(\+srv)?:/", re.IGNORECASE)
_URL_WITHOUT_SCHEME = re.compile(r"[^/=:]+:.*@[\w.\[\]:,-]+(/.*)?", re.DOTALL)
_END_OF_SPLIT_URL = re.compile(r"(?!\w[\w.]*=[^/:]*$).*@[\w.\[\]:,-]+(/.*)?", re.DOTALL)
# A password may hold any character, so everything up to the last @ goes. `host:port/` is our own usage message.
_CREDENTIALS = re.compile(r"([a-z][a-z+]{1,15}:/+)(?!/|host:port/).*@", re.IGNORECASE | re.DOTALL)


def redact_passwords(text: str) -> str:
    return _CREDENTIALS.sub(r"\1***@", text)


def reject_misplaced_urls(arguments: Sequence[str]) -> None:
    """Raise a ConfigError, which quotes nothing, if an argument other than the value of -m holds part of a URL."""
    is_url_incomplete = False
    for index, argument in enumerate(arguments):
        if (index and arguments[index - 1] in _MONGO_OPTIONS) or argument.startswith(_MONGO_OPTIONS):
            is_url_incomplete = ":" in argument and "@" not in argument
            continue
        is_url = _URL_WITHOUT_SCHEME.fullmatch(argument) or (is_url_incomplete and _END_OF_SPLIT_URL.match(argument))
        is_free_text = index > 0 and arguments[index - 1] in _TEXT_OPTIONS
        if _MONGO_SCHEME.search(argument) or (is_url and not is_free_text and not Path(argument).exists()):
            raise ConfigError(
                f"Argument {index + 1} looks like a MongoDB URL or a part of one. Give the URL as one quoted argument "
                "after -m, with its password percent-encoded, or set GRAPHMARL_MONGO_URL."
            )
