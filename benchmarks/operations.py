"""Each operation's implementation beside its torch reference, at the sizes of an update on MMM2.

Run `python -m benchmarks.operations [NAME ...]`. On a GPU it times CUDA graphs with TF32, and otherwise one CPU thread.
"""

import contextlib
import sys
import time
import timeit
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import torch

from benchmarks.operation_inputs import CASES, Case, Sizes, compute_relative_errors
from graphmarl.ops.dispatch import force_implementation

CALLS_PER_GRAPH, REPEATS = 3, 7
# Operations that the default networks use at other sizes than those of `Sizes()`, and further sizes to time.
VARIANTS = {
    "linear": {"": {"relu": False}},
    "gru": {"": {}, ", acting": {"lengths": (1,), "filler_steps": 0}},
    "graph_attention": {"": {}, ", sga": {"head_count": 3, "head_width": 64, "relu": False}},
    "soft_gate": {"": {"head_count": 3}},
}


def report(names: Sequence[str] = tuple(CASES)) -> Iterator[str]:
    """Yield a Markdown table with a row for each case in `names`. A case that raises gets its error as its row."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    sizes = Sizes(filler_steps=32 if device.type == "cuda" else 0)
    yield (
        f"| Operation on {device.type} | Forward, us | Reference | With backward, us | Reference | First call, s "
        "| Reference's largest relative error | Relative errors of the output and each gradient |"
    )
    yield "|---" * 8 + "|"
    for name in names:
        for suffix, changes in VARIANTS.get(name, {"": {}}).items():
            try:
                cells = measure_case(Case(name, replace(sizes, **changes), device), device)
            except Exception as error:
                traceback.print_exc()
                cells = [f"failed: {type(error).__name__}"]
            yield f"| {' | '.join([name + suffix, *cells])} |"


def measure_case(case: Case, device: torch.device) -> list[str]:
    """Return the cells of one row. Errors are relative to the reference in IEEE float32."""
    measure_time = measure_graph_time if device.type == "cuda" else measure_cpu_time
    with use_matmul_precision("ieee"), force_implementation("reference"):
        expected = case.compute_results()
    functions = torch.no_grad()(lambda: case.operation(*case.arguments)), case.compute_results
    with use_matmul_precision("tf32"):
        start = time.perf_counter()
        errors = compute_relative_errors(case.compute_results(), expected)
        first_call_seconds = time.perf_counter() - start
        times = [measure_time(function) for function in functions]
        with force_implementation("reference"):
            reference_error = max(compute_relative_errors(case.compute_results(), expected))
            reference_times = [measure_time(function) for function in functions]
    return [
        *(f"{seconds * 1e6:,.0f}" for pair in zip(times, reference_times, strict=True) for seconds in pair),
        f"{first_call_seconds:.1f}",
        f"{reference_error:.0e}",
        " ".join(f"{error:.0e}" for error in errors),
    ]


@contextlib.contextmanager
def use_matmul_precision(precision: str) -> Iterator[None]:
    """Set the precision of float32 matrix multiplications on CUDA devices to "tf32" or "ieee"."""
    settings = torch.backends.cuda.matmul
    previous_precision, settings.fp32_precision = settings.fp32_precision, precision
    try:
        yield
    finally:
        settings.fp32_precision = previous_precision


def measure_cpu_time(function: Callable[[], object]) -> float:
    """Return the least process CPU time of a call of `function`, in seconds."""
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=REPEATS))


def measure_graph_time(function: Callable[[], object]) -> float:
    """Return the least device time of a call of `function` within a CUDA graph, in seconds."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        function()
        graph.capture_begin()
        try:
            for _ in range(CALLS_PER_GRAPH):
                function()
        finally:
            graph.capture_end()
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPEATS + 1)]
        for event in events:
            graph.replay()
            event.record()
    torch.cuda.synchronize()
    return min(start.elapsed_time(stop) for start, stop in pairwise(events)) / 1000 / CALLS_PER_GRAPH


if __name__ == "__main__":
    torch.set_num_threads(1)
    for line in report(sys.argv[1:] or tuple(CASES)):
        print(line, flush=True)
