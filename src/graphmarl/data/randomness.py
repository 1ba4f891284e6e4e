"""Repeatable use of torch's global generator from several threads."""

import threading
from collections.abc import Callable

import torch

GENERATOR_LOCK = threading.RLock()


def derive_seed(*indices: int) -> int:
    """Combine integers into one seed. torch's CPU generator reads only 32 bits of a seed."""
    return hash(indices) % 2**32


class SeededCaller:
    """Calls a network so that its dropout and noise depend only on a seed, and leave the global generator unchanged.

    The generator is shared between threads, so such calls run one at a time. If the first call draws no random number,
    later ones run without the lock.
    """

    def __init__(self, device: torch.device | None = None) -> None:
        is_cuda = device is not None and device.type == "cuda"
        index = torch.cuda.current_device() if is_cuda else 0
        self._generator = torch.cuda.default_generators[index] if is_cuda else torch.default_generator
        self._is_stochastic: bool | None = None

    def __call__[**Parameters, Result](
        self, seed: int, function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        if self._is_stochastic is False:
            return function(*args, **kwargs)
        with GENERATOR_LOCK:
            saved_state = self._generator.get_state()
            try:
                initial_state = self._generator.manual_seed(seed).get_state()
                result = function(*args, **kwargs)
                self._is_stochastic = self._is_stochastic or not torch.equal(initial_state, self._generator.get_state())
            finally:
                self._generator.set_state(saved_state)
        return result
