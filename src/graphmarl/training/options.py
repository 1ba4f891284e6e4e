"""The options of one execution of a run."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class RunOptions:
    """How to execute a run. Unlike its config, these are not stored for `resume`.

    Attributes:
        quiet: Whether to print nothing. The run's cout.txt has the output in any case.
        mongo_url: The MongoDB to mirror the run in. None means GRAPHMARL_MONGO_URL, and "" means none.
        plugins: The user's plugins, as paths of .py files or module names. They must already be imported.
        allow_code_change: Whether to resume a run whose plugins or built-in modules were edited.
        storage_directory: The parent of a new run's directory, in place of `<local_results_path>/sacred`.
        is_unobserved: Whether the caller deletes the run's directory afterwards.
        sacred_options: Sacred's options, such as `{"--comment": "first try"}`.
        stop_event: When it is set, from any thread, training saves a checkpoint and raises KeyboardInterrupt.
    """

    quiet: bool = False
    mongo_url: str | None = None
    plugins: tuple[str, ...] = ()
    allow_code_change: bool = False
    storage_directory: Path | None = None
    is_unobserved: bool = False
    sacred_options: Mapping[str, str] = field(default_factory=dict)
    stop_event: threading.Event | None = None
