"""Random numbers in kernels, from one SplitMix64 generator per environment."""

from typing import Any

import numpy as np

from graphmarl.jit import jit_inline


def create_rng_states(seed: int, count: int) -> np.ndarray:
    """Return the initial uint64 states of `count` independent generators."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


@jit_inline
def sample_uniform(holder: Any) -> float:
    """Advance the field `rng_state` of the record `holder`, and return a number in [0, 1)."""
    holder.rng_state += np.uint64(0x9E3779B97F4A7C15)
    bits = holder.rng_state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
