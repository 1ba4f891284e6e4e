"""The components of a run, and one iteration of training."""

import copy
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch

from graphmarl.config.schema import Config
from graphmarl.controllers.basic import BasicController
from graphmarl.data.episode import Episode, from_columns, to_columns
from graphmarl.learners.base import Learner, LearnerContext, Schedule
from graphmarl.runners.parallel import ParallelRunner, Stats
from graphmarl.training.migrations import migrate_trainer_state
from graphmarl.training.runtime import create_backend, select_rollout_device

MAX_TEST_ENVS = 256


class Trainer:
    """Tests have their own random streams and, unless those are costly, their own environments."""

    def __init__(self, config: Config) -> None:
        """`config` must have been through `resolve_config`."""
        self.run = run = config.run
        assert run.seed is not None
        env_seed, runner_seed, test_env_seed, test_seed, weights_seed, learner_seed = (
            np.random.SeedSequence(run.seed).generate_state(6).tolist()
        )
        self.runner: ParallelRunner = config.runner.build(lambda n: config.env.build(n, env_seed), runner_seed)
        self.test_runner: ParallelRunner
        if self.runner.env.is_costly:
            self.test_runner = config.runner.build(lambda _: self.runner.env, test_seed)
        else:
            runner_spec = config.runner.replace_settings(batch_size_run=min(run.test_nepisode, MAX_TEST_ENVS))
            self.test_runner = runner_spec.build(lambda n: config.env.build(n, test_env_seed), test_seed)
        self.info = self.runner.env.info
        torch.manual_seed(weights_seed)
        self.controller = config.mac.build(self.info)
        self.backend = create_backend(run, learner_seed)
        context = LearnerContext(self.backend, learner_seed)
        self.learner: Learner = config.learner.build(self.info, self.controller, context)
        self.t_env = self.n_episodes = 0
        self._pending_episodes: list[Episode] = []
        self._controller_copies: dict[torch.device, BasicController] = {}

    def run_iteration(self) -> tuple[Stats, dict[str, float]]:
        """Collect one rollout and learn from it. Return the episodes' statistics and the learner's metrics."""
        schedule = Schedule(self.t_env / self.run.t_max, self.runner.selector.get_epsilon(self.t_env))
        self.runner.env.set_progress(schedule.progress)
        if self.run.overlap:
            return self._run_overlapped_iteration(schedule)
        with self.backend.prefetch(self.learner, self.runner.n_envs):
            episodes, stats = self._collect_episodes(self._get_rollout_controller(self.runner))
        return stats, self.learner.learn(episodes, schedule)

    def _run_overlapped_iteration(self, schedule: Schedule) -> tuple[Stats, dict[str, float]]:
        """Collect with a copy of the weights while learning from the last rollout, so that timing has no effect."""
        controller = self._get_rollout_controller(self.runner, must_be_copy=True)
        with ThreadPoolExecutor(1, "rollout", torch.set_num_threads, (1,)) as executor:
            rollout = executor.submit(self._collect_episodes, controller)
            if self.run.threads == 1 and not self.run.use_cuda:
                wait([rollout])
            metrics, self._pending_episodes = self.learner.learn(self._pending_episodes, schedule), []
        self._pending_episodes, stats = rollout.result()
        return stats, metrics

    def _get_rollout_controller(self, runner: ParallelRunner, must_be_copy: bool = False) -> BasicController:
        """Return the controller, or an up-to-date copy of it, on the device where `runner` is faster."""
        parameter_count = sum(map(torch.numel, self.controller.parameters()))
        device = select_rollout_device(self.run, runner.n_envs * self.info.n_agents * parameter_count)
        if device.type == next(self.controller.parameters()).device.type and not must_be_copy:
            return self.controller
        if device not in self._controller_copies:
            self._controller_copies[device] = copy.deepcopy(self.controller).to(device)
        self._controller_copies[device].load_state_dict(self.controller.state_dict())
        return self._controller_copies[device]

    def _collect_episodes(self, controller: BasicController) -> tuple[list[Episode], Stats]:
        episodes, stats = self.runner.collect_episodes(controller, self.t_env, self.learner.needs_outputs)
        self.t_env += sum(map(len, episodes))
        self.n_episodes += len(episodes)
        return episodes, stats

    def run_test(self) -> Stats:
        """Run `test_nepisode` test episodes, and return their statistics."""
        controller = self._get_rollout_controller(self.test_runner)
        controller.set_testing(True)
        try:
            t_env = None if self.run.test_greedy else self.t_env
            if test_selector := self.runner.selector.create_test_selector(self.run.test_greedy):
                self.test_runner.selector, t_env = test_selector, self.t_env
            return self.test_runner.run_episodes(controller, self.run.test_nepisode, t_env)
        finally:
            controller.set_testing(False)

    def state_dict(self) -> dict[str, Any]:
        return {
            "runner": self.runner.state_dict(),
            "tester": self.test_runner.state_dict(),
            "learner": self.learner.state_dict(),
            "pending_episodes": to_columns(self._pending_episodes) if self._pending_episodes else None,
            "counts": (self.t_env, self.n_episodes),
            "torch_rng": torch.get_rng_state(),  # for a learner that samples outside its backend
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = migrate_trainer_state(state, self.learner)
        self.runner.load_state_dict(state["runner"])
        self.test_runner.load_state_dict(state["tester"])
        self.learner.load_state_dict(state["learner"])
        self.t_env, self.n_episodes = state["counts"]
        self._pending_episodes = from_columns(state["pending_episodes"]) if state["pending_episodes"] else []
        torch.set_rng_state(state["torch_rng"])

    def close(self) -> None:
        for component in (self.learner, self.runner.env, self.test_runner.env):
            component.close()
