"""Short waits: for help, for the first update, and for an evaluation."""

import shutil
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.commands import CHECKOUT, time_command
from graphmarl.tracking.run_directory import Run

TRAIN = "--config=graphcomm --env-config=sc2sim with env_args.map_name=MMM2 seed=1 t_max=2000 learner_log_interval=1"


def time_first_update(copy: Path, run_id: int) -> float:
    start = datetime.now(UTC)
    time_command(copy, TRAIN, copy)
    logged = Run(copy / "results" / "sacred" / str(run_id)).metrics["loss"]["timestamps"][0]
    return (datetime.fromisoformat(logged).replace(tzinfo=UTC) - start).total_seconds()


def report() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for name in ("src", "config"):
            shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        first, *later = (time_first_update(copy, run_id) for run_id in range(1, 5))
        yield f"first update of graphcomm on MMM2: {first:.1f} s the first time, then {sorted(later)[1]:.1f} s"
        yield f"--help: {time_command(copy, '--help', copy):.2f} s"
        yield f"evaluate, 1,000 episodes: {time_command(copy, 'evaluate 1', copy):.1f} s"
