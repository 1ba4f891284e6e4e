"""What `with tuned` has learned when its time is up."""

import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import graphmarl
from benchmarks.commands import build_command
from graphmarl.tracking.run_directory import Run

# Minutes allowed, and the t_max that is asked for. The last two maps had no part in choosing the recipe.
BUDGETS = {
    "3s5z": (5, 2_050_000),
    "MMM2": (20, 4_000_000),
    "6h_vs_8z": (45, 2_050_000),
    "8m_vs_9m": (20, 2_050_000),
    "MMM": (5, 1_000_000),
}


def time_tuned_run(directory: Path, algorithm: str, map_name: str, seed: int) -> tuple[float, float]:
    """The seconds taken, and the last weights' win rate on fresh episodes. A run that is late is stopped."""
    minutes, steps = BUDGETS[map_name]
    settings = f"tuned env_args.map_name={map_name} t_max={steps} seed={seed} threads=2 local_results_path=."
    run_directory, start = directory / f"{algorithm}-{map_name}-seed{seed}", time.perf_counter()
    run_directory.mkdir(parents=True)
    arguments = build_command(f"--config={algorithm} --env-config=sc2sim with {settings}")
    with subprocess.Popen(arguments, cwd=run_directory, stdout=subprocess.DEVNULL) as process:
        try:
            process.wait(60 * minutes)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)
    elapsed, test = time.perf_counter() - start, graphmarl.evaluate(Run(run_directory / "sacred" / "1"), quiet=True)
    return elapsed, test.metrics["test_battle_won_mean"]["values"][0]


def report(directory: Path, algorithm: str, maps: list[str], n_seeds: int) -> Iterator[str]:
    for map_name in maps:
        results = [time_tuned_run(directory, algorithm, map_name, seed) for seed in range(1, n_seeds + 1)]
        each = ", ".join(f"{won:.3f} in {elapsed:.0f} s" for elapsed, won in results)
        yield f"tuned {algorithm} on {map_name}: median {median(won for _, won in results):.3f} ({each})"
