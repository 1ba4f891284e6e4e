"""Writing the metrics and the output of a run in progress."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, SupportsFloat

from graphmarl.tracking.files import open_atomic, write_json
from graphmarl.tracking.run_directory import METRICS_LOG, Run, get_utc_time
from graphmarl.tracking.validation import LogEntry, parse_log_entries

type Metrics = dict[str, float | None]  # None stands for a value that was not finite


class Dashboard(Protocol):
    """A program that displays a copy of the metrics log, such as TensorBoard."""

    def log(self, entry: LogEntry) -> None: ...

    def add_weights(self, path: Path) -> None: ...

    def close(self, succeeded: bool) -> None: ...


class RunWriter:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._log_path = run.folder / METRICS_LOG
        self.dashboards: list[Dashboard] = []

    def read_log(self) -> str:
        return self._log_path.read_text(encoding="utf-8")

    def replace_log(self, contents: str) -> None:
        """Set the metrics log to an earlier result of `read_log`."""
        with open_atomic(self._log_path) as file:
            file.write(contents.encode())

    def add_dashboard(self, dashboard: Dashboard) -> None:
        """Send `dashboard` the entries so far, and every later one."""
        self.dashboards.append(dashboard)
        for entry in parse_log_entries(self._log_path.read_bytes(), self._log_path):
            dashboard.log(entry)

    def log(self, step: int, metrics: Mapping[str, SupportsFloat]) -> Metrics:
        """Record numbers of any numeric type as floats, and return them. JSON has no NaN or infinity, only null."""
        values = {name: to_json_number(value) for name, value in metrics.items()}
        entry = LogEntry(step=int(step), time=get_utc_time().isoformat(timespec="microseconds"), metrics=values)
        self._append(METRICS_LOG, json.dumps(entry) + "\n")
        for dashboard in self.dashboards:
            dashboard.log(entry)
        return values

    def print(self, line: str) -> None:
        self._append("cout.txt", line + "\n")

    def export_sacred_files(self) -> None:
        """Write the curves where Sacred's viewers and PyMARL's scripts read them."""
        curves = self.run.metrics
        write_json(self.run.folder / "metrics.json", curves)
        info: dict[str, Any] = {}
        for name, curve in curves.items():
            info |= {name: curve["values"], f"{name}_T": curve["steps"]}
        write_json(self.run.folder / "info.json", info)

    def close(self, succeeded: bool) -> None:
        for dashboard in self.dashboards:
            dashboard.close(succeeded)

    def _append(self, name: str, text: str) -> None:
        with (self.run.folder / name).open("a", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(text)


def to_json_number(value: SupportsFloat) -> float | None:
    return float(value) if math.isfinite(value) else None
