import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.data.packing import Packing
from graphmarl.ops.returns import compute_lambda_returns
from tests.helpers import assert_close, unpack


def forward_view(reward, discount, next_values, td_lambda):
    """The definition: a weighted mean of n-step returns, with the rest of the weight on the longest."""
    returns = torch.zeros_like(next_values)
    for start in range(len(reward)):
        earned, scale = 0, 1
        for time in range(start, len(reward)):
            earned, scale = earned + scale * reward[time], scale * discount[time]
            weight = td_lambda ** (time - start) * (1 if time == len(reward) - 1 else 1 - td_lambda)
            returns[start] += weight * (earned + scale * next_values[time])
    return returns


@given(st.integers(0, 2**31), st.lists(st.integers(1, 8), min_size=1, max_size=5), st.sampled_from([0, 0.3, 0.8, 1]))
def test_lambda_returns_equal_their_definition(seed, lengths, td_lambda):
    torch.manual_seed(seed)
    packing = Packing.from_lengths([length + 1 for length in sorted(lengths, reverse=True)])
    is_last_transition = packing.time == packing.lengths[packing.sequence] - 2
    terminated = is_last_transition[:, None] & (torch.rand(len(packing), 1) < 0.5)
    tensors = torch.randn(len(packing), 1), 0.9 * ~terminated, torch.randn(len(packing), 3)
    expected = [
        forward_view(reward[:-1], discount[:-1], values[1:], td_lambda)
        for reward, discount, values in zip(*(unpack(packing, rows) for rows in tensors), strict=True)
    ]
    returns = compute_lambda_returns(*tensors, packing, td_lambda)
    assert_close([rows[:-1] for rows in unpack(packing, returns)], expected)


def test_a_truncated_episode_bootstraps_from_its_last_value():
    ones, values = torch.ones(3, 1), torch.tensor([[2.0], [4.0], [8.0]])
    returns = compute_lambda_returns(ones, ones / 2, values, Packing.from_lengths([3]), td_lambda=0.5)
    assert returns[:2].ravel().tolist() == pytest.approx([1 + (4 + 5) / 4, 1 + 8 / 2])
