"""`sc2v2sim`: episode distributions, spawning, the enemy's script, partial observability and settings."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from benchmarks.fidelity import teams
from graphmarl import SMACSim
from graphmarl.envs.smac.records import ALLOWED_OVERLAP, FIRST_TARGET, NO_OP, NO_TARGET, STOP
from graphmarl.envs.smacv2 import sampling
from graphmarl.envs.smacv2.scenarios import parse_scenario
from graphmarl.envs.smacv2.settings import SmacV2SimulatorSettings
from graphmarl.errors import ConfigError
from tests.envs.test_simulator import FIRST_ENV, make_simulator, run_to_completion

MIN_P_VALUE = 1e-3
WEIGHTS = np.array([0.45, 0.45, 0.1])
EAST = 4


def sample_requests(map_name):
    """Return the [episode, unit] spawn requests of the agents and of the enemies."""
    simulator = make_simulator(4000, map_name=map_name)
    return np.split(simulator.spawn_requests, [simulator.info.n_agents], axis=1)


def assert_frequencies(samples, probabilities):
    counts, possible = np.bincount(samples, minlength=len(probabilities)), np.array(probabilities) > 0
    assert not counts[~possible].any()
    expected = np.array(probabilities)[possible] * len(samples)
    assert len(expected) == 1 or stats.chisquare(counts[possible], expected).pvalue > MIN_P_VALUE


def assert_uniform(samples, low, high):
    assert low <= samples.min() <= samples.max() <= high
    assert stats.kstest(samples.ravel(), stats.uniform(low, high - low).cdf).pvalue > MIN_P_VALUE


def make_battle(agents, enemies, race="terran", **env_args):
    """Create one battle from lists of (name, x, y). `agents` must be sorted as smacv2 sorts them."""
    simulator = make_simulator(map_name=f"{race}_{len(agents)}_vs_{len(enemies)}", **env_args)
    simulator.spawn_requests[0] = [(x, y, simulator.scenario.unit_names.index(name)) for name, x, y in agents + enemies]
    simulator.spawn_units(FIRST_ENV)
    simulator.observe(FIRST_ENV, np.full((1, len(agents)), -1))
    return simulator, simulator.units[0]


@pytest.mark.parametrize(("race", "has_exception"), [("protoss", False), ("terran", True), ("zerg", True)])
def test_teams_follow_the_weights_without_all_exception_teams(race, has_exception):
    agents, enemies = (requests["type_bit"] for requests in sample_requests(f"{race}_2_vs_3"))
    pairs, singles = np.outer(WEIGHTS, WEIGHTS), WEIGHTS.copy()
    if has_exception:
        pairs[2, 2] = singles[2] = 0
    assert_frequencies(3 * agents[:, 0] + agents[:, 1], pairs.ravel() / pairs.sum())
    np.testing.assert_array_equal(enemies[:, :2], agents)
    assert_frequencies(enemies[:, 2], singles / singles.sum())


def test_smaller_enemy_team_is_a_prefix_of_the_agents():
    agents, enemies = sample_requests("terran_6_vs_5")
    np.testing.assert_array_equal(enemies["type_bit"], agents["type_bit"][:, :5])


def test_reflected_positions_match_the_specification():
    agents, enemies = sample_requests("zerg_5_vs_6")
    is_reflected = agents["x"][:, 0] != 16
    assert_frequencies(is_reflected, [0.5, 0.5])
    agents, enemies = agents[is_reflected], enemies[is_reflected]
    assert_uniform(agents["x"], 0, 15)
    assert_uniform(agents["y"], 0, 32)
    np.testing.assert_array_equal(enemies["x"][:, :5], 32 - agents["x"])
    np.testing.assert_array_equal(enemies["y"][:, :5], agents["y"])
    assert_uniform(enemies["x"][:, 5], 16, 32)
    assert_uniform(enemies["y"][:, 5], 0, 32)


def test_surrounded_positions_match_the_specification():
    agents, enemies = sample_requests("zerg_5_vs_5")
    is_surrounded = agents["x"][:, 0] == 16
    assert ((agents["x"] == 16) & (agents["y"] == 16))[is_surrounded].all()
    dx, dy = (enemies[axis][is_surrounded] - 16 for axis in "xy")
    np.testing.assert_allclose(np.abs(dx), np.abs(dy))
    assert_uniform(np.abs(dx[:, 0]), 2, 16)
    diagonals = (dx > 0) + 2 * (dy > 0)
    assert_frequencies(diagonals[:, -1], [0.25] * 4)
    starts_group = np.diff(np.abs(dx)) != 0
    assert [len(set(row)) for row in diagonals] == (1 + starts_group.sum(axis=1)).tolist()
    # The exact distribution of the group boundaries, as a bit mask, over 1 to 4 groups of multinomial sizes.
    expected = np.zeros(16)
    for n_groups in range(1, 5):
        for groups in np.ndindex(*[n_groups] * 5):
            expected[(np.diff(sorted(groups)) != 0) @ 2 ** np.arange(4)] += 0.25 / n_groups**5
    assert_frequencies(starts_group @ 2 ** np.arange(4), expected)


def test_episode_config_has_the_simulators_sample_for_the_same_seed():
    config = sampling.sample_episode_config(scenario := parse_scenario("terran_5_vs_6"), seed=3)
    requests = make_simulator(seed=3, map_name=scenario.name).spawn_requests[0]
    assert config["team_gen"]["enemy_team"] == [scenario.unit_names[bit] for bit in requests["type_bit"][5:]]
    np.testing.assert_array_equal(config["ally_start_positions"]["item"], requests[["x", "y"]][:5].tolist())


@pytest.mark.parametrize("map_name", ["protoss_20_vs_23", "terran_20_vs_23", "zerg_20_vs_23"])
def test_units_spawn_sorted_without_overlap_near_their_requests(map_name):
    simulator = make_simulator(40, map_name=map_name)
    simulator.spawn_units(np.arange(40))
    names = np.array(simulator.scenario.unit_names)
    np.testing.assert_array_equal(simulator.frame.agent_types, simulator.units["type_bit"][:, :20])
    assert simulator.info.n_episode_types == 3
    for units, requests in zip(simulator.units, simulator.spawn_requests, strict=True):
        keys = [(names[unit["type_bit"]], unit["x"], unit["y"]) for unit in units[:20]]
        assert keys == sorted(keys)
        assert Counter(units["type_bit"][:20]) == Counter(requests["type_bit"][:20])
        positions = np.stack([units["x"], units["y"]], axis=1)
        assert 2 < positions.min() < positions.max() < 30
        assert np.abs(positions - np.clip(requests[["x", "y"]].tolist(), 2, 30))[20:].max() < 9
        for mask in set(units["terrain_mask"]):
            radii = units["radius"][layer := units["terrain_mask"] == mask]
            contact = (radii[:, None] + radii)[np.triu_indices(len(radii), 1)] - ALLOWED_OVERLAP
            assert (pdist(positions[layer]) > contact - 1e-5).all()


@pytest.mark.parametrize("map_name", ["protoss_5_vs_5", "terran_2_vs_3", "zerg_3_vs_1"])
def test_reward_divisor_is_the_mean_of_smacv2s(map_name):
    simulator = make_simulator(4000, map_name=map_name)
    enemies = simulator.units[:, simulator.info.n_agents :]
    divisors = (enemies["max_health"] + enemies["max_shield"] + 10).sum(axis=1) + 200
    assert stats.ttest_1samp(divisors, simulator.max_reward).pvalue > MIN_P_VALUE


def test_enemy_is_ordered_to_the_nearest_agent_and_keeps_it_until_it_dies():
    simulator, units = make_battle([("marine", 3, 3), ("marine", 3, 29)], [("marine", 29, 10)])
    simulator.run_game_loops(FIRST_ENV, np.full((1, 2), STOP), 8)
    assert units["target"][2] == 0
    units["x"][1], units["y"][1] = 25, 12
    simulator.run_game_loops(FIRST_ENV, np.array([[STOP, FIRST_TARGET]]), 24)
    assert (units["health"][2] < 45, units["target"][2]) == (True, 0)
    units["health"][0] = 0
    simulator.run_game_loops(FIRST_ENV, np.array([[NO_OP, STOP]]), 8)
    assert units["target"][2] == 1


def test_trigger_phase_is_uniform():
    assert_frequencies(make_simulator(800, map_name="zerg_1_vs_1").battles["trigger_delay"], [1 / 8] * 8)


def test_marauder_nearest_to_a_medivac_stays_idle_and_a_medivac_follows():
    simulator, units = make_battle([("marine", 3, 16), ("medivac", 10, 16)], [("marauder", 28, 16), ("medivac", 28, 9)])
    simulator.run_game_loops(FIRST_ENV, np.full((1, 2), STOP), 200)
    assert (units["target"][2], units["x"][2]) == (NO_TARGET, 28)
    assert math.dist((units["x"][3], units["y"][3]), (10, 16)) < 1


def test_unmasked_target_out_of_range_leaves_the_last_order_running():
    simulator, units = make_battle([("marine", 5, 5)], [("marine", 5, 29)], action_mask=False, move_amount=8)
    for action in (EAST, FIRST_TARGET):
        simulator.step(FIRST_ENV, np.array([[action]]))
    assert (units["x"][0], units["y"][0], units["target"][0]) == (5 + 2 * 1.125, 5, NO_TARGET)
    assert simulator.frame.state[0, -1] == 1  # it still counts as the last action


def test_medivac_has_an_action_for_every_agent_when_enemies_are_fewer():
    agents = [("marine", 5, 5), ("marine", 5, 7), ("medivac", 5, 6)]
    simulator, _ = make_battle(agents, [("marine", 29, 29)], obs_last_action=True, obs_timestep_number=True)
    assert simulator.frame.avail_actions[0, 2, FIRST_TARGET:].tolist() == [True, True, False]
    assert simulator.info.obs_size == simulator.info.entity_layout.obs_size == 4 + 8 + 2 * (8 + 9) + 6 + 1
    assert simulator.frame.agent_types[0, 2] in simulator.info.entity_layout.healer_types


@pytest.mark.parametrize("probability", [0, 0.3])
def test_spotter_is_uniform_and_others_are_granted_with_prob_obs_enemy(probability):
    simulator, envs = make_simulator(1500, map_name="terran_3_vs_1", prob_obs_enemy=probability), np.arange(1500)
    simulator.spawn_requests[:] = [(14, 14, 0), (14, 16, 0), (14, 18, 0), (18, 16, 0)]
    simulator.spawn_units(envs)
    simulator.observe(envs, np.full((1500, 3), -1))
    observes = simulator.info.entity_layout.split_obs(simulator.frame.obs)[1].any(axis=(2, 3))
    assert_frequencies(simulator.spotters[:, 0], [1 / 3] * 3)
    assert observes[envs, simulator.spotters[:, 0]].all()
    assert_frequencies(observes.sum(axis=1) - 1, stats.binom(2, probability).pmf(range(3)))


def test_state_dict_restores_subsequent_episodes():
    env_args = {"map_name": "zerg_6_vs_5", "prob_obs_enemy": 0.5, "action_mask": False}
    original, restored = make_simulator(3, seed=1, **env_args), make_simulator(3, seed=2, **env_args)
    restored.load_state_dict(original.state_dict())
    observations = []
    for simulator in (original, restored):
        simulator.reset(np.arange(3))
        observations.append(
            [simulator.frame.obs.copy() for _ in run_to_completion(simulator, np.random.default_rng(0))]
        )
    np.testing.assert_array_equal(*observations)


@pytest.mark.parametrize("map_name", teams.REAL["smacv2_random_team"])
def test_random_team_episode_length_is_within_10_percent_of_the_real_game(map_name):
    expected = teams.REAL["smacv2_random_team"][map_name]["ep_length"]
    assert teams.run_smacv2_episodes(map_name, 500)["ep_length"].mean() == pytest.approx(expected, rel=0.1)


def test_smacsim_runs_smacv2_scenarios():
    env, teams_seen = SMACSim(map_name="Protoss_5_vs_5", seed=0, heuristic_ai=True), set()
    for _ in range(10):
        obs, state = env.reset()
        teams_seen.add(np.array(obs)[:, -3:].tobytes())
        enemy_rows = np.array(obs)[:, 4:49].reshape(5, 5, 9)
        np.testing.assert_array_equal(env.get_visibility_matrix()[:, 5:], enemy_rows.any(axis=2))
        while not env.step([0] * 5)[1]:
            pass
    assert (obs[0].shape, state.shape, env.get_stats()["battles_game"]) == ((92,), (130,), 10)
    assert len(teams_seen) > 3


@pytest.mark.parametrize(
    ("env_args", "message"),
    [
        ({"map_name": "3m"}, "need --env-config=sc2sim"),
        ({"map_name": "10gen_protoss"}, "Expected RACE_N_vs_M"),
        ({"map_name": "zerg_0_vs_5"}, "1 to 200 units"),
        ({"map_name": "zerg_5_vs_201"}, "1 to 200 units"),
        ({"prob_obs_enemy": 2}, "prob_obs_enemy"),
        ({"conic_fov": True}, "conic_fov"),
        ({"difficulty": "3"}, "has no difficulty"),
    ],
)
def test_invalid_settings_are_rejected(env_args, message):
    with pytest.raises(ConfigError, match=message):
        SmacV2SimulatorSettings.parse(env_args)
