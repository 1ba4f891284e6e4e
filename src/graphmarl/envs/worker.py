"""A worker process that owns one environment, and the parent's handle on it."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any

from graphmarl.errors import GraphMarlError

# A scheduler such as Slurm sends these to every process of a job. Only the training process acts on them: it saves a
# checkpoint and then closes its workers.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Waits for the end of its input, which comes even if the parent gets SIGKILL. Then it kills the worker's process group
# ($1), which includes the worker's children, and removes the worker's temporary directory ($0).
_WATCHDOG_SCRIPT = """trap '' INT TERM HUP; read -r _; kill -s KILL -- "-$1" 2>/dev/null; rm -rf "$0" """


class BackendCrashError(Exception):
    """The program behind an environment exited or timed out. A restart may succeed."""


@contextlib.contextmanager
def _block_stop_signals() -> Iterator[None]:
    """Child processes inherit the signal mask, which protects them until they have installed their handlers."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


class Worker:
    """Calls the methods of `make_env()`, an object that is built in a child process at the first call."""

    def __init__(self, make_env: Callable[[], Any]) -> None:
        self._connection, child_connection = Pipe()
        descriptor = child_connection.fileno()
        with child_connection, _block_stop_signals():
            temporary_directory = tempfile.mkdtemp(prefix="graphmarl-")
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve_requests({descriptor})"],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                process_group=0,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": temporary_directory},
            )
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG_SCRIPT, temporary_directory, str(self._process.pid)],
                stdin=subprocess.PIPE,
                process_group=0,
            )
        self._connection.send(make_env)

    def send(self, method: str, *arguments: Any) -> None:
        """Start the call `method(*arguments)` without waiting for its result."""
        with contextlib.suppress(ConnectionError):  # `receive` reports a dead worker
            self._connection.send((method, arguments))

    def receive(self, timeout: float) -> Any:
        """Return the result of the last call, or raise its exception. `timeout` is in seconds."""
        try:
            if not self._connection.poll(timeout):
                raise BackendCrashError("it did not reply within env_args.reply_timeout")
            error, result = self._connection.recv()
        except EOFError, ConnectionError:
            raise BackendCrashError("its worker process exited") from None
        if error:
            raise error
        return result

    def kill(self) -> None:
        """Kill the worker and its children, and remove their temporary files."""
        self._watchdog.communicate()
        self._process.kill()
        self._process.wait()
        self._connection.close()


def serve_requests(descriptor: int) -> None:
    """Run the worker's main loop on the connection with file descriptor `descriptor`."""
    for signal_number in STOP_SIGNALS:
        # A handler, unlike SIG_IGN, is reset by exec, so an environment can still terminate programs that it starts.
        signal.signal(signal_number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    connection, env = Connection(descriptor), None
    with contextlib.suppress(EOFError, ConnectionError):
        make_env = connection.recv()
        while True:
            method, arguments = connection.recv()
            reply: tuple[Exception | None, Any]
            try:
                env = env or make_env()
                reply = None, getattr(env, method)(*arguments)
            except (BackendCrashError, GraphMarlError) as error:
                reply = error, None
            except Exception:
                reply = GraphMarlError(f"The environment failed:\n{traceback.format_exc().rstrip()}"), None
            connection.send(reply)
