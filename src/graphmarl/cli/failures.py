"""Turning an exception into one message and an exit code."""

import contextlib
import errno
import gc
import io
import signal
import sys
from collections.abc import Callable, Iterator

from graphmarl.cli.passwords import redact_passwords
from graphmarl.console import redirect_to_null
from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.exit_codes import ERROR_PREFIX, EXIT_FAILURE, EXIT_INTERRUPTED, EXIT_INVALID_INPUT

_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENOMEM)
# torch and the threading module report these as RuntimeError.
_ALLOCATION_MESSAGES = ("can't allocate memory", "out of memory", "bad_alloc", "can't start new thread")


def call_command(command: Callable[[], int | None], resource_exit_code: int = EXIT_FAILURE) -> int:
    """Configure the process, call `command`, and return the exit code.

    Args:
        command: It may return an exit code.
        resource_exit_code: The exit code if disk space or memory runs out.
    """
    _configure_process()
    try:
        exit_code = command() or 0
        sys.stdout.flush()
        return exit_code
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has all that it needs
        redirect_to_null(sys.stdout)
        return EXIT_FAILURE
    except Exception as error:
        if memory_error := next(filter(_is_allocation_failure, _iterate_causes(error)), None):
            advice = "Lower batch_size_run, test_nepisode, batch_size or buffer_size, or raise the memory limit."
            _print_error(f"Out of memory. {advice} {str(memory_error).partition('\n')[0]}")
            return resource_exit_code
        if not isinstance(error, GraphMarlError | OSError):
            raise
        _print_error(str(error))
        if any(getattr(cause, "errno", None) in _STORAGE_ERRNOS for cause in _iterate_causes(error)):
            return resource_exit_code
        return EXIT_INVALID_INPUT if isinstance(error, ConfigError) else EXIT_FAILURE


def _configure_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is handled as Ctrl-C is
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    gc.set_threshold(100_000)  # at the default, collecting torch's objects takes an eighth of the start-up time
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.encoding.lower() in ("ascii", "utf-8"):  # the C locale says nothing about the terminal
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        else:
            sys.stdout.reconfigure(errors="backslashreplace")


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def _is_allocation_failure(error: BaseException) -> bool:
    has_allocation_message = any(text in str(error) for text in _ALLOCATION_MESSAGES)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and has_allocation_message)


def _print_error(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal or the pipe is closed
        print(ERROR_PREFIX + redact_passwords(message).rstrip(), file=sys.stderr)
