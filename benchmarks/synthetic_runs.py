"""Run directories with synthetic curves, for timing and testing reports."""

import json
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from graphmarl.tracking.run_directory import FORMAT_VERSION, METRICS_LOG, Run

SIMULATOR = {"backend": "sc2sim", "simulated": True, "rules_version": 2}
START_TIME = datetime(2027, 1, 1)
SECONDS_PER_POINT = 10


def create_synthetic_run(
    results_directory: Path,
    config: Mapping[str, Any],
    curves: Mapping[str, Sequence[float | None]],
    environment: Mapping[str, Any] = SIMULATOR,
    status: str = "COMPLETED",
    metadata: Mapping[str, Any] | None = None,
) -> Run:
    """Point k of each curve lies a few steps after k test intervals, as in a real run.

    `metadata` is merged into the record's `meta.graphmarl`.
    """
    directory = results_directory / "sacred" / str(len(list(results_directory.glob("sacred/*"))) + 1)
    directory.mkdir(parents=True)
    defaults = {"uid": uuid.uuid4().hex, "format_version": FORMAT_VERSION, "environment": environment}
    meta = {"graphmarl": {**defaults, **(metadata or {})}}
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "run.json").write_text(
        json.dumps({"status": status, "start_time": START_TIME.isoformat(), "meta": meta})
    )
    with (directory / METRICS_LOG).open("w") as log:
        for index, values in enumerate(zip(*curves.values(), strict=True)):
            step = index * config["test_interval"] + (config["seed"] % 7 + 1 if index else 0)
            time = (START_TIME + timedelta(seconds=index * SECONDS_PER_POINT)).isoformat(timespec="microseconds")
            print(json.dumps({"step": step, "time": time, "metrics": dict(zip(curves, values, strict=True))}), file=log)
    return Run(directory)
