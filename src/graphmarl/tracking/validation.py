"""Parsing the JSON files of a run directory. Every command gets the same ConfigError for a corrupt one."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import AfterValidator, TypeAdapter, ValidationError

from graphmarl.errors import ConfigError


def _validate_timestamp(text: str) -> str:
    datetime.fromisoformat(text)
    return text


_Timestamp = Annotated[str, AfterValidator(_validate_timestamp)]


class LogEntry(TypedDict):
    """One line of metrics.jsonl."""

    step: int
    time: _Timestamp
    metrics: dict[str, float | None]


# These declare the keys that graphmarl reads. The files may have others.
class _Plugin(TypedDict):
    name: str
    digest: str
    used: bool


class _Code(TypedDict):
    digest: str | None
    plugins: list[_Plugin]
    files: NotRequired[list[list[str]]]


class _Segment(TypedDict, total=False):
    version: str | None
    code: _Code
    environment: dict[str, Any]


class _Resume(_Segment):
    time: _Timestamp


class _InputFile(TypedDict):
    name: str
    digest: str


class _Origin(TypedDict):
    experiment: str
    stage: int
    code_versions: list[_Segment]


class _Metadata(_Segment):
    uid: str
    format_version: int
    input_files: NotRequired[dict[str, _InputFile]]
    origin: NotRequired[_Origin]
    resumes: NotRequired[list[_Resume]]


class _Meta(TypedDict, total=False):
    graphmarl: _Metadata


class _Record(TypedDict):
    status: str
    start_time: NotRequired[_Timestamp | None]
    heartbeat: NotRequired[_Timestamp | None]
    stop_time: NotRequired[_Timestamp | None]
    meta: NotRequired[_Meta | None]


class _ForeignConfig(TypedDict, total=False):
    env_args: dict[str, Any] | None


class _Config(_ForeignConfig):
    env: str
    seed: int
    t_max: int


_RECORD, _LOG_ENTRY = TypeAdapter(_Record), TypeAdapter(LogEntry)
_CONFIG, _FOREIGN_CONFIG = TypeAdapter(_Config), TypeAdapter(_ForeignConfig)


def read_record(path: Path) -> dict[str, Any]:
    return _read_json(path, _RECORD)


def read_config(path: Path, is_foreign: bool) -> dict[str, Any]:
    """Another program's config, marked by `is_foreign`, has no required keys."""
    return _read_json(path, _FOREIGN_CONFIG if is_foreign else _CONFIG)


def parse_log_entries(lines: bytes, path: Path, is_whole_file: bool = True) -> Iterator[LogEntry]:
    """Parse lines of the metrics log at `path`. Blank lines are skipped."""
    for line_number, line in enumerate(lines.split(b"\n"), 1):
        if line.strip():
            try:
                yield _LOG_ENTRY.validate_json(line, strict=True)
            except ValidationError as error:
                location = f"{path}, line {line_number}," if is_whole_file else path
                raise ConfigError(f"{location} is corrupt: {_describe_error(error)}.") from None


def read_run_file(path: Path, offset: int = 0) -> bytes:
    """The contents of a file that a run must have, from the byte `offset` on."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()
    except FileNotFoundError:
        raise ConfigError(f"{path} is missing.") from None


def _read_json(path: Path, schema: TypeAdapter[Any]) -> dict[str, Any]:
    contents = read_run_file(path)
    try:
        value = json.loads(contents)
        schema.validate_python(value, strict=True)
    except ValidationError as error:
        raise ConfigError(f"{path} is corrupt: {_describe_error(error)}.") from None
    except ValueError, RecursionError:
        raise ConfigError(f"{path} is corrupt: it is not valid JSON.") from None
    return value


def _describe_error(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if not key:
        return "it is not a JSON object"
    return f"the key {key!r} is missing" if problem["type"] == "missing" else f"the key {key!r} has an invalid value"
