import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence

from benchmarks.padded import pad
from graphmarl.data.buffer import ReplayBuffer
from graphmarl.data.packing import Packing
from graphmarl.data.sparse import SparseRows
from graphmarl.data.sparse_tensor import get_sparse_form
from graphmarl.errors import ConfigError
from graphmarl.ops.linear import build_agent_inputs, sparse_input_linear
from tests.helpers import INFO, make_batch, random_episode, unpack

seeds = st.integers(0, 2**31)
lengths = st.lists(st.integers(1, 9), min_size=1, max_size=6).map(lambda values: sorted(values, reverse=True))


@given(seeds, st.sampled_from([0, 0.4, 1]), st.sampled_from([7, 40_000]))
def test_sparse_rows_lose_nothing(seed, density, width):
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=(rows, width)) * (rng.random((rows, width)) < density) for rows in (3, 1, 5)]
    joined, order = SparseRows.concatenate([SparseRows.from_dense(array) for array in arrays]), rng.permutation(9)
    np.testing.assert_array_equal(
        joined.take_groups(order).compact().to_dense(), np.concatenate(arrays, dtype=np.float32)[order]
    )
    assert len(joined.values) == np.count_nonzero(np.concatenate(arrays))


def test_sparse_rows_work_up_to_their_limit_and_are_rejected_past_it():
    row = np.ones((1, 2**16), np.float32)
    np.testing.assert_array_equal(SparseRows.from_dense(row).to_dense(), row)
    with pytest.raises(ConfigError, match="limit is 65,536"):
        SparseRows.from_dense(np.ones((1, 2**16 + 1)))


@given(lengths)
def test_packing_is_torchs(lengths):
    sequences, packing = [torch.randn(length, 2) for length in lengths], Packing.from_lengths(lengths)
    expected = pack_sequence(sequences)
    assert list(packing.batch_sizes) == expected.batch_sizes.tolist()
    assert all(map(torch.equal, unpack(packing, expected.data), sequences, strict=True))
    assert torch.equal(packing.select_last(expected.data), torch.stack([sequence[-1] for sequence in sequences]))


def test_unsorted_sequences_are_rejected():
    with pytest.raises(ValueError, match="decreasing order"):
        Packing.from_lengths([2, 3])


@given(seeds, lengths)
def test_a_transition_joins_consecutive_rows_of_one_episode(seed, lengths):
    rng = np.random.default_rng(seed)
    episodes = [random_episode(rng, length, terminated=rng.random() < 0.5) for length in lengths]
    batch, padded = make_batch(episodes), pad(episodes)
    is_transition = batch.is_transition
    indices = batch.packing.sequence[is_transition], batch.packing.time[is_transition]
    assert is_transition.sum() == sum(lengths)
    assert torch.equal(batch.packing.select_next(batch.state)[is_transition], padded.state[:, 1:][indices])
    for name in ("state", "actions", "reward", "terminated"):
        np.testing.assert_array_equal(getattr(batch, name)[is_transition], getattr(padded, name)[indices])
    assert batch.avail_actions.gather(2, batch.actions[..., None]).all()


def test_a_sparse_backed_tensor_behaves_as_its_dense_values():
    episode, table = random_episode(np.random.default_rng(0), 5), torch.ones(INFO.state_size + 1, 16)
    state, expected = make_batch([episode]).state, episode.state.to_dense()
    assert isinstance(state, torch.Tensor)
    assert (state.shape, len(state), state.dtype) == (expected.shape, 6, torch.float32)
    assert torch.equal(torch.cat([state, 2 * state], dim=1), torch.cat([expected, 2 * expected], dim=1))
    assert torch.equal(state.dense("cpu"), expected)
    state[:, 1:] = 0
    assert torch.equal(sparse_input_linear(state, table), (expected[:, :1] + 1).expand(-1, 16))


@given(seeds, st.booleans(), st.booleans())
def test_agent_inputs_are_the_observation_and_two_one_hots(seed, with_last_action, with_id):
    episode = random_episode(np.random.default_rng(seed), 12)
    observations = make_batch([episode]).observations
    inputs = build_agent_inputs(observations.obs, observations.last_actions, INFO.n_actions, with_last_action, with_id)
    assert len(get_sparse_form(inputs)[0]) <= episode.alive.sum() + 2 * INFO.n_agents
    last_actions = np.concatenate([np.zeros((1, 4, 6)), np.eye(6)[episode.actions]])
    arrays = [
        episode.obs.to_dense().view(13, 4, -1),
        *[last_actions] * with_last_action,
        *[np.tile(np.eye(4), (13, 1, 1))] * with_id,
    ]
    np.testing.assert_array_equal(inputs.numpy(), np.concatenate(arrays, axis=2))


def test_the_buffer_keeps_the_latest_episodes_and_samples_them_evenly():
    rng, buffer = np.random.default_rng(0), ReplayBuffer(capacity=5, seed=0)
    episodes = [random_episode(rng, length) for length in range(1, 9)]
    for episode in episodes:
        buffer.add(episode)
    samples = [[len(episode) for episode in buffer.sample(3)] for _ in range(1000)]
    assert all(len(set(sample)) == 3 for sample in samples)
    assert np.bincount(np.ravel(samples)) == pytest.approx([0] * 4 + [600] * 5, rel=0.1)
    assert buffer.nbytes == sum(episode.nbytes for episode in episodes[3:])
