"""The memory and the cores that this process may use, within the limits of its container or Slurm job."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numba
import psutil

CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For cgroup v2 and v1: the files with the limit and the usage, and the key of the reclaimable part in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


class MemoryBytes(NamedTuple):
    total: int
    available: int


def get_memory() -> MemoryBytes:
    host = psutil.virtual_memory()
    total, available = host.total, host.available
    for directory in _find_cgroup_directories():
        for limit_file, usage_file, cache_key in _MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):  # the other version's files, or a limit of "max"
                limit = int((directory / limit_file).read_text())
                total, available = min(total, limit), min(available, limit)
                statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                usage = int((directory / usage_file).read_text()) - int(statistics.get(cache_key, 0))
                available = min(available, max(limit - usage, 0))
    return MemoryBytes(total, available)


def get_core_count() -> int:
    core_count = numba.config.NUMBA_DEFAULT_NUM_THREADS  # it follows the CPU affinity
    for directory in _find_cgroup_directories():
        for names in _CPU_QUOTA_FILES:
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
                core_count = min(core_count, math.ceil(quota / period)) if quota > 0 else core_count
    return core_count


def _find_cgroup_directories() -> Iterator[Path]:
    """This process's control groups and their ancestors, whose limits also apply."""
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        path = Path(group.lstrip("/"))
        yield from (CGROUP_ROOT / controllers / ancestor for ancestor in (path, *path.parents))
