"""File operations that are safe against crashes and concurrent processes."""

import contextlib
import fcntl
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Write a file atomically: a reader, even after a crash, finds either the old contents or the new."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")  # unique to this writer
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with open_atomic(path) as file:
        file.write(json.dumps(value, indent=1, sort_keys=True, allow_nan=False).encode())


def find_files(name: str, directory: Path) -> list[Path]:
    """Find files at any depth. Unlike `Path.rglob`, it skips a directory that is removed during the search."""
    return sorted(Path(parent, name) for parent, _, names in os.walk(directory) if name in names)


def try_lock(path: Path) -> IO[bytes] | None:
    """Lock `path` until the returned file is closed or the process exits. Return None if it is already locked."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
