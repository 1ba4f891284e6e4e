"""Sharing a GPU between runs.

Kernels of different processes take turns on a GPU, while the streams of one process run concurrently. So the runs of a
sweep keep their own processes for acting and logging, and send their commands to one server, which has a thread and a
stream for each. The messages are pickled, so both ends check that the other belongs to the same user.
"""

import os
import pickle
import socket
import socketserver
import struct
import threading
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from graphmarl.backends.cuda.executor import Command, DeviceExecutor
from graphmarl.errors import GraphMarlError

IDLE_TIMEOUT = 5  # seconds without a connection, after which a server exits
SERVER_VARIABLE = "GRAPHMARL_GPU_SERVER"
_HEADER = struct.Struct("QQ")  # the bytes of the pickled message, and of the payload that follows it


def get_server_address(name: str) -> str:
    """Return an address in Linux's abstract namespace, which needs no file and is released with its process."""
    return f"\0{name}"


def connect_to_server(name: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(get_server_address(name))
    if not _is_own_user(connection):
        connection.close()
        raise GraphMarlError(f"The socket {name} belongs to another user.")
    return connection


def _is_own_user(connection: socket.socket) -> bool:
    _, user_id, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user_id == os.geteuid()


def _send(connection: socket.socket, message: Any, arrays: Sequence[np.ndarray] = ()) -> None:
    pickled = pickle.dumps(message)
    connection.sendall(b"".join([_HEADER.pack(len(pickled), sum(map(len, arrays))), pickled, *map(memoryview, arrays)]))  # type: ignore[arg-type]


def _receive_into[Buffer: (bytearray, np.ndarray)](connection: socket.socket, buffer: Buffer) -> Buffer:
    remaining = memoryview(buffer)
    while remaining:
        if not (count := connection.recv_into(remaining, len(remaining), socket.MSG_WAITALL)):
            raise ConnectionResetError
        remaining = remaining[count:]
    return buffer


def _receive(connection: socket.socket) -> tuple[Any, int]:
    """Return a message, and the size of the payload that is still to be read."""
    message_size, payload_size = _HEADER.unpack(_receive_into(connection, bytearray(_HEADER.size)))
    return pickle.loads(_receive_into(connection, bytearray(message_size))), payload_size


class RemoteExecutor:
    """A `DeviceExecutor` in the server called `server_name`, for a pickled `Program`."""

    def __init__(self, server_name: str, pickled_program: bytes) -> None:
        self._connection = connect_to_server(server_name)
        self._request(pickled_program)

    def submit(self, commands: Sequence[Command], arrays: Sequence[np.ndarray]) -> Any:
        return self._request(commands, arrays)

    def close(self) -> None:
        self._connection.close()

    def _request(self, message: Any, arrays: Sequence[np.ndarray] = ()) -> Any:
        try:
            _send(self._connection, message, arrays)
            (error_message, result), _ = _receive(self._connection)
        except ConnectionError:
            raise GraphMarlError("The sweep's GPU process has exited.") from None
        if error_message:
            raise GraphMarlError(error_message)
        return result


class GpuServer(socketserver.ThreadingUnixStreamServer):
    """Serves `device` on an inherited `listener`, which queues the runs that connect before the server has started."""

    daemon_threads = True

    def __init__(self, listener: socket.socket, device: torch.device) -> None:
        super().__init__(listener.getsockname(), _RunHandler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.device = listener, device
        self._connections: set[Any] = set()
        self._idle_timer = self._start_idle_timer()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.add(request)
        return _is_own_user(request)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        self._connections.discard(request)
        self._idle_timer.cancel()
        self._idle_timer = self._start_idle_timer()

    def _start_idle_timer(self) -> threading.Timer:
        timer = threading.Timer(IDLE_TIMEOUT, self._shut_down_if_idle)
        timer.daemon = True
        timer.start()
        return timer

    def _shut_down_if_idle(self) -> None:
        if not self._connections:
            self.shutdown()


class _RunHandler(socketserver.BaseRequestHandler):
    """One run. An error in its commands ends only that run, unless it has corrupted the CUDA context."""

    server: GpuServer

    def handle(self) -> None:
        executor = None
        try:
            executor = DeviceExecutor(pickle.loads(_receive(self.request)[0]), self.server.device)
            result = None
            while True:
                _send(self.request, (None, result))
                commands, payload_size = _receive(self.request)
                _receive_into(self.request, executor.get_host_buffer(payload_size))
                result = executor.execute(commands, payload_size)
        except ConnectionError:
            pass
        except Exception as error:
            is_expected = isinstance(error, GraphMarlError | torch.OutOfMemoryError)
            _send(self.request, (str(error) if is_expected else traceback.format_exc(), None))
        finally:
            self._release(executor)

    def _release(self, executor: DeviceExecutor | None) -> None:
        try:
            if executor:
                executor.close()
        except torch.AcceleratorError:
            self.server.shutdown()  # the next run starts another server
