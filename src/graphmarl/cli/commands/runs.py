import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from graphmarl.errors import ConfigError
from graphmarl.tracking.mongo.connection import open_database, resolve_mongo_url
from graphmarl.tracking.mongo.reader import list_database_runs
from graphmarl.tracking.run_directory import Run, StoredRun, find_runs, get_last_heartbeat, get_status
from graphmarl.tracking.summary import format_summary_metrics, get_task_name


def run(options: Namespace) -> None:
    runs: Sequence[StoredRun]
    if options.database or options.mongo_db:
        runs = list_database_runs(open_database(resolve_mongo_url(options.mongo_db)))
    else:
        runs = find_runs(options.directory)
    rows = []
    for stored_run in runs:
        try:
            rows.append(_build_row(stored_run, options))
        except (ConfigError, OSError) as error:
            print(f"Skipped: {error}", file=sys.stderr)
    if options.json:
        print(json.dumps(rows, indent=1))
    elif rows:
        table = Table(*(name.replace("_", " ") for name in rows[0]), box=None, pad_edge=False)
        for row in rows:
            table.add_row(*("" if value is None else str(value) for value in row.values()))
        Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)
    else:
        print("There are no runs.")


def _build_row(run: StoredRun, options: Namespace) -> dict[str, Any]:
    config, record, metrics = run.config, run.record, run.metrics
    has_other_parent = isinstance(run, Run) and run.folder.parent != (options.directory / "sacred").resolve()
    return {
        "run": str(run.folder) if isinstance(run, Run) and has_other_parent else run.id,
        "name": f"{config.get('name', '')}{' (test)' * bool(config.get('evaluate'))}",
        "env": config.get("env"),
        "task": get_task_name(config),
        "seed": config.get("seed"),
        "status": get_status(record),
        "step": max((curve["steps"][-1] for curve in metrics.values()), default=0),
        "t_max": config.get("t_max"),
        "latest_test": ", ".join(
            format_summary_metrics({name: curve["values"][-1] for name, curve in metrics.items()})
        ),
        "last_heard_utc": get_last_heartbeat(record).isoformat(" ", "minutes"),
    }
