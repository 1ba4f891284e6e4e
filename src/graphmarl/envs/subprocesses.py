"""A batched environment made of single-episode environments, each in a worker process."""

import functools
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from graphmarl.envs.base import BatchedEnv, EnvInfo, Frame
from graphmarl.envs.worker import BackendCrashError, Worker
from graphmarl.errors import GraphMarlError
from graphmarl.settings import Settings

_logger = logging.getLogger(__name__)


class StepResult(NamedTuple):
    """What `reset` and `step` of a SingleEnv return."""

    frame: dict[str, Any]  # this episode's row of each array of Frame; omitted arrays take their `Frame.zeros` value
    stats: dict[str, float]  # those of an episode's last step are logged; omitted names count as 0


class SingleEnv(ABC):
    """An environment that runs one episode at a time. Any method may raise BackendCrashError."""

    @abstractmethod
    def get_env_info(self) -> tuple[EnvInfo, dict[str, Any]]:
        """Return the sizes and the provenance."""

    @abstractmethod
    def reset(self) -> StepResult:
        """Start an episode, abandoning the current one if it has not ended."""

    @abstractmethod
    def step(self, actions: list[int]) -> StepResult:
        """Advance by one step. `actions` has one action index for each agent."""

    @abstractmethod
    def set_seed(self, seed: int) -> None:
        """Seed the episodes that follow."""


class SubprocessSettings(Settings):
    reply_timeout: float = Field(120.0, gt=0, le=86_400)
    """Seconds that an environment may take to start or to step before it is restarted."""
    max_restarts: int = Field(5, ge=0)
    """Consecutive restarts without a finished episode after which the run stops."""


class SubprocessEnv(BatchedEnv):
    """Runs `make_env(seed)` in each of `n_envs` processes. A crashed worker is replaced and its episode discarded."""

    default_n_envs = 4
    is_costly = True

    def __init__(
        self, settings: SubprocessSettings, n_envs: int, seed: int, make_env: Callable[[int], SingleEnv]
    ) -> None:
        self._settings, self._make_env, self._rng = settings, make_env, np.random.default_rng(seed)
        self._restart_count, self._failure_counts = 0, [0] * n_envs
        self._stats: list[dict[str, float]] = [{} for _ in range(n_envs)]
        self._stat_names: set[str] = set()  # only grows, so that later rollouts have every earlier rollout's names
        self._workers = [self._start_worker() for _ in range(n_envs)]
        try:
            self.info, self._provenance = self._call_with_retries(list(range(n_envs)), "get_env_info")[0]
        except BaseException:
            self.close()
            raise
        self.frame, self._default_frame = Frame.zeros(n_envs, self.info), Frame.zeros(1, self.info)

    def reset(self, envs: np.ndarray) -> None:
        for env, step_result in self._call_with_retries(envs.tolist(), "reset").items():
            self._write_frame(env, step_result)

    def step(self, envs: np.ndarray, actions: np.ndarray) -> None:
        arguments = {env: (row,) for env, row in zip(envs.tolist(), actions.tolist(), strict=True)}
        step_results = self._call_workers("step", arguments)
        for env in arguments:
            self._write_frame(env, step_results.get(env, StepResult({"discarded": True}, {})))
            if self.frame.terminated[env] or self.frame.truncated[env]:
                self._failure_counts[env] = 0

    def _write_frame(self, env: int, step_result: StepResult) -> None:
        for name, array, default in zip(Frame._fields, self.frame, self._default_frame, strict=True):
            array[env] = step_result.frame.get(name, default[0])
        self._stats[env] = step_result.stats
        self._stat_names.update(step_result.stats)

    def _start_worker(self) -> Worker:
        return Worker(functools.partial(self._make_env, self._sample_seed()))

    def _sample_seed(self) -> int:
        return int(self._rng.integers(2**31))

    def _call_workers(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Call `method` concurrently in the workers that are keys of `arguments`. Crashed workers have no result."""
        for env, values in arguments.items():
            self._workers[env].send(method, *values)
        results, deadline = {}, time.monotonic() + self._settings.reply_timeout
        for env in arguments:
            try:
                results[env] = self._workers[env].receive(max(deadline - time.monotonic(), 0))
            except BackendCrashError as error:
                self._restart_worker(env, str(error))
        return results

    def _call_with_retries(self, envs: list[int], method: str) -> dict[int, Any]:
        """Call `method` until every worker in `envs` has returned a result."""
        results: dict[int, Any] = {}
        while pending_envs := [env for env in envs if env not in results]:
            results |= self._call_workers(method, dict.fromkeys(pending_envs, ()))
        return results

    def _restart_worker(self, env: int, reason: str) -> None:
        self._failure_counts[env] += 1
        if self._failure_counts[env] > self._settings.max_restarts:
            raise GraphMarlError(
                f"Environment {env} failed {self._failure_counts[env]} times in a row, last because {reason}."
            )
        _logger.warning("Restarting environment %d, because %s.", env, reason)
        self._restart_count += 1
        self._workers[env].kill()
        self._workers[env] = self._start_worker()

    def episode_stats(self) -> dict[str, np.ndarray]:
        return {
            name: np.where(self.frame.discarded, np.nan, [stats.get(name, 0) for stats in self._stats])
            for name in sorted(self._stat_names)
        }

    def counters(self) -> dict[str, float]:
        return {"restarts": self._restart_count}

    def provenance(self) -> dict[str, Any]:
        return self._provenance

    def state_dict(self) -> dict[str, Any]:
        """Return the counters and the seed generator's state. Unfinished episodes cannot be saved."""
        rng_state = self._rng.bit_generator.state
        return {"restarts": self._restart_count, "rng": rng_state, "stat_names": sorted(self._stat_names)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state, and reseed the workers so that they do not repeat the run's first episodes."""
        self._restart_count, self._rng.bit_generator.state = state["restarts"], state["rng"]
        self._stat_names.update(state.get("stat_names", ()))  # absent from checkpoints of release 0.2
        self._call_workers("set_seed", {env: (self._sample_seed(),) for env in range(len(self._workers))})

    def close(self) -> None:
        while self._workers:
            self._workers.pop().kill()
