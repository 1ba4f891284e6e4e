import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.fidelity import teams
from benchmarks.simulator import create_simulator, sample_random_actions
from graphmarl.envs.smac.records import STOP
from graphmarl.envs.smac.scenario import list_map_names
from graphmarl.envs.smacv2.scenarios import STANDARD_MAP_NAMES
from graphmarl.errors import UnavailableActionError

FIRST_ENV = np.array([0])
SIZES = json.loads((Path(__file__).parents[1] / "data" / "smac" / "sizes.json").read_bytes())


def make_simulator(n_envs=1, seed=0, map_name="3m", **env_args):
    simulator = create_simulator(map_name, n_envs, seed, **env_args)
    simulator.reset(np.arange(n_envs))
    return simulator


def run_to_completion(simulator, rng):
    """Yield the battles that have just stepped, until all have ended."""
    envs = np.arange(len(simulator.units))
    while len(envs):
        simulator.step(envs, sample_random_actions(simulator.frame.avail_actions[envs], rng))
        yield envs
        envs = envs[~(simulator.frame.terminated | simulator.frame.truncated)[envs]]


@pytest.mark.parametrize("map_name", list_map_names())
def test_sizes_match_smac(map_name):
    simulator = make_simulator(map_name=map_name)
    info = simulator.info
    assert [
        info.n_agents,
        info.n_actions,
        info.obs_size,
        info.state_size,
        info.episode_limit,
        simulator.max_reward,
    ] == SIZES[map_name]


def test_map_names_match_smac():
    assert set(list_map_names()) == set(SIZES)


@pytest.mark.parametrize(
    ("map_name", "positions"),
    [
        ("3m", [(9, 15.3115), (9, 16), (9.6885, 16)]),
        ("2s3z", [(9, 14.8115), (9, 16), (8.248, 16.752), (9.752, 16.752), (9.941, 15.505)]),
    ],
)
def test_most_frequent_real_start_positions_occur(map_name, positions):
    allies = make_simulator(64, map_name=map_name).units[:, : len(positions)]
    assert np.abs(np.stack([allies["x"], allies["y"]], axis=-1) - positions).max(axis=(1, 2)).min() < 1e-3


@pytest.mark.parametrize("map_name", [*list_map_names(), *STANDARD_MAP_NAMES[::2]])
@given(seed=st.integers(0, 2**32 - 1))
@settings(max_examples=2)
def test_random_battles_satisfy_invariants(map_name, seed):
    simulator = make_simulator(8, seed, map_name=map_name, comm_range=4)
    frame, n_agents, was_alive = simulator.frame, simulator.info.n_agents, simulator.units["health"] > 0
    for _ in run_to_completion(simulator, np.random.default_rng(seed)):
        units = simulator.units
        alive = units["health"] > 0
        assert not (alive & ~was_alive).any()
        for field in ("health", "shield", "energy"):
            assert ((units[field] >= 0) & (units[field] <= units[f"max_{field}"])).all()
        cell_types = simulator.terrain.ground[units["x"].astype(int), units["y"].astype(int)]
        assert ((cell_types & units["terrain_mask"] > 0) | units["flying"]).all()
        assert np.isfinite(frame.obs).all()
        assert frame.avail_actions.any(axis=2).all()
        x, y, living = (array[:, :n_agents] for array in (units["x"], units["y"], alive))
        near = np.hypot(x[:, :, None] - x[:, None], y[:, :, None] - y[:, None]) < 4
        assert (frame.adjacency == near & living[:, None] & living[:, :, None] & ~np.eye(n_agents, dtype=bool)).all()
        assert (frame.alive == living).all()
        was_alive = alive
    assert simulator.battles["steps"].max() <= simulator.info.episode_limit


@pytest.mark.parametrize("map_name", [name for name in list_map_names() if teams.has_reliable_reference(name)])
def test_random_team_statistics_match_the_real_game(map_name):
    stats = teams.run_episodes(map_name, 1000 if map_name in teams.MAIN_MAPS else 200)
    misses = {name for name in teams.MAIN_TOLERANCES if not teams.is_within_tolerance(map_name, name, stats[name])}
    assert misses <= {"2m_vs_1z": {"return"}}.get(map_name, set())  # as documented


@pytest.mark.parametrize(
    ("map_name", "n_steps", "total_reward"),
    [
        ("MMM2", 591, 27.7126556),
        ("8m_vs_9m", 448, 26.9352518),
        ("3s5z_vs_3s6z", 813, 63.2050898),
        ("6h_vs_8z", 370, 85.0726351),
        ("3s5z", 925, 79.8824503),
        ("MMM", 669, 38.8990148),
    ],
)
def test_battles_on_the_papers_maps_are_those_of_rules_version_2(map_name, n_steps, total_reward):
    """If this fails, battles have changed: raise RULES_VERSION, so that old and new runs are not pooled."""
    simulator = make_simulator(16, map_name=map_name)
    rewards = [simulator.frame.reward[envs].sum() for envs in run_to_completion(simulator, np.random.default_rng(0))]
    assert (simulator.battles["steps"].sum(), sum(rewards)) == (n_steps, pytest.approx(total_reward, abs=1e-6))
    assert simulator.provenance() == {"backend": "sc2sim", "simulated": True, "rules_version": 2}


@pytest.mark.parametrize("map_name", ["1c3s5z", "2c_vs_64zg", "protoss_5_vs_5"])
def test_scenarios_with_a_colossus_have_rules_version_3(map_name):
    assert make_simulator(map_name=map_name).provenance()["rules_version"] == 3


def test_enemies_are_listed_in_the_four_orders_that_the_real_game_shows():
    enemies = make_simulator(400).units[:, 3:]
    letters = np.where(enemies["y"] < 15.7, "S", np.where(enemies["x"] > 23.2, "E", "C"))
    counts = Counter(map("".join, letters))
    assert set(counts) == {"CSE", "CES", "SEC", "ESC"}
    assert min(counts.values()) > 70


def test_enemy_types_keep_their_indices():
    assert (make_simulator(20, map_name="3s5z").units["max_shield"][:, 8:] == [80] * 3 + [50] * 5).all()


def test_seed_determines_battles_and_each_has_its_own_rng():
    def cooldowns(seed):
        simulator = make_simulator(4, seed)
        for _ in range(10):
            simulator.step(np.arange(4), np.full((4, 3), STOP))
        return [tuple(battle) for battle in simulator.units["cooldown"]]

    assert cooldowns(1) == cooldowns(1)
    assert len({*cooldowns(1), *cooldowns(2)}) == 8


@pytest.mark.parametrize("continuing", [False, True])
def test_time_limit_sets_truncated(continuing):
    simulator = make_simulator(continuing_episode=continuing)
    simulator.battles["steps"] = 59
    simulator.step(FIRST_ENV, np.full((1, 3), STOP))
    assert (simulator.frame.truncated[0], simulator.frame.terminated[0]) == (True, not continuing)


@pytest.mark.parametrize(
    ("env_args", "loser", "reward"),
    [
        ({}, "enemies", 20),
        ({}, "allies", 5 * 20 / 365),
        ({"reward_scale": False, "reward_win": 50, "reward_death_value": 1}, "enemies", 135 + 3 + 50),
        ({"reward_scale": False, "reward_only_positive": False, "reward_defeat": -7}, "allies", 5 - 165 / 2 - 7),
        ({"reward_scale": False, "reward_sparse": True}, "allies", -1),
        ({"reward_sparse": True}, "enemies", 20 / 365),
    ],
)
def test_reward_options(env_args, loser, reward):
    simulator = make_simulator(**env_args)
    simulator.units["health"][0] = [0, 0, 0, 40, 45, 45] if loser == "allies" else [45, 45, 45, 0, 0, 0]
    simulator.finalize_step(FIRST_ENV, np.full((1, 3), STOP))
    assert simulator.frame.reward[0, 0] == pytest.approx(reward)


def test_state_can_omit_last_actions():
    np.testing.assert_array_equal(
        make_simulator(state_last_action=False).frame.state, make_simulator().frame.state[:, :21]
    )


def test_observation_options_add_and_remove_their_features():
    options = {"obs_all_health": False, "obs_last_action": True, "obs_pathing_grid": True, "obs_timestep_number": True}
    standard, changed = make_simulator(), make_simulator(obs_instead_of_state=True, **options)
    for simulator in (standard, changed):
        simulator.step(FIRST_ENV, np.array([[1, 5, 2]]))
    obs, stop, north = standard.frame.obs[0, 1], np.eye(9)[1], np.eye(9)[2]
    expected = [obs[:4], np.ones(8), np.zeros(3 * 4), obs[19:23], stop, obs[24:28], north, [1], [0, 1 / 60]]
    np.testing.assert_allclose(changed.frame.obs[0, 1], np.concatenate(expected), rtol=1e-6)
    np.testing.assert_array_equal(changed.frame.state.ravel(), changed.frame.obs.ravel())


@pytest.mark.parametrize("action", [0, 6, 9, -1])
def test_unavailable_action_is_rejected_and_changes_nothing(action):
    simulator = make_simulator(2)
    before = simulator.units.copy()
    with pytest.raises(UnavailableActionError, match=f"Agent 2 cannot take action {action}"):
        simulator.step(np.arange(2), np.array([[4, 4, 4], [4, 4, action]]))
    assert (simulator.units == before).all()


def test_state_dict_restores_subsequent_battles():
    original, restored = make_simulator(3, seed=1, map_name="MMM2"), make_simulator(3, seed=2, map_name="MMM2")
    restored.load_state_dict(original.state_dict())
    for simulator in (original, restored):
        simulator.reset(np.arange(3))
        list(run_to_completion(simulator, np.random.default_rng(0)))
    assert (restored.units == original.units).all()
