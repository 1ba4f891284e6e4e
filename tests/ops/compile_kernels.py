"""Compile the Triton kernels for sm_90 without a GPU, and print each one's resource usage as a line of JSON.

Usage: `python -m tests.ops.compile_kernels [SIZES_AS_JSON [NAME ...]]`, with TRITON_INTERPRET unset. The operations are
called on CPU tensors, so the kernels get the arguments of real launches, but nothing is launched.
"""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partialmethod
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from benchmarks.operation_inputs import CASES, Case, Sizes
from graphmarl.ops.dispatch import force_implementation

HOPPER_DRIVER = SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
)


def compile_instead_of_launching(function, grid, compiled_kernels):
    def compile_kernel(*args, **kwargs):
        kernel = function.warmup(*args, grid=grid, **kwargs)
        compiled_kernels[kernel.hash] = f"{function.module}.{function.__name__}", kernel

    return compile_kernel


def describe_kernel(name, kernel):
    (cubin_path,) = (path for filename, path in kernel.metadata_group.items() if filename.endswith(".cubin"))
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin_path], text=True)
    registers, stack_bytes = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {
        "name": name,
        "registers": registers,
        "stack_bytes": stack_bytes,
        "shared_bytes": kernel.metadata.shared,
        "has_dot": "tt.dot" in kernel.asm["ttir"],
        "has_tensor_core_instruction": "mma." in kernel.asm["ptx"] or "wgmma." in kernel.asm["ptx"],
        "has_atomic": "tt.atomic" in kernel.asm["ttir"],
    }


def compile_cases(names, sizes):
    for name in names:
        case = Case(name, sizes, torch.device("cpu"))
        case.compute_results()
        with torch.no_grad():
            case.operation(*case.arguments)


def main(changes="{}", *names):
    compiled_kernels, sizes = {}, Sizes(lengths=(9, 5), filler_steps=2, **json.loads(changes))
    triton.runtime.driver.set_active(HOPPER_DRIVER)
    triton.JITFunction.__getitem__ = partialmethod(compile_instead_of_launching, compiled_kernels=compiled_kernels)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with force_implementation("cuda"):
        compile_cases(names or CASES, sizes)
        first_hashes = set(compiled_kernels)
        for lengths, filler_steps in ((1, 1), 0), ((300, 7, 1), 12):
            compile_cases(names or CASES, replace(sizes, lengths=lengths, filler_steps=filler_steps))
    for key, (name, kernel) in compiled_kernels.items():
        print(json.dumps(describe_kernel(name, kernel) | {"is_recompilation": key not in first_hashes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
