"""Distributing a learner's work over cores."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


class LearnerThreadPool:
    """The calling thread, and an `executor` of `count` - 1 others, which start tasks in the order of submission.

    These networks are too small for torch's own threads, which synchronize after every operation, and stall when
    another process occupies a core.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.executor = ThreadPoolExecutor(max(count - 1, 1), "learner", torch.set_num_threads, (1,))

    def split_into_shards[Item](self, items: Sequence[Item]) -> list[list[Item]]:
        """Assign `items` to shards in snake order, which balances the load when they are sorted by length."""
        count = min(self.count, len(items))
        shards: list[list[Item]] = [[] for _ in range(count)]
        order = [*shards, *reversed(shards)]
        for index, item in enumerate(items):
            order[index % len(order)].append(item)
        return shards

    @contextlib.contextmanager
    def run_in_background(self, tasks: Sequence[Callable[[], None]]) -> Iterator[None]:
        """Start `tasks` in the other threads. At the end of the block, this thread joins them until all are done."""
        remaining = iter(tasks)

        def run_remaining() -> None:
            for task in remaining:
                task()

        futures = [self.executor.submit(run_remaining) for _ in range(min(self.count - 1, len(tasks)))]
        try:
            yield
        finally:
            run_remaining()
            for future in futures:
                future.result()

    def run_tasks(self, tasks: Sequence[Callable[[], None]]) -> None:
        with self.run_in_background(tasks):
            pass
