"""Settings of HPN, TarMAC, CommNet and QPLEX that no shipped file has, on both backends."""

import contextlib

import pytest

from graphmarl.backends.cuda.backend import CudaBackend
from tests.backends.test_cuda_backend import assert_same_round, make_episodes
from tests.helpers import get_tiny_settings, make_learner


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("graphcomm", {"entity_layers": True, "hpn_head_num": 2}),
        ("tarmac", {"message_delay": 2}),
        ("commnet", {"message_delay": 1, "comm_rounds": 2}),
        ("qplex", {"adv_hypernet_layers": 3}),
    ],
)
def test_the_cuda_backend_captures_the_update_and_equals_the_cpus(algorithm, settings, device):
    settings = (
        get_tiny_settings(algorithm) | {"optimizer": "adam", "optim_eps": 1, "updates_per_episode": 0.25} | settings
    )
    with contextlib.closing(CudaBackend(0, device)) as backend:
        cpu, cuda = (make_learner(algorithm, backend=each, **settings) for each in (None, backend))
        assert_same_round(cpu, cuda, make_episodes())
    assert cpu.n_updates > 0
    assert not backend.notes
