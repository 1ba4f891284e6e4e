"""SIGINT, SIGTERM and SIGHUP as a stop request, which the training loop polls where it can save a checkpoint."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class StopRequested(KeyboardInterrupt):
    """Raised only where a checkpoint can be saved."""


class StopSignalHandler:
    def __init__(self, stop_event: threading.Event | None = None) -> None:
        """Another thread requests a stop by setting `stop_event`."""
        self._stop_event, self._is_requested, self._received_sigint = stop_event, False, False

    def request_stop(self) -> None:
        self._is_requested = True

    def raise_if_requested(self) -> None:
        if self._is_requested or (self._stop_event and self._stop_event.is_set()):
            raise StopRequested

    @contextlib.contextmanager
    def install_handlers(self) -> Iterator[None]:
        """Python delivers signals only to the main thread, so in any other this does nothing."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            numbers.append(signal.SIGHUP)
        is_main_thread = threading.current_thread() is threading.main_thread()
        previous_handlers = {number: signal.signal(number, self._handle_signal) for number in numbers if is_main_thread}
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def _handle_signal(self, number: int, _: object) -> None:
        # A second SIGINT stops at once. A repeated SIGTERM does not, because schedulers and wrappers send several.
        if number == signal.SIGINT and self._received_sigint:
            raise KeyboardInterrupt
        self._received_sigint |= number == signal.SIGINT
        self.request_stop()
