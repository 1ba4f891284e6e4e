"""The training loop: when to test, log and save."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from graphmarl.config.schema import Config
from graphmarl.runners.parallel import Stats, concatenate_stats
from graphmarl.tracking.files import write_json
from graphmarl.tracking.identity import get_metadata
from graphmarl.tracking.run_directory import EPISODES_FILE
from graphmarl.tracking.serialization import save_file
from graphmarl.tracking.writer import Metrics, RunWriter, to_json_number
from graphmarl.training.checkpoints import CheckpointManager
from graphmarl.training.progress import ProgressReporter
from graphmarl.training.signals import StopRequested, StopSignalHandler
from graphmarl.training.trainer import Trainer
from graphmarl.training.weights import build_checkpoint

_OUTCOME_STATS = ("battle_won", "success")


def summarize_stats(stats: Stats, prefix: str = "") -> dict[str, float]:
    """PyMARL's statistics over episodes: every mean, and the standard deviation of the return."""
    means = {f"{prefix}{name}_mean": float(values.mean()) for name, values in stats.items()}
    return means | {f"{prefix}return_std": float(stats["return"].std())}


def list_episode_results(stats: Stats) -> list[dict[str, Any]]:
    """Each episode's statistics. `outcome` is whether it was won or succeeded, or None if the task defines neither."""
    episodes = []
    for index in range(len(stats["return"])):
        values = {name: to_json_number(array[index]) for name, array in stats.items() if name != "ep_length"}
        outcome = next((bool(values[name]) for name in _OUTCOME_STATS if values.get(name) is not None), None)
        episodes.append(values | {"length": int(stats["ep_length"][index]), "outcome": outcome})
    return episodes


@dataclass
class LoggingState:
    """The statistics that the loop has collected and not yet logged."""

    logged_step: int = -1  # the periodic tasks are done up to this step
    rollout_stats: list[Stats] = field(default_factory=list)
    learner_metrics: dict[str, float] = field(default_factory=dict)
    latest_test: Metrics = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The stored form. Its keys are part of the checkpoint format."""
        return {
            "reported_step": self.logged_step,
            "rounds": self.rollout_stats,
            "learned": self.learner_metrics,
            "latest_test": self.latest_test,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> LoggingState:
        return cls(stored["reported_step"], stored["rounds"], stored["learned"], stored["latest_test"])


@dataclass
class TrainingLoop:
    config: Config
    trainer: Trainer
    writer: RunWriter
    progress: ProgressReporter
    checkpoints: CheckpointManager
    logging_state: LoggingState
    stop_handler: StopSignalHandler

    def evaluate(self) -> Metrics:
        """Test once, store each episode's result, and return the test's metrics."""
        write_json(self.writer.run.folder / EPISODES_FILE, list_episode_results(self._run_test()))
        return self.logging_state.latest_test

    def train(self) -> Metrics:
        """Train to `t_max`, and return the final test's metrics."""
        if self.trainer.runner.env.is_costly:  # its rollouts are too long to wait for, and are not repeatable anyway
            self.trainer.runner.step_callback = self.trainer.test_runner.step_callback = (
                self.stop_handler.raise_if_requested
            )
        try:
            self._run_iterations()
        except BaseException as error:
            if isinstance(error, StopRequested):
                self.save_checkpoint()
            with contextlib.suppress(Exception):  # keep the weights if possible, but never hide the first error
                self.save_weights()
            raise
        self.save_weights()
        return self.logging_state.latest_test

    def _run_test(self) -> Stats:
        stats = self.trainer.run_test()
        self.logging_state.latest_test = self.writer.log(self.trainer.t_env, summarize_stats(stats, "test_"))
        self.progress.on_test(self.logging_state.latest_test)
        return stats

    def _run_iterations(self) -> None:
        trainer, settings, state = self.trainer, self.config.run, self.logging_state
        self._throughput_start, checkpoint_deadline = (time.perf_counter(), trainer.t_env), 0.0
        if state.logged_step < 0:
            self._run_test()
            state.logged_step = trainer.t_env
        while True:
            if state.logged_step < trainer.t_env:
                self._run_periodic_tasks()
            if trainer.t_env >= settings.t_max:
                return
            self.stop_handler.raise_if_requested()
            if time.monotonic() >= checkpoint_deadline:
                self.save_checkpoint()
                checkpoint_deadline = time.monotonic() + settings.checkpoint_seconds
            stats, metrics = trainer.run_iteration()
            while trainer.backend.notes:
                self.progress.print_line(trainer.backend.notes.pop(0))
            state.rollout_stats.append(stats)
            state.learner_metrics = metrics or state.learner_metrics

    def _run_periodic_tasks(self) -> None:
        trainer, settings, state, step = self.trainer, self.config.run, self.logging_state, self.trainer.t_env

        def is_due(interval: int) -> bool:
            """Whether the last iteration crossed a multiple of `interval`, or was the final one."""
            return step // interval > state.logged_step // interval or step >= settings.t_max

        if is_due(settings.test_interval):
            self._run_test()
        if is_due(settings.runner_log_interval):
            (start_time, start_step), self._throughput_start = self._throughput_start, (time.perf_counter(), step)
            throughput = {
                "episode": trainer.n_episodes,
                "steps_per_second": (step - start_step) / (self._throughput_start[0] - start_time),
            }
            runner_metrics = trainer.runner.selector.metrics(step) | trainer.runner.env.counters()
            self.writer.log(step, summarize_stats(concatenate_stats(state.rollout_stats)) | runner_metrics | throughput)
            state.rollout_stats = []
        if is_due(settings.learner_log_interval) and state.learner_metrics:
            self.writer.log(step, state.learner_metrics)
            state.learner_metrics = {}
        if settings.save_model and is_due(settings.save_model_interval) and step < settings.t_max:
            self.save_weights()
        self.progress.on_iteration(prints_line=is_due(settings.log_interval))
        state.logged_step = step

    def save_checkpoint(self) -> None:
        state = {
            "trainer": self.trainer.state_dict(),
            "ledger": self.logging_state.to_dict(),
            "metrics_log": self.writer.read_log(),
        }
        self.checkpoints.save(self._build_checkpoint() | state)
        self.writer.export_sacred_files()

    def save_weights(self) -> None:
        save_file(path := self.writer.run.get_weights_path(self.trainer.t_env), self._build_checkpoint())
        for dashboard in self.writer.dashboards:
            dashboard.add_weights(path)

    def _build_checkpoint(self) -> dict[str, Any]:
        return build_checkpoint(self.config, self.trainer, get_metadata(self.writer.run.record))
