"""Terrain, the enemy's orders, the scripted team, and users' own scenarios."""

import tracemalloc

import numpy as np
import pytest
from scipy.ndimage import label

from benchmarks.fidelity import teams
from graphmarl import SMACSim
from graphmarl.envs.smac.records import DIRECT, GROUND, MAP_SIZE, STOP
from graphmarl.envs.smac.terrain import read_terrain
from graphmarl.envs.smac.units import load_data_file
from graphmarl.errors import ConfigError
from tests.envs.test_simulator import FIRST_ENV, make_simulator

CUSTOM_SCENARIO = """\
episode_limit: 40
terrain: strip
allies: [[marine, 2, 9, 16], [stalker, 1, 8, 16]]
enemies: [[zergling, 5, 23, 16]]
"""


def write_scenario(directory, text):
    (directory / "own.yaml").write_text(text, newline="")
    return str(directory / "own.yaml")


@pytest.mark.parametrize("name", ["corridor", "plateau", "diagonal"])
def test_every_route_stays_on_the_ground_and_arrives(name):
    ground, _, routes = read_terrain(load_data_file("terrains")[name])
    assert label(ground == GROUND)[1] == 1
    for start, end in np.random.default_rng(0).choice(np.flatnonzero(ground == GROUND), (300, 2)):
        path = [start]
        while path[-1] != end and len(path) < 20:
            path.append(end if routes[path[-1], end] == DIRECT else routes[path[-1], end])
        assert path[-1] == end
        corners = np.stack(np.divmod(path, MAP_SIZE), axis=1) + 0.5
        points = np.linspace(corners[:-1], corners[1:], 200).astype(int)
        assert (ground[points[..., 0], points[..., 1]] == GROUND).all()


def test_zerglings_take_the_ramps_to_reach_a_colossus_on_the_plateau():
    simulator = make_simulator(map_name="2c_vs_64zg")
    units, widest = simulator.units[0], 0
    while not simulator.frame.terminated[0]:
        simulator.step(FIRST_ENV, simulator.frame.alive * STOP)
        widest = max(widest, np.ptp(units["x"][2:]))
    assert widest > 22  # the cliff's width
    assert simulator.battles["dead_allies"] == 2


def test_a_colossus_crosses_the_cliff():
    simulator = make_simulator(map_name="2c_vs_64zg")
    for _ in range(5):
        simulator.run_game_loops(FIRST_ENV, np.array([[3, 3]]), 8)
    assert simulator.units["y"][0, :2].max() < 12


def test_terrain_heights_are_observed_as_smac_mirrors_them():
    simulator = make_simulator(map_name="2c_vs_64zg", obs_terrain_height=True)
    high, low, cliff = np.array([207, 191, 199]) / 255  # the agent at (16, 16) reads row 15, and north is south
    np.testing.assert_allclose(simulator.frame.obs[0, 1, 4:13], [low, *[high] * 8], rtol=1e-6)
    simulator.units["y"][0, 1] = 15
    simulator.observe(FIRST_ENV, np.full((1, 2), STOP))
    assert simulator.frame.obs[0, 1, 4] == pytest.approx(cliff)


def test_the_zealots_goal_varies_along_its_segment():
    zealots = make_simulator(200, map_name="2m_vs_1z").units[:, 2]
    assert (zealots["goal_y"] == 12).all()
    np.testing.assert_allclose(np.percentile(zealots["goal_x"], [0, 50, 100]), [13, 16, 19], atol=0.5)


@pytest.mark.parametrize(("rest", "first_actions"), [(False, [6, 6, 6]), (True, [4, 4, 4])])
def test_the_scripted_team_ignores_and_overwrites_the_actions(rest, first_actions):
    env = SMACSim("2s_vs_1sc" if not rest else "3m", seed=0, heuristic_ai=True, heuristic_rest=rest)
    env.reset()
    actions = [0] * env.n_agents
    env.step(actions)
    assert actions == first_actions[: env.n_agents]
    assert env.get_state()[-env.n_actions] == 1  # the state keeps the action that was given


def test_custom_scenario_runs_with_its_own_sizes(tmp_path):
    simulator = make_simulator(map_name=write_scenario(tmp_path, CUSTOM_SCENARIO))
    # Three types; only the allies have a shield entry, which is 0 for Marines.
    assert (simulator.info.obs_size, simulator.info.agent_types) == (4 + 5 * 8 + 2 * 9 + 5, (0, 0, 1))
    np.testing.assert_array_equal(simulator.frame.obs[0, :, -5:], [[1, 0, 1, 0, 0]] * 2 + [[1, 1, 0, 1, 0]])
    while not simulator.frame.terminated[0]:
        simulator.step(FIRST_ENV, simulator.frame.alive * STOP)
    assert simulator.battles["dead_allies"] >= 2  # the enemy's goal is the allies' start
    assert simulator.provenance()["scenario"]["enemies"] == [["zergling", 5, 23, 16]]


def test_scenario_ignores_case_line_endings_and_number_format(tmp_path):
    clean = make_simulator(map_name=write_scenario(tmp_path, CUSTOM_SCENARIO))
    typed = "\ufeff" + CUSTOM_SCENARIO.replace("marine", "Marine").replace("strip", "Strip ").replace("40", "4e1")
    assert make_simulator(map_name=write_scenario(tmp_path, typed.replace("\n", "\r\n"))).scenario == clean.scenario


def test_custom_terrain_picture_is_used(tmp_path):
    wall = "".join(f"  {'.' * 14}{'.' if row > 24 else '#'}{'.' * 13}\n" for row in range(28))
    simulator = make_simulator(map_name=write_scenario(tmp_path, CUSTOM_SCENARIO.replace("strip\n", f"|\n{wall}")))
    lowest = 30
    for _ in range(20):
        simulator.step(FIRST_ENV, simulator.frame.alive * STOP)
        lowest = min(lowest, simulator.units["y"].min())
    assert lowest < 5
    assert simulator.units["x"].max() < 16


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("marine", "marnie", "Did you mean 'marine'"),
        ("strip", "stripe", "Did you mean 'strip'"),
        ("strip", "... ...", "28 rows of 28"),
        ("episode_limit", "episode_limt", "Did you mean 'episode_limit'"),
        ("5, 23, 16", "5, 23, 3", "not on walkable ground"),
        ("5, 23, 16", "5, 23, 99", "enemies.*less than or equal to 30"),
        ("5, 23, 16", "0, 23, 16", "enemies.*greater than or equal to 1"),
        ("5, 23, 16", "201, 23, 16", "The limit is 200"),
        ("zergling, 5", "medivac, 5", "all healers"),
        ("stalker, 1", "medivac, 4", "must not outnumber"),
        ("terrain: strip", "enemy_order: hold\nenemy_goal: [9, 9]", "have no goal"),
        ("enemies: [[zergling, 5, 23, 16]]", "", "'enemies' needs a value"),
        ("5, 23, 16", "5, 23", "enemies.*incomplete"),
    ],
)
def test_invalid_scenario_error_names_file_and_cause(tmp_path, old, new, message):
    with pytest.raises(ConfigError, match=f"own.yaml: .*{message}"):
        SMACSim(write_scenario(tmp_path, CUSTOM_SCENARIO.replace(old, new)))


@pytest.mark.parametrize("unit", ["marine", "colossus", "medivac"])
@pytest.mark.parametrize(("x", "y"), [(2, 2), (2, 30), (30, 2), (30, 30)])
def test_documented_coordinate_limits_are_accepted(tmp_path, unit, x, y):
    text = f"allies: [[{unit}, 2, {x}, {y}], [marine, 1, {x}, {y}]]\nenemies: [[zergling, 5, {32 - x}, {32 - y}]]\n"
    simulator = make_simulator(map_name=write_scenario(tmp_path, f"{text}enemy_goal: [{x}, {y}]"))
    agents = simulator.units[0, :3]
    assert np.hypot(agents["x"] - x, agents["y"] - y).min() < 1
    assert ((agents["x"] > 2) & (agents["x"] < 30) & (agents["y"] > 2) & (agents["y"] < 30)).all()
    while not simulator.frame.terminated[0]:
        simulator.step(FIRST_ENV, simulator.frame.alive * STOP)
    assert simulator.battles["dead_allies"] > 0


@pytest.mark.parametrize("map_name", [None, "protoss_200_vs_200"])
def test_largest_teams_need_little_more_memory_than_their_frame(tmp_path, map_name):
    text = "allies: [[marine, 200, 9, 16]]\nenemies: [[marine, 200, 23, 16]]"
    map_name = map_name or write_scenario(tmp_path, text)
    make_simulator(map_name=map_name)  # loads the kernels
    tracemalloc.start()
    simulator = make_simulator(2, map_name=map_name)
    for _ in range(5):
        simulator.step(np.arange(2), simulator.frame.alive * STOP)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * sum(array.nbytes for array in simulator.frame)


def test_scripted_team_rarely_wins_2c_vs_64zg():
    assert teams.run_episodes("2c_vs_64zg", 100, heuristic_ai=True)["battle_won"].mean() < 0.06  # the game's is 0


def test_team_that_does_not_fit_is_rejected(tmp_path):
    text = "terrain: small_arena\nallies: [[colossus, 150, 14, 14]]\nenemies: [[marine, 1, 14, 10]]"
    with pytest.raises(ConfigError, match="no room"):
        SMACSim(write_scenario(tmp_path, text))
