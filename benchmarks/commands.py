"""Timing the program as a user calls it."""

import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def build_command(arguments: str, checkout: Path = CHECKOUT) -> list[str]:
    return [sys.executable, str(checkout / "src" / "main.py"), *arguments.split()]


def time_command(directory: str | Path, arguments: str, checkout: Path = CHECKOUT) -> float:
    """From the command to its exit."""
    start = time.perf_counter()
    subprocess.run(build_command(arguments, checkout), cwd=directory, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
