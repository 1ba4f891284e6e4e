"""The simulator's interface against recorded outputs of oxwhirl/smac on synthetic unit states."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from graphmarl.envs.smac.records import GROUND, NO_TARGET
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator
from graphmarl.envs.smac.units import get_unit_type

FILES = sorted((Path(__file__).parents[1] / "data" / "smac").glob("*.npz"))
FIELDS = ("x", "y", "health", "shield", "energy", "cooldown")
FIRST_ENV = np.array([0])
MOVE_ABILITY = 16  # the game's id of the move ability


@pytest.fixture(params=FILES, ids=lambda file: file.stem)
def golden(request):
    data = dict(np.load(request.param))
    simulator = SmacSimulator(SimulatorSettings(map_name=request.param.stem), n_envs=1, seed=0)
    data["own_pathing"] = simulator.terrain.ground == GROUND
    simulator.terrain = simulator.terrain._replace(ground=np.ascontiguousarray(data["pathing"] * np.uint8(GROUND)))
    return simulator, data


def set_unit_states(simulator, data, index):
    values = np.concatenate([data["allies"][index], data["enemies"][index]])
    for column, field in enumerate(FIELDS):
        simulator.units[field][0] = values[:, column]


def assert_frame_matches(simulator, data, index):
    frame, stats = simulator.frame, simulator.episode_stats()
    for name in ("obs", "state", "reward", "avail_actions", "terminated"):
        actual = getattr(frame, name)[0].astype(float)
        np.testing.assert_allclose(actual, data[name][index], rtol=0, atol=1e-6, err_msg=f"{name} of frame {index}")
    assert {name: values[0] for name, values in stats.items()} == {name: data[name][index] for name in stats}


def test_golden_files_exist():
    assert len(FILES) >= 6


def test_every_frame_matches_smac(golden):
    simulator, data = golden
    for index, actions in enumerate(data["actions"].astype(np.int64)):
        if data["t"][index] == 0:
            simulator.reset(FIRST_ENV)
            set_unit_states(simulator, data, index)
            simulator.observe(FIRST_ENV, actions[None])
        else:
            set_unit_states(simulator, data, index)
            simulator.finalize_step(FIRST_ENV, actions[None])
        assert_frame_matches(simulator, data, index)


def test_the_scenario_matches_smac(golden):
    simulator, data = golden
    assert (simulator.max_reward, simulator.info.episode_limit) == (data["max_reward"], data["episode_limit"])
    # The recordings leave out the edges of cliffs, which are walkable in the real game.
    assert (data["own_pathing"] >= data["pathing"]).all()
    assert (data["own_pathing"] <= binary_dilation(data["pathing"], np.ones((3, 3)))).all()
    names = [*data["ally_types"], *data["enemy_types"]]
    assert simulator.units["max_health"][0].tolist() == [get_unit_type(name).health for name in names]


def test_actions_become_the_orders_that_smac_sends(golden):
    simulator, data = golden
    units, n_agents, n_targets = simulator.units[0], simulator.info.n_agents, 0
    for index in np.flatnonzero(data["t"] > 0):
        simulator.reset(FIRST_ENV)
        set_unit_states(simulator, data, index - 1)
        simulator.run_game_loops(FIRST_ENV, data["actions"][index].astype(np.int64)[None], n_loops=0)
        agents, moves = units[:n_agents], data["order_ability"][index] == MOVE_ABILITY
        np.testing.assert_array_equal(agents["has_goal"], moves)
        np.testing.assert_allclose(np.c_[agents["goal_x"], agents["goal_y"]][moves], data["order_point"][index][moves])
        accepted = agents["target"] != NO_TARGET  # the game rejects some orders, such as healing an uninjured unit
        np.testing.assert_array_equal(agents["target"][accepted], data["order_target"][index][accepted])
        n_targets += accepted.sum()
    assert n_targets > 0.7 * (data["order_target"] >= 0).sum()
