"""How training speed goes with the task, the width, the threads and the back end."""

from collections.abc import Iterator
from typing import Any

from benchmarks.algorithms import UNCACHED, measure_training_rate

CASES = (("3m", 64), ("MMM2", 64), ("corridor", 64), ("27m_vs_30m", 64), ("MMM2", 256))
STEPS = 1500  # or a little more: rounds are finished


def report() -> Iterator[str]:
    for map_name, width in CASES:
        settings: dict[str, Any] = {"env_args": {"map_name": map_name}, "rnn_hidden_dim": width, **UNCACHED}
        for threads in (1, 2):
            qmix, graphcomm = (
                measure_training_rate(method, "sc2sim", STEPS, threads=threads, **settings)
                for method in ("qmix", "graphcomm")
            )
            yield (
                f"training on {map_name}, width {width}, threads={threads}: qmix {qmix:,.0f} steps/s, "
                f"graphcomm {graphcomm:,.0f}, {qmix / graphcomm:.2f}x the time"
            )
    spread = {"module": "mpe2.simple_spread_v4"}
    rate = measure_training_rate("qmix", "pettingzoo", 3 * STEPS, threads=2, env_args=spread)
    yield f"training, qmix on simple_spread in four processes, threads=2: {rate:,.0f} steps/s"
