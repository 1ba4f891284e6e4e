import subprocess
import sys

import numpy as np
import pytest
import torch

from graphmarl import SMACSim
from graphmarl.errors import ConfigError, GraphMarlError
from tests.helpers import CHECKOUT


def select_focus_fire_actions(env):
    """The first enemy in range, or else east; an agent that can do neither takes its first action."""
    return [
        next(a for a in (*range(6, env.n_actions), 4, 1, 0) if available[a]) for available in env.get_avail_actions()
    ]


def test_pymarl_loop_runs_with_consistent_statistics():
    env, wins = SMACSim(map_name="3m", seed=0, difficulty="7", obs_own_health=True, replay_dir="", debug=False), 0
    assert env.get_stats()["win_rate"] == 0
    for _ in range(20):
        obs, state = env.reset()
        assert (len(obs), obs[0].shape, obs[0].dtype, state.shape) == (3, (30,), np.float32, (48,))
        total, done = 0, False
        while not done:
            reward, done, info = env.step(torch.tensor(select_focus_fire_actions(env)))
            total += reward
        assert set(info) == {"battle_won", "dead_allies", "dead_enemies"}
        assert (total == pytest.approx(20)) == info["battle_won"]
        wins += info["battle_won"]
    assert 0 < wins < 20
    assert env.get_stats() | {"battles_won": wins, "battles_game": 20, "win_rate": wins / 20} == env.get_stats()


def test_env_info_matches_smac():
    assert SMACSim("2s3z").get_env_info() == {
        "state_shape": 120,
        "obs_shape": 80,
        "n_actions": 11,
        "n_agents": 5,
        "episode_limit": 120,
        "agent_features": ["health", "energy/cooldown", "rel_x", "rel_y", "shield", "type_0", "type_1"],
        "enemy_features": ["health", "rel_x", "rel_y", "shield", "type_0", "type_1"],
    }


def test_returned_arrays_are_copies():
    env = SMACSim(seed=0)
    obs, state = env.reset()
    copies = np.array(obs), state.copy()
    env.step([2, 3, 4])
    np.testing.assert_equal((np.array(obs), state), copies)
    np.testing.assert_array_equal(env.get_obs_agent(1), env.get_obs()[1])
    assert env.get_avail_agent_actions(1) == env.get_avail_actions()[1] == [0, 1, 1, 1, 1, 1, 0, 0, 0]


def test_visibility_agrees_with_the_observations():
    env = SMACSim(seed=0)
    env.reset()
    for _ in range(12):
        env.step(select_focus_fire_actions(env))
        distances = np.array(env.get_obs())[:, 5:29:5]  # three enemies, then two allies
        visible = env.get_visibility_matrix()
        np.testing.assert_array_equal(visible[:, 3:], distances[:, :3] > 0)
        np.testing.assert_array_equal(visible[:, :3].sum(1), (distances[:, 3:] > 0).sum(1))


def test_a_time_limit_is_reported_only_for_continuing_episodes():
    for continuing in (False, True):
        env = SMACSim(seed=0, step_mul=1, continuing_episode=continuing)
        env.reset()
        steps = [env.step([1, 1, 1]) for _ in range(60)]
        assert [done for _, done, _ in steps] == [False] * 59 + [True]
        assert ("episode_limit" in steps[-1][2], env.get_stats()["timeouts"]) == (continuing, 1)


def test_invalid_use_raises_descriptive_errors():
    with pytest.raises(ConfigError, match="Did you mean 'MMM2'"):
        SMACSim("mmm2")
    with pytest.raises(ConfigError, match="Did you mean 'reward_win'"):
        SMACSim(reward_wins=1)
    with pytest.raises(ConfigError, match="seed"):
        SMACSim(seed=-1)
    env = SMACSim()
    with pytest.raises(GraphMarlError, match="reset"):
        env.step([1, 1, 1])
    env.reset()
    with pytest.raises(AssertionError, match="Agent 0 cannot"):
        env.step([8, 1, 1])
    with pytest.raises(ValueError, match="Expected 3 actions"):
        env.step([1, 1])


def test_smacsim_does_not_import_torch():
    code = "import sys, graphmarl; graphmarl.SMACSim().reset(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT / "src", check=False).returncode == 0
