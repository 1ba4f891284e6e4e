"""Builders that several test files share."""

import multiprocessing
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import graphmarl
from benchmarks.simulator import sample_random_actions
from graphmarl.backends.cpu.backend import CpuBackend
from graphmarl.backends.cpu.batches import build_batch
from graphmarl.config.load import load_config
from graphmarl.data.episode import Episode
from graphmarl.data.sparse import SparseRows
from graphmarl.data.table import Sample
from graphmarl.envs.base import EnvInfo
from graphmarl.envs.entities import EntityLayout
from graphmarl.learners.base import LearnerContext, Schedule
from graphmarl.training.runtime import resolve_config
from graphmarl.training.trainer import Trainer

CHECKOUT = Path(__file__).parents[1]

# No two sizes are equal, so that a swapped axis cannot go unnoticed.
INFO = EnvInfo(
    n_agents=4,
    n_actions=6,
    obs_size=9,
    state_size=13,
    episode_limit=20,
    agent_types=(0, 1, 1, 2),
    agent_state_size=3,
    entity_layout=EntityLayout(1, 2, 2, 3, 1, 1, 4, healer_types=(2,)),
)


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, check_device=False)


def wait_until(condition):
    """Poll `condition` for up to 30 s, and return its last value."""
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def random_episode(rng, length, info=INFO, terminated=True):
    """An episode in which agents die, lose edges, and have some unavailable actions."""
    agents = (length + 1, info.n_agents)
    alive = np.arange(length + 1)[:, None] < rng.integers(1, 2 * length + 1, info.n_agents)
    available = (rng.random((*agents, info.n_actions)) < 0.6) & alive[..., None]
    available[..., 0], available[..., 1] = ~alive, alive
    edges = (rng.random((*agents, info.n_agents)) < 0.5) & alive[:, None] & alive[..., None]

    def features(*shape):
        return rng.normal(size=shape) * (rng.random(shape) < 0.6)

    return Episode(
        obs=SparseRows.from_dense(features(*agents, info.obs_size) * alive[..., None]),
        state=SparseRows.from_dense(features(length + 1, info.state_size)),
        avail_actions=available,
        adjacency=edges & ~np.eye(info.n_agents, dtype=bool),
        alive=alive,
        actions=sample_random_actions(available, rng)[:-1].astype(np.int16),
        reward=rng.random((length, info.reward_size), np.float32),
        terminated=terminated,
    )


def make_batch(episodes, **sample_options):
    return build_batch(Sample(episodes, **sample_options).sort_episodes(), Schedule()).batch


def run_controller(controller, episode):
    return controller(make_batch([episode]).observations)


def unpack(packing, rows):
    """Split [step, ...] rows into a [time, ...] tensor for each sequence."""
    return [rows[packing.sequence == sequence] for sequence in range(len(packing.lengths))]


def pack(sequences):
    return torch.nn.utils.rnn.pack_sequence(sequences).data


def add_agent_outputs(learner, episodes):
    """Return the episodes with the outputs that the learner's agents would have acted on."""
    outputs = [run_controller(learner.networks.controller, episode)._asdict() for episode in episodes]
    arrays = [{name: output[name].numpy(force=True) for name in ("scores", "features")} for output in outputs]
    return [replace(episode, outputs=output) for episode, output in zip(episodes, arrays, strict=True)]


def make_learner(algorithm, info=INFO, backend=None, threads=1, **overrides):
    config = load_config(algorithm, "sc2sim", overrides)
    torch.manual_seed(0)
    context = LearnerContext(backend or CpuBackend(0, threads), seed=0)
    return config.learner.build(info, config.mac.build(info), context)


def compute_gradients(learner, episodes):
    """Set the gradients of a replay learner's loss on `episodes`, and return its metrics."""
    return learner.backend.compute_gradients(learner.update, Sample(episodes))


def make_trainer(algorithm, env_config="sc2sim", **overrides):
    return Trainer(resolve_config(load_config(algorithm, env_config, {"seed": 1, "threads": 1} | overrides)))


def make_info_with_types(*agent_types):
    return replace(INFO, n_agents=len(agent_types), agent_types=agent_types)


def get_tiny_settings(algorithm):
    """Settings under which an algorithm makes several updates in a few hundred steps."""
    declared = load_config(algorithm, "sc2sim").as_dict()
    small = {
        "batch_size": 4,
        "target_update_interval": 5,
        "critic_target_interval": 50,
        "rollout_steps": 100,
        "minibatch_steps": 50,
    }
    intervals = dict.fromkeys(("test_interval", "log_interval", "runner_log_interval", "learner_log_interval"), 200)
    run = {"t_max": 600, "batch_size_run": 3, "test_nepisode": 2, "seed": 1}
    return run | intervals | {key: value for key, value in small.items() if key in declared}


def linear(layer, x):
    """A SparseLinear on dense rows."""
    return x @ layer.table[:-1] + layer.table[-1]


def curves(run):
    """Every metric that does not depend on the clock."""
    return {
        name: (curve["steps"], curve["values"]) for name, curve in run.metrics.items() if name != "steps_per_second"
    }


def weights(run):
    return torch.load(run.weights, weights_only=True)["weights"]


def start_process(function, *arguments, **keywords):
    """Start a call in a process that can be killed. A fork server spares each the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.helpers", "graphmarl.training.run", "scipy.stats"])
    process = context.Process(target=function, args=arguments, kwargs=keywords, daemon=True)
    process.start()
    return process


def call_at_step(monkeypatch, step, action):
    """Call `action` once, in the first round of training that starts at or after `step`."""
    run_iteration = Trainer.run_iteration

    def run_iteration_after_action(trainer):
        if trainer.t_env >= step:
            monkeypatch.setattr(Trainer, "run_iteration", run_iteration)
            action()
        return run_iteration(trainer)

    monkeypatch.setattr(Trainer, "run_iteration", run_iteration_after_action)


def train_until(step, number, *arguments):
    """Train, and send this process a signal on the way."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        call_at_step(monkeypatch, step, lambda: os.kill(os.getpid(), number))
        graphmarl.train(*arguments, quiet=True)
