"""Uploading a run in progress from a daemon thread, so that the database never blocks training."""

import threading
from collections.abc import Callable

from graphmarl.errors import GraphMarlError
from graphmarl.tracking.mongo.connection import open_database
from graphmarl.tracking.mongo.upload import RunUploader
from graphmarl.tracking.run_directory import Run

UPLOAD_INTERVAL = 5.0  # seconds
FINAL_UPLOAD_TIMEOUT = 3.0  # seconds


class MongoMirror:
    def __init__(self, url: str) -> None:
        """Raise ConfigError for an invalid `url`, before the run starts."""
        self._database = open_database(url)
        self._closing, self._finished = threading.Event(), threading.Event()
        self._print_line: Callable[[str], None] | None = None
        self._is_complete = False

    def start(self, run: Run, print_line: Callable[[str], None]) -> None:
        self._print_line = print_line
        threading.Thread(
            target=self._run_upload_loop, args=(RunUploader(self._database, run), print_line), daemon=True
        ).start()

    def close(self) -> None:
        """Call this once the run's final status is in its directory."""
        if self._print_line:
            self._closing.set()
            self._finished.wait(FINAL_UPLOAD_TIMEOUT)
            if not self._is_complete:
                self._print_line(
                    "MongoDB lacks the end of this run. `graphmarl sync` uploads it from the run directory."
                )

    def _run_upload_loop(self, upload: RunUploader, print_line: Callable[[str], None]) -> None:
        error_message, is_last = "", False
        with self._database.client:
            while not is_last:
                is_last, previous_message = self._closing.is_set(), error_message
                try:
                    upload.upload_changes()
                    error_message = ""
                except (GraphMarlError, OSError) as error:
                    error_message = str(error)
                if error_message != previous_message and not self._closing.is_set():
                    print_line(
                        f"{error_message} The run directory has everything; still trying."
                        if error_message
                        else "MongoDB has caught up."
                    )
                self._closing.wait(UPLOAD_INTERVAL)
            self._is_complete = not error_message
        self._finished.set()
