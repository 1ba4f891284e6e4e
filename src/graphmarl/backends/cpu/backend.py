"""The CPU backend."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphmarl.backends.base import Backend, check_gradient_norm
from graphmarl.backends.cpu.batches import TableBatch, build_batch
from graphmarl.backends.cpu.target_cache import TargetCache
from graphmarl.backends.cpu.thread_pool import LearnerThreadPool
from graphmarl.backends.steps import LossResult, clip_gradients, compute_gradients, evaluate_loss, interpolate_module
from graphmarl.data.randomness import SeededCaller
from graphmarl.data.table import EpisodeTable, Sample
from graphmarl.learners.base import Learner
from graphmarl.learners.loss import Loss, Update
from graphmarl.learners.replay import ReplayLearner

type _Shard = tuple[Sample, Future[TableBatch] | None]  # with its batch, if another thread is building it


class CpuBackend(Backend):
    """Each of `threads` threads takes some of a batch's episodes through the networks, and the gradients are summed."""

    def __init__(self, seed: int, threads: int) -> None:
        super().__init__(seed)
        self._pool = LearnerThreadPool(threads)
        self._callers: dict[Update, SeededCaller] = {}
        self._target_caches: dict[Update, TargetCache] = {}
        self._metrics: dict[str, list[float]] = defaultdict(list)
        self._annotated: EpisodeTable | None = None  # the episodes that this round's loss outputs are stored with

    def register_update(self, update: Update) -> None:
        super().register_update(update)
        self._callers[update] = SeededCaller()
        if type(update.loss).compute_target_outputs is not Loss.compute_target_outputs:
            self._target_caches[update] = TargetCache(update.loss)

    def prefetch(self, learner: Learner, n_episodes: int) -> contextlib.AbstractContextManager[None]:
        """Compute target outputs for the next batches.

        The sampled indices depend only on the buffer's generator, so a clone predicts them. In the clone, the newest
        episode substitutes for those still to be collected.
        """
        if not (isinstance(learner, ReplayLearner) and self._target_caches and self.buffer and self._pool.count > 1):
            return contextlib.nullcontext()
        samples, _ = next(learner.sample_batches(self.buffer.clone(), [self.buffer.episodes[-1]] * n_episodes))
        return self._pool.run_in_background(self._get_fill_tasks(learner.update, samples))

    def run(self, update: Update, samples: Sequence[Sample], lr_scale: float = 1.0) -> None:
        samples, optimizer = [sample.sort_episodes() for sample in samples], self.optimizers[update]
        self._pool.run_tasks(self._get_fill_tasks(update, samples))
        shards: list[_Shard] = []
        for sample, next_sample in itertools.pairwise([*samples, None]):
            assert sample is not None
            metrics, shards = self._compute_gradients(update, sample, shards, next_sample)
            if optimizer and update.settings:
                metrics["grad_norm"] = clip_gradients(update).item()
                check_gradient_norm(metrics["grad_norm"], update)
                optimizer.param_groups[0]["lr"] = update.settings.lr * lr_scale
                optimizer.step()
            for name, value in metrics.items():
                values = self._metrics[update.metric_prefix + name]
                if not update.logs_mean:
                    values.clear()
                values.append(value)
            self._batch_count += 1

    def compute_gradients(self, update: Update, sample: Sample) -> dict[str, float]:
        """Set the `grad` of the update's parameters without an optimizer step, and return the metrics."""
        self._pool.run_tasks(self._get_fill_tasks(update, [sample]))
        return self._compute_gradients(update, sample.sort_episodes(), [], None)[0]

    def update_target(self, target: nn.Module, source: nn.Module, rate: float = 1.0) -> None:
        self.invalidate_weights()
        interpolate_module(target, source, rate)

    def finish_round(self) -> dict[str, float]:
        metrics = {name: fmean(values) for name, values in self._metrics.items()}
        self._metrics.clear()
        self._annotated = None
        return metrics

    def invalidate_weights(self) -> None:
        for cache in self._target_caches.values():
            cache.clear()

    def state_dict(self) -> dict[str, Any]:
        episodes = list(self.buffer.episodes)
        caches = self._target_caches.items()
        return super().state_dict() | {
            f"{update.metric_prefix}target_cache": cache.state_dict(episodes) for update, cache in caches
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.invalidate_weights()
        for update, cache in self._target_caches.items():
            if cache_state := state.get(f"{update.metric_prefix}target_cache"):  # a run on a GPU has none
                cache.load_state_dict(cache_state, list(self.buffer.episodes))

    def close(self) -> None:
        self._pool.executor.shutdown()

    def _get_fill_tasks(self, update: Update, samples: Sequence[Sample]) -> list[Callable[[], None]]:
        cache = self._target_caches.get(update)
        return cache.get_fill_tasks(samples, self._get_seed(-1)) if cache else []

    def _compute_gradients(
        self, update: Update, sample: Sample, shards: list[_Shard], next_sample: Sample | None
    ) -> tuple[dict[str, float], list[_Shard]]:
        """Return the metrics, and the shards of `next_sample`, which other threads build during the optimizer step."""
        if update.loss.outputs and not self._get_table(sample):
            self._annotated = EpisodeTable.from_episodes(sample.episodes)
        *other_shards, own_shard = shards or [(shard, None) for shard in self._split(update, sample)]
        row_weight = 1 / sample.count_transitions()

        def evaluate(index: int, shard: _Shard) -> tuple[LossResult, Sequence[Tensor], np.ndarray]:
            batch, table_rows = shard[1].result() if shard[1] else self._build_batch(shard[0])
            if cache := self._target_caches.get(update):
                batch = replace(batch, target_outputs=cache.get_outputs(shard[0], batch.packing))
            with torch.set_grad_enabled(update.settings is not None):
                result = self._callers[update](self._get_seed(index), evaluate_loss, update.loss, batch, row_weight)
            return result, compute_gradients(result, update) if update.settings else (), table_rows

        other_results = self._pool.executor.map(evaluate, itertools.count(1), other_shards)
        next_shards = self._start_building(update, next_sample) if next_sample else []
        results, gradients, table_rows = zip(evaluate(0, own_shard), *other_results, strict=True)
        for parameter, (first, *rest) in zip(update.parameters, zip(*gradients, strict=True), strict=True):
            parameter.grad = sum(rest, first)
        for result, rows in zip(results, table_rows, strict=True):
            self._store_outputs(result.outputs, rows)
        totals = sum((result.metrics for result in results[1:]), results[0].metrics)
        return dict(zip(results[0].metric_names, totals.tolist(), strict=True)), next_shards

    def _split(self, update: Update, sample: Sample) -> list[Sample]:
        if update.settings is None or sample.time is not None:  # a single time step is too small to share
            return [sample]
        return [replace(sample, episodes=shard) for shard in self._pool.split_into_shards(sample.episodes)]

    def _start_building(self, update: Update, sample: Sample) -> list[_Shard]:
        if update.loss.outputs:  # the next batch may read what this one stores
            return []
        *other_shards, own_shard = self._split(update, sample)
        futures = [self._pool.executor.submit(self._build_batch, shard) for shard in other_shards]
        return [*zip(other_shards, futures, strict=True), (own_shard, None)]

    def _get_table(self, sample: Sample) -> EpisodeTable | None:
        table = self._annotated
        return table if table and all(episode in table.first_rows for episode in sample.episodes) else None

    def _build_batch(self, sample: Sample) -> TableBatch:
        return build_batch(sample, self.schedule, self._get_table(sample))

    def _store_outputs(self, outputs: dict[str, Tensor], table_rows: np.ndarray) -> None:
        for name, rows in outputs.items():
            assert self._annotated is not None
            fields, array = self._annotated.fields, rows.numpy(force=True)
            if name not in fields:
                fields[name] = np.zeros((len(fields["alive"]), *array.shape[1:]), array.dtype)
            fields[name][table_rows] = array
