"""Who influences whom, and when."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.data.batch import Observations
from graphmarl.data.graph import Graph
from graphmarl.data.packing import Packing
from graphmarl.data.sparse import SparseRows
from graphmarl.registry import AGENTS
from tests.helpers import (
    assert_close,
    make_batch,
    make_info_with_types,
    make_learner,
    make_trainer,
    random_episode,
    run_controller,
    unpack,
)

N = 6
TEAM = make_info_with_types(*[0] * N)
COMMUNICATING_AGENTS = [name for name in AGENTS if AGENTS[name].communicates]


def make_episode(adjacency, delivery_mask=None):
    """`adjacency` is [time, receiver, sender]."""
    rng = np.random.default_rng(0)
    episode = random_episode(rng, len(adjacency) - 1, TEAM)
    obs = SparseRows.from_dense(rng.normal(size=(len(adjacency), N, TEAM.obs_size)))
    return replace(
        episode, obs=obs, adjacency=adjacency, alive=np.ones_like(episode.alive), delivery_mask=delivery_mask
    )


def measure_influence(controller, episode, time=0):
    """[time, receiver, sender]: whose scores change with each sender's observation at `time`."""

    def scores(obs):
        return run_controller(controller, replace(episode, obs=SparseRows.from_dense(obs))).features

    obs = episode.obs.to_dense().numpy().reshape(-1, N, TEAM.obs_size)
    perturbations = 3 * np.eye(len(obs))[time, :, None, None] * np.eye(N)[:, None, :, None]
    return np.stack(
        [(scores(obs + perturbation) != scores(obs)).any(dim=2).numpy() for perturbation in perturbations], axis=2
    )


def make_controller(algorithm, **settings):
    return make_learner(algorithm, TEAM, **settings).networks.controller


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("sga", {}), ("sga", {"soft_gate": False}), ("transfer", {}), ("dgn", {})]
)
@given(seed=st.integers(0, 2**31), layers=st.integers(0, 4))
def test_influence_travels_exactly_along_directed_paths_of_at_most_l_edges(algorithm, settings, seed, layers):
    adjacency = (np.random.default_rng(seed).random((N, N)) < 0.22) & ~np.eye(N, dtype=bool)
    controller = make_controller(algorithm, comm_layers=layers, **settings)
    reachable = np.linalg.matrix_power(adjacency | np.eye(N, dtype=bool), layers)
    np.testing.assert_array_equal(measure_influence(controller, make_episode(np.stack([adjacency] * 2)))[0], reachable)


def test_a_delayed_message_takes_its_delay_over_each_hop_on_the_graph_of_its_sending():
    adjacency = np.zeros((7, N, N), bool)
    adjacency[1, 1, 0] = adjacency[3, 2, 1] = True  # 0 -> 1 at time 1, and on to 2 as soon as it has arrived
    adjacency[3, 4, 0] = adjacency[1, 5, 1] = True  # too late for the first hop, and too early for the second
    influenced = measure_influence(make_controller("sga", message_delay=2), make_episode(adjacency), time=1)[..., 0]
    assert np.argwhere(influenced).tolist() == [[1, 0], [3, 1], [5, 2]]


@pytest.mark.parametrize("agent", COMMUNICATING_AGENTS)
def test_a_delay_of_3_arrives_3_steps_later(agent):
    episode, first_times = make_episode(np.tile(~np.eye(N, dtype=bool), (7, 1, 1))), []
    for delay in (0, 3):
        influenced = measure_influence(make_controller("graphcomm", agent=agent, message_delay=delay), episode, time=1)
        assert influenced[1].diagonal().all()
        first_times.append(influenced.argmax(axis=0)[~np.eye(N, dtype=bool)])
    # TarMAC's messages come from the previous state.
    assert (first_times[0] == (2 if agent == "tarmac_rnn" else 1)).all()
    assert (first_times[1] == first_times[0] + 3).all()


@pytest.mark.parametrize("agent", COMMUNICATING_AGENTS)
def test_acting_step_by_step_equals_replay_with_dropped_and_delayed_messages(agent):
    controller, rng = (
        make_controller("graphcomm", agent=agent, message_delay=2, message_drop=0.3),
        np.random.default_rng(0),
    )
    episode = random_episode(rng, 7, TEAM)
    delivery_mask = rng.random(episode.adjacency.shape) < 0.7
    episode = replace(episode, adjacency=episode.adjacency & delivery_mask, delivery_mask=delivery_mask)
    observations, state = make_batch([episode]).observations, None
    for time, expected in enumerate(controller(observations).scores):
        names = "obs", "last_actions", "adjacency", "alive", "delivery_mask"
        fields = (getattr(observations, name)[time : time + 1] for name in names)
        scores, _, state, *_ = controller(Observations(Packing.from_lengths([1]), *fields), state)
        assert_close(scores[0], expected)


@pytest.mark.parametrize("delay", [0, 1])
def test_graphcomms_relations_follow_each_episodes_unit_types(delay):
    """An episode's scores equal those of a team whose fixed types are that episode's."""
    episode_types, info = [(0, 1, 2, 2, 1, 0), (2, 2, 0, 1, 0, 0)], replace(TEAM, n_episode_types=3)
    controller = make_learner("graphcomm", info, message_delay=delay).networks.controller
    episode = make_episode(np.zeros((3, N, N), bool))
    batch = make_batch([replace(episode, agent_types=np.tile(np.int16(types), (3, 1))) for types in episode_types])
    scores = unpack(batch.packing, controller(batch.observations).scores)
    assert not torch.allclose(*scores, atol=1e-3)
    for types, actual in zip(episode_types, scores, strict=True):
        fixed_controller = make_learner(
            "graphcomm", make_info_with_types(*types), message_delay=delay
        ).networks.controller
        fixed_controller.load_state_dict(controller.state_dict())
        assert_close(actual, run_controller(fixed_controller, episode).scores)


@pytest.mark.parametrize("layers", ["both", "reversed", "implicit", "explicit"])
def test_graphcomm_is_delayed_in_each_layer(layers):
    everyone = np.tile(~np.eye(N, dtype=bool), (5, 1, 1))
    influenced = measure_influence(
        make_controller("graphcomm", message_delay=2, graph_layers=layers), make_episode(everyone)
    )[:, 1, 0]
    assert influenced.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(("layers", "reaches_far_agents"), [("implicit", False), ("explicit", True), ("both", True)])
def test_graphcomms_ablations_keep_one_layer(layers, reaches_far_agents):
    adjacency = np.zeros((2, N, N), bool)
    adjacency[:, 1, 0] = True
    influenced = measure_influence(make_controller("graphcomm", graph_layers=layers), make_episode(adjacency))[0, :, 0]
    assert influenced.tolist() == [True, True, *[reaches_far_agents] * 4]


@pytest.mark.parametrize(("layers", "receivers"), [("both", [0, 1, 3, 4]), ("reversed", [0, 1, 2, 3])])
def test_a_message_is_passed_on_only_in_the_order_of_graphcomms_layers(layers, receivers):
    table, adjacency = np.full((N, N), -1), np.zeros((2, N, N), bool)
    table[1, 0], adjacency[:, 2, 1] = 0, True  # 0 -> 1 in the explicit layer, and on to 2 in the implicit one
    adjacency[:, 3, 0], table[4, 3] = True, 0  # 0 -> 3 -> 4, the other way round
    controller = make_controller("graphcomm", graph_layers=layers, relations=str(table.tolist()))
    assert np.flatnonzero(measure_influence(controller, make_episode(adjacency))[0, :, 0]).tolist() == receivers


def test_graphcomms_skip_adds_the_agents_own_state():
    skipping, plain = (make_controller("graphcomm", graph_skip=skip).agent for skip in (True, False))
    plain.load_state_dict(skipping.state_dict())
    hidden = torch.randn(2, N, plain.feature_size, generator=torch.Generator().manual_seed(0))
    graph = Graph(~torch.eye(N, dtype=torch.bool).repeat(2, 1, 1), torch.ones(2, N, dtype=torch.bool))
    torch.testing.assert_close(skipping.communicate(hidden, graph) - plain.communicate(hidden, graph), hidden)


def test_a_dropped_message_misses_the_explicit_layer_too():
    delivery_mask = np.random.default_rng(0).random((2, N, N)) < 0.5
    influenced = measure_influence(
        make_controller("graphcomm"), make_episode(np.zeros_like(delivery_mask), delivery_mask)
    )[0]
    np.testing.assert_array_equal(influenced, delivery_mask[0] | np.eye(N, dtype=bool))


def test_a_users_relations_decide_whose_messages_arrive():
    table = np.random.default_rng(0).integers(-1, 2, (N, N))
    controller = make_controller("graphcomm", graph_layers="explicit", relations=str(table.tolist()))
    influenced = measure_influence(controller, make_episode(np.zeros((2, N, N), bool)))[0]
    np.testing.assert_array_equal(influenced, (table >= 0) | np.eye(N, dtype=bool))


def test_messages_are_dropped_at_their_rate_and_stored_as_they_were_used():
    settings = {"env_args": {"comm_range": 100, "max_neighbours": 5}, "batch_size_run": 8, "message_drop": 0.25}
    trainer = make_trainer("sga", "formation", **settings)
    for episode in trainer.runner.collect_episodes(trainer.controller, 0)[0]:
        np.testing.assert_array_equal(episode.adjacency, episode.delivery_mask & ~np.eye(N, dtype=bool))
        assert episode.delivery_mask.mean() == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("fault", [{"test_message_drop": 1}, {"test_message_delay": 3}])
def test_faults_can_be_for_tests_only(fault):
    faultless, faulty = (
        make_trainer("sga", "formation", batch_size_run=4, test_nepisode=4, **each) for each in ({}, fault)
    )
    assert (faultless.run_test()["return"] != faulty.run_test()["return"]).any()
    np.testing.assert_equal(faultless.run_iteration(), faulty.run_iteration())


def test_a_delay_passes_gradients_back_to_the_sender():
    controller, episode = (
        make_controller("sga", message_delay=1),
        make_episode(np.tile(~np.eye(N, dtype=bool), (3, 1, 1))),
    )
    encoded = []
    controller.agent.encoder.register_forward_hook(lambda _, __, out: encoded.append(out))
    (gradient,) = torch.autograd.grad(run_controller(controller, episode).features[1, 0].sum(), encoded)
    assert gradient.view(3, N, -1).any(dim=2).tolist() == [[False] + [True] * 5, [True] + [False] * 5, [False] * 6]
