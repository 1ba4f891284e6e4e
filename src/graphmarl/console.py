"""Console output that tolerates a closed pipe or terminal."""

import contextlib
import os
from collections.abc import Callable
from typing import IO, Any, cast

from rich.console import Console


def create_console(stream: IO[str], quiet: bool = False, on_broken_pipe: Callable[[], None] | None = None) -> Console:
    """A console that prints text verbatim, and discards it once `stream` can no longer be written."""
    file = cast(IO[str], _TolerantStream(stream, on_broken_pipe))
    return Console(file=file, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True)


def redirect_to_null(stream: IO[str]) -> None:
    """Discard all further output, including what Python flushes at exit."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as null:  # noqa: PTH123
        os.dup2(null.fileno(), stream.fileno())


class _TolerantStream:
    def __init__(self, stream: IO[str], on_broken_pipe: Callable[[], None] | None) -> None:
        self._stream, self._on_broken_pipe = stream, on_broken_pipe

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            redirect_to_null(self._stream)
            if isinstance(error, BrokenPipeError) and self._on_broken_pipe:
                self._on_broken_pipe()
        return len(text)

    def flush(self) -> None:
        """`write` has already flushed."""
