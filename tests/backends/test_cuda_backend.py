"""The CUDA backend against the CPU's. Without a GPU it runs on CPU tensors, with the same buffer and static shapes."""

import socket
import threading
import uuid
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.operation_inputs import Case, Sizes
from graphmarl.backends.cuda import episode_store
from graphmarl.backends.cuda.backend import CudaBackend
from graphmarl.backends.cuda.batch_indices import round_up_to_bucket
from graphmarl.backends.cuda.eager import EagerCudaBackend
from graphmarl.backends.cuda.server import GpuServer, get_server_address
from graphmarl.config.files import list_builtin_configs
from graphmarl.errors import GraphMarlError
from graphmarl.learners import maddpg
from graphmarl.learners.base import Schedule
from graphmarl.learners.q_learner import QLearner, QLoss
from graphmarl.ops import dispatch
from tests.helpers import INFO, add_agent_outputs, assert_close, get_tiny_settings, make_learner, random_episode

SCHEDULE = Schedule(progress=0.25, epsilon=0.1)


def make_episodes(lengths=(7, 5, 2, 19, 11) * 3, seed=0, info=INFO):
    rng = np.random.default_rng(seed)
    return [random_episode(rng, length, info, terminated=length != 5) for length in lengths]


def get_state(learner):
    """Return the tensors of the networks, the target networks and the optimizers."""
    state = learner.state_dict()
    return {key: value for key, value in state.items() if key != "buffer" and "target_cache" not in key}


def assert_same_round(expected_learner, actual_learner, episodes):
    episodes = add_agent_outputs(expected_learner, episodes) if expected_learner.needs_outputs else episodes
    expected = expected_learner.learn(episodes, SCHEDULE)
    assert actual_learner.learn(episodes, SCHEDULE) == pytest.approx(expected, rel=1e-4, abs=1e-5)
    assert_close(actual_learner.networks.state_dict(), expected_learner.networks.state_dict())


@pytest.fixture
def make_backend(device):
    backends = []

    def make_backend(server_name=None):
        backends.append(CudaBackend(0, device, server_name))
        return backends[-1]

    yield make_backend
    for backend in backends:
        backend.close()


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        *((name, {}) for name in list_builtin_configs("algs")),
        ("graphcomm", {"td_lambda": 0.6, "message_delay": 2, "lr_anneal": 1}),
        ("qmix", {"rnn_hidden_dim": 24, "hypernet_layers": 1}),
    ],
)
def test_metrics_and_gradients_equal_the_cpu_backends(algorithm, settings, make_backend, monkeypatch):
    """So filler rows change neither. Adam's first moments sum the gradients, and its large eps damps rounding."""
    monkeypatch.setattr(maddpg, "sample_gumbel_noise", torch.zeros_like)  # noise depends on the device and the shape
    settings = get_tiny_settings(algorithm) | {"optimizer": "adam", "optim_eps": 1} | settings
    cpu, cuda = (make_learner(algorithm, backend=backend, **settings) for backend in (None, make_backend()))
    assert_same_round(cpu, cuda, make_episodes())
    assert cpu.n_updates > 0
    assert_same_round(cpu, cuda, make_episodes((3, 17, 9, 20, 18, 1, 20, 16), seed=1))
    assert_close(get_state(cuda), get_state(cpu))
    assert not cuda.backend.notes


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("graphcomm", {"optimizer": "soap"}), ("coma", {}), ("sga", {}), ("tarmac", {})]
)
def test_the_eager_backend_equals_the_cpu_backend(algorithm, settings, device):
    settings = get_tiny_settings(algorithm) | {"optim_eps": 1} | settings
    cpu, eager = (
        make_learner(algorithm, backend=backend, **settings) for backend in (None, EagerCudaBackend(0, device))
    )
    assert_same_round(cpu, eager, make_episodes())


@pytest.mark.parametrize("width", [16, 24])
def test_the_eager_backends_gru_equals_the_reference(width, device):
    case, results = Case("gru", Sizes(lengths=(3, 2), filler_steps=0, agent_count=2, width=width), device), []
    for name in ("cuda_eager", "reference"):
        with dispatch.force_implementation(name):
            results.append(case.compute_results())
    assert_close(*results)


@pytest.mark.parametrize("optimizer", ["rmsprop", "muon", "soap"])
def test_optimizers_follow_the_cpu_backends(optimizer, make_backend):
    settings = get_tiny_settings("qmix") | {
        "optimizer": optimizer,
        "optim_eps": 1,
        "lr": 1e-4,
        "updates_per_episode": 2,
    }
    cpu, cuda = (make_learner("qmix", backend=backend, **settings) for backend in (None, make_backend()))
    assert_same_round(cpu, cuda, make_episodes())


def test_the_ring_wraps_and_grows_without_losing_an_episode(make_backend, monkeypatch):
    monkeypatch.setattr(episode_store, "EPISODES_PER_CHUNK", 2)
    settings = {"batch_size": 4, "buffer_size": 5, "optim_eps": 1, "updates_per_episode": 0.5}
    cpu, cuda = (make_learner("vdn", backend=backend, **settings) for backend in (None, make_backend()))
    first_rows = []
    for seed, length in enumerate([2] * 10 + [9, 20, 20, 1, 20, 20]):
        episodes = make_episodes([length, 1 + length // 2], seed)
        assert_same_round(cpu, cuda, episodes)
        first_rows.append(cuda.backend._store.first_rows[episodes[0]])
    assert 0 in first_rows[1:10]
    assert len(cuda.backend._store.first_rows) <= 9


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("graphcomm", {}), ("qmix", {"optimizer": "soap"}), ("maddpg", {}), ("coma", {})]
)
def test_a_restored_learner_continues_exactly(algorithm, settings, make_backend):
    original, restored = (
        make_learner(algorithm, backend=make_backend(), **get_tiny_settings(algorithm) | settings) for _ in "ab"
    )
    original.learn(make_episodes(), SCHEDULE)
    restored.load_state_dict(original.state_dict())
    episodes = make_episodes(seed=1)
    assert restored.learn(episodes, SCHEDULE) == original.learn(episodes, SCHEDULE)
    assert_close(get_state(restored), get_state(original), tolerance=0)


def test_a_checkpoint_moves_between_the_backends(make_backend):
    settings = get_tiny_settings("qmix") | {"optim_eps": 1}
    learners = [make_learner("qmix", backend=backend, **settings) for backend in (None, make_backend(), None)]
    for seed in range(2):
        learners[seed].learn(make_episodes(seed=seed), SCHEDULE)
        learners[seed + 1].load_state_dict(learners[seed].state_dict())
    assert_same_round(learners[2], learners[1], make_episodes(seed=2))


def test_a_transposed_buffer_is_supported(make_backend):
    learner = make_learner("vdn", backend=make_backend(), batch_size=4, target_update_interval=1000)
    learner.networks.mixer.register_buffer("table", torch.arange(6).view(2, 3).T)
    learner.learn(make_episodes(), SCHEDULE)
    assert learner.networks.mixer.table.tolist() == [[0, 3], [1, 4], [2, 5]]


class SynchronizingLoss(QLoss):
    def forward(self, batch):
        terms = super().forward(batch)
        return terms | {"loss": terms["loss"] * (batch.epsilon.item() > 0)}


def test_a_loss_that_cannot_be_captured_runs_eagerly_and_says_why(make_backend, monkeypatch):
    monkeypatch.setattr(QLearner, "loss_class", SynchronizingLoss)
    settings = get_tiny_settings("qmix") | {"optim_eps": 1}
    cpu, cuda = (make_learner("qmix", backend=backend, **settings) for backend in (None, make_backend()))
    assert_same_round(cpu, cuda, make_episodes())
    (note,) = cuda.backend.notes
    assert "SynchronizingLoss runs without a CUDA graph" in note
    assert ".item()" in note


@pytest.fixture
def server_name(device):
    name = f"graphmarl-test-{uuid.uuid4().hex}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(get_server_address(name))
        listener.listen()
        server = GpuServer(listener, device)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield name
        server.shutdown()


def test_runs_on_a_server_equal_local_ones_and_survive_anothers_divergence(make_backend, server_name):
    local, remote, diverging = (
        make_learner("graphcomm", backend=make_backend(name), **get_tiny_settings("graphcomm"))
        for name in (None, server_name, server_name)
    )
    for seed in range(2):
        episodes = make_episodes(seed=seed)
        assert remote.learn(episodes, SCHEDULE) == local.learn(episodes, SCHEDULE)
        with pytest.raises(GraphMarlError, match="diverged"):
            diverging.learn([replace(episode, reward=episode.reward * np.inf) for episode in episodes], SCHEDULE)
    assert_close(get_state(remote), get_state(local), tolerance=0)
    assert all(parameter.isfinite().all() for parameter in diverging.networks.parameters())


def test_a_network_that_cannot_be_pickled_runs_in_its_own_process(make_backend, server_name):
    learner = make_learner("vdn", backend=make_backend(server_name), **get_tiny_settings("vdn"))
    learner.networks.mixer.activation = lambda x: x
    assert learner.learn(make_episodes(), SCHEDULE)["updates"] == 12
    assert "cannot be pickled" in learner.backend.notes[0]


@given(st.integers(1, 10**6))
def test_buckets_waste_at_most_an_eighth(count):
    assert count <= round_up_to_bucket(count, 4) <= max(count * 9 / 8, count + 7)
