"""Every Triton kernel compiles for an H100, which needs no GPU."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from graphmarl.ops import cuda

CHECKOUT = Path(__file__).parents[2]
CONSUMER_GPU_SHARED_BYTES, HOPPER_SHARED_BYTES = 99 * 1024, 227 * 1024


@pytest.fixture(scope="module")
def kernels():
    """The compiler cannot share a process with the interpreter."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "tests.ops.compile_kernels"]
    return list(map(json.loads, subprocess.check_output(command, cwd=CHECKOUT, env=environment).splitlines()))


def find_kernel_names():
    """Kernels have options in their `triton.jit` decorator, and device functions have none."""
    directory = Path(cuda.__file__).parent
    for path in directory.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if any(ast.unparse(each).startswith("triton.jit(") for each in getattr(node, "decorator_list", ())):
                yield ".".join([cuda.__name__, *path.relative_to(directory).with_suffix("").parts, node.name])


def select_names(kernels, predicate):
    return {kernel["name"] for kernel in kernels if predicate(kernel)}


def test_every_kernel_is_compiled(kernels):
    assert {kernel["name"] for kernel in kernels} == set(find_kernel_names())


def test_no_kernel_is_compiled_again_for_another_row_count(kernels):
    assert not select_names(kernels, lambda kernel: kernel["is_recompilation"])


def test_no_kernel_spills_registers_at_the_default_sizes(kernels):
    assert not select_names(kernels, lambda kernel: kernel["stack_bytes"] > 0)


def test_only_the_gru_which_checks_the_device_needs_more_shared_memory_than_a_consumer_gpu_has(kernels):
    assert not select_names(kernels, lambda kernel: kernel["shared_bytes"] > HOPPER_SHARED_BYTES)
    large_kernels = select_names(kernels, lambda kernel: kernel["shared_bytes"] > CONSUMER_GPU_SHARED_BYTES)
    assert large_kernels <= {f"{cuda.__name__}.kernels.gru.{name}" for name in ("forward", "backward")}


def test_dots_use_tensor_cores(kernels):
    assert select_names(kernels, lambda kernel: kernel["has_dot"])
    assert not select_names(kernels, lambda kernel: kernel["has_dot"] != kernel["has_tensor_core_instruction"])


def test_no_kernel_uses_atomics(kernels):
    assert not select_names(kernels, lambda kernel: kernel["has_atomic"])
