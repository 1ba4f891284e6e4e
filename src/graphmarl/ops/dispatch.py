"""Selecting an operation's implementation."""

import contextlib
import functools
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any, Literal, cast

type ImplementationName = Literal["reference", "cpu", "cuda", "cuda_eager"]

_forced_implementation: ImplementationName | None = None
_cuda_implementation: ImplementationName = "cuda"


def select_cuda_implementation(name: ImplementationName) -> None:
    """Choose the implementations that this process uses for CUDA tensors."""
    global _cuda_implementation  # noqa: PLW0603
    _cuda_implementation = name


@contextlib.contextmanager
def force_implementation(name: ImplementationName) -> Iterator[None]:
    """Use one implementation of every operation, in all threads and whatever the device.

    "reference" turns all fast implementations off. "cuda" on CPU tensors needs Triton's interpreter.
    """
    global _forced_implementation  # noqa: PLW0603
    previous_name, _forced_implementation = _forced_implementation, name
    try:
        yield
    finally:
        _forced_implementation = previous_name


def define_operation[Function: Callable[..., Any]](*device_types: str) -> Callable[[Function], Function]:
    """Make the decorated function the reference of an operation with implementations for `device_types`.

    The device of the first argument selects the implementation, which is imported on first use. It takes the same
    arguments, and returns NotImplemented for those that it does not support, such as an unusual width.
    """

    def decorate(reference: Function) -> Function:
        module_name = reference.__module__.rpartition(".")[2]

        @functools.cache
        def load_implementation(device_type: str) -> Callable[..., Any]:
            return pkgutil.resolve_name(f"graphmarl.ops.{device_type}.{module_name}:{reference.__name__}")

        @functools.wraps(reference)
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            name = _forced_implementation or ("cpu" if args[0].is_cpu else args[0].is_cuda and _cuda_implementation)
            if name in device_types:
                result = load_implementation(name)(*args, **kwargs)
                if result is not NotImplemented:
                    return result
            return reference(*args, **kwargs)

        return cast(Function, dispatch)

    return decorate
