"""How numba compiles and caches this package's kernels."""

import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

type Arrays = tuple[np.ndarray, ...]

# Kernels never allocate, so reference counting is off: it would cost more than small helpers do.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_cache_directory_lock = threading.Lock()


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call, and inline it into each."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    )


def jit_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call, and that is too long to inline."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    directories = {Path(inspect.getfile(function)).parent}
    for value in function.__globals__.values():
        if isinstance(value, numba.core.dispatcher.Dispatcher):
            directories |= {Path(inspect.getfile(value.py_func)).parent} - {Path(__file__).parent}
    with _cache_directory_lock:  # numba takes a function's cache directory only from this global
        configured_directory = numba.config.CACHE_DIR
        root = Path(configured_directory or _get_default_cache_root(Path(inspect.getfile(function)).parent))
        numba.config.CACHE_DIR = str(root / f"numba-{_hash_sources(frozenset(directories))}")
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = configured_directory
    return cast(Function, compiled)


def _get_default_cache_root(source_directory: Path) -> Path:
    """The directory to use if NUMBA_CACHE_DIR is not set."""
    if os.access(source_directory, os.W_OK):
        return source_directory / "__pycache__"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "numba")


@functools.cache
def _hash_sources(directories: frozenset[Path]) -> str:
    """Hash every file that may hold a kernel's helpers. numba checks only the kernel's own, so it runs stale code."""
    files = [Path(__file__), Path(__file__).with_name("splitmix.py")]
    files += sorted(file for directory in directories for file in directory.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
