"""What logging, checkpoints and the database cost in a default run on MMM2."""

import contextlib
import functools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import graphmarl
from graphmarl.tracking.mongo.upload import RunUploader
from graphmarl.tracking.writer import RunWriter
from graphmarl.training.loop import TrainingLoop
from graphmarl.training.progress import ProgressReporter

STEPS = 120_000
CHECKPOINT_SECONDS = 50  # more often than by default, which can only raise the cost, so that a short run has several
_COSTS = {
    "checkpoints": [(TrainingLoop, "save_checkpoint"), (TrainingLoop, "save_weights")],
    "logging": [(RunWriter, "log"), (ProgressReporter, "on_iteration")],
    "database": [(RunUploader, "upload_changes")],  # if GRAPHMARL_MONGO_URL is set; it has its own thread
}


def _timed(method: Callable[..., Any], spent: Counter[str], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def timed(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = method(*arguments, **keywords)
        spent[name] += time.perf_counter() - start
        return result

    return timed


def report() -> Iterator[str]:
    spent: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(dir=".") as directory, contextlib.ExitStack() as patches:
        for name, methods in _COSTS.items():
            for owner, method in methods:
                patches.enter_context(patch.object(owner, method, _timed(getattr(owner, method), spent, name)))
        settings = {"env_args.map_name": "MMM2", "t_max": STEPS, "checkpoint_seconds": CHECKPOINT_SECONDS, "seed": 1}
        start = time.perf_counter()
        graphmarl.train("qmix", "sc2sim", settings | {"local_results_path": directory}, quiet=True)
        seconds = time.perf_counter() - start
    shares = ", ".join(f"{name} {cost / seconds:.2%}" for name, cost in spent.items())
    yield f"records, qmix on MMM2 for {seconds:.0f} s, a checkpoint every {CHECKPOINT_SECONDS} s: {shares}"
