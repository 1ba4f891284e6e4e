"""Collecting whole episodes from a batched environment."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, field_validator

from graphmarl.components import Component, ComponentSpec
from graphmarl.controllers.basic import BasicController
from graphmarl.data.batch import NO_ACTION, Observations
from graphmarl.data.episode import Episode
from graphmarl.data.packing import Packing
from graphmarl.data.randomness import SeededCaller, derive_seed
from graphmarl.data.sparse import SparseRows
from graphmarl.data.sparse_tensor import SparseBackedTensor
from graphmarl.envs.base import BatchedEnv, Frame
from graphmarl.ops.cpu.actions import compute_masked_argmax
from graphmarl.ops.weight_cache import assume_constant_weights
from graphmarl.runners.recorder import Recorder
from graphmarl.settings import Settings

MAX_ENVS = 4096
type Stats = dict[str, np.ndarray]  # each [episode]


def concatenate_stats(rollouts: list[Stats]) -> Stats:
    return {name: np.concatenate([stats[name] for stats in rollouts]) for name in rollouts[0]}


class RunnerSettings(Settings):
    batch_size_run: Annotated[int, Field(ge=1, le=MAX_ENVS)] | None = None
    """Episodes collected at once. With none, the environment or the learner chooses."""
    action_selector: str = "epsilon_greedy"
    """How agents explore."""


class ParallelRunner(Component):
    """Runs one episode in each of `batch_size_run` environments, in lockstep.

    Built as `Runner(settings, make_env, seed, action_selector)`, where `make_env(n_envs)` returns a `BatchedEnv`.
    """

    Settings: type[RunnerSettings] = RunnerSettings
    renamed_members: ClassVar = {"collect": "collect_episodes", "play": "run_episodes"}

    def __init__(
        self,
        settings: RunnerSettings,
        make_env: Callable[[int], BatchedEnv],
        seed: int,
        action_selector: ComponentSpec,
    ) -> None:
        assert settings.batch_size_run is not None
        self.n_envs = settings.batch_size_run
        self.env = make_env(self.n_envs)
        self.selector = action_selector.build()
        self.step_callback: Callable[[], None] = lambda: None  # may raise, to abandon the unfinished episodes
        self._rng, self._seed, self._step_count = np.random.default_rng(seed), seed, 0
        self._callers: dict[tuple[torch.device, bool], SeededCaller] = {}

    def collect_episodes(
        self, controller: BasicController, t_env: int, keep_outputs: bool = False
    ) -> tuple[list[Episode], Stats]:
        """Collect `n_envs` episodes, exploring as at step `t_env` of training."""
        episodes: list[Episode] = []
        return episodes, self.run_episodes(controller, self.n_envs, t_env, episodes, keep_outputs)

    def run_episodes(
        self,
        controller: BasicController,
        count: int,
        t_env: int | None,
        output_episodes: list[Episode] | None = None,
        keep_outputs: bool = False,
    ) -> Stats:
        """Run exactly `count` episodes, and append them to `output_episodes`. With no `t_env`, agents are greedy."""
        rollouts = []
        while count:
            recorder = None if output_episodes is None else Recorder(self.env.info, keep_outputs)
            n_envs = min(count, self.n_envs)
            stats = self._run_rollout(controller, n_envs, t_env, recorder)
            valid_indices = np.flatnonzero(~self.env.frame.discarded[:n_envs])
            if len(valid_indices):
                rollouts.append({name: values[valid_indices] for name, values in stats.items()})
                count -= len(valid_indices)
            if recorder and output_episodes is not None:
                output_episodes += recorder.build_episodes()
        return concatenate_stats(rollouts)

    @torch.inference_mode()
    @assume_constant_weights()
    def _run_rollout(
        self, controller: BasicController, count: int, t_env: int | None, recorder: Recorder | None
    ) -> Stats:
        env, device = self.env, next(controller.parameters()).device
        call_seeded = self._callers.setdefault((device, controller.training), SeededCaller(device))
        envs, returns, lengths = np.arange(count), np.zeros(count), np.zeros(count)
        actions, state = np.full((count, env.info.n_agents), NO_ACTION), None
        agent_metrics: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(count))
        self.step_callback()
        env.reset(envs)
        while True:
            frame = Frame(*[array.take(envs, axis=0) for array in env.frame])
            if (delivery_mask := controller.sample_delivery_mask(frame.adjacency.shape, self._rng)) is not None:
                frame.adjacency[~delivery_mask] = False
            obs = SparseRows.from_dense(frame.obs)
            observations = self._build_observations(frame, obs, actions, delivery_mask, device)
            outputs = call_seeded(derive_seed(self._seed, self._step_count), controller, observations, state)
            self._step_count += 1
            scores, avail_actions, state = outputs.scores.numpy(force=True), frame.avail_actions, outputs.state
            if recorder:
                recorder.add(envs, frame, obs, actions, delivery_mask, outputs)
            is_running = ~(frame.terminated | frame.truncated | frame.discarded)
            for name, rows in (*outputs.losses.items(), *outputs.metrics.items()):
                agent_metrics[name][envs] += rows.reshape(len(envs), -1).float().mean(1).numpy(force=True) * is_running
            if not is_running.all():
                if not is_running.any():
                    means = {name: totals / lengths.clip(min=1) for name, totals in agent_metrics.items()}
                    return means | {"return": returns, "ep_length": lengths} | env.episode_stats()
                envs, scores, avail_actions = envs[is_running], scores[is_running], avail_actions[is_running]
                state = state[torch.from_numpy(is_running)]
            if t_env is None:
                actions = compute_masked_argmax(scores, avail_actions)
            else:
                actions = self.selector.select(scores, avail_actions, t_env, self._rng).astype(np.int64, copy=False)
            self.step_callback()
            env.step(envs, actions)
            returns[envs] += env.frame.reward[envs].sum(axis=1) / env.info.reward_size
            lengths[envs] += 1

    def _build_observations(
        self,
        frame: Frame,
        obs: SparseRows,
        last_actions: np.ndarray,
        delivery_mask: np.ndarray | None,
        device: torch.device,
    ) -> Observations:
        agent_types = frame.agent_types.astype(np.int64) if self.env.info.n_episode_types else None
        is_cpu = device.type == "cpu"
        arrays = None if is_cpu else frame.obs, last_actions, frame.adjacency, frame.alive, delivery_mask, agent_types
        tensors: list[Any] = [None if array is None else torch.from_numpy(array).to(device) for array in arrays]
        if is_cpu:
            tensors[0] = SparseBackedTensor.wrap(obs, frame.alive.shape)
        return Observations(Packing.for_single_step(len(last_actions), device), *tensors)

    def state_dict(self) -> dict[str, Any]:
        return {"env": self.env.state_dict(), "rng": self._rng.bit_generator.state, "n_steps": self._step_count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self._rng.bit_generator.state, self._step_count = state["rng"], state["n_steps"]


class EpisodeRunnerSettings(RunnerSettings):
    batch_size_run: int = 1
    """Always 1."""

    @field_validator("batch_size_run")
    @classmethod
    def _validate_batch_size_run(cls, count: int) -> int:
        if count != 1:
            raise ValueError("does not suit runner=episode, which runs one episode at a time. Use runner=parallel")
        return count


class EpisodeRunner(ParallelRunner):
    """One episode at a time, as in PyMARL's default runner."""

    Settings = EpisodeRunnerSettings
