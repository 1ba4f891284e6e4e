"""`sc2v2sim` against recorded outputs of oxwhirl/smacv2 on synthetic unit states."""

import json
from pathlib import Path

import numpy as np
import pytest

from graphmarl.envs.smac.records import NO_TARGET
from graphmarl.envs.smacv2 import visibility
from graphmarl.envs.smacv2.scenarios import STANDARD_MAP_NAMES
from graphmarl.envs.smacv2.settings import SmacV2SimulatorSettings
from graphmarl.envs.smacv2.simulator import SmacV2Simulator
from tests.envs.test_smac_golden import FIRST_ENV, MOVE_ABILITY, assert_frame_matches, set_unit_states

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "smacv2"
FILES = sorted(DATA_DIRECTORY.glob("*.npz"))
SIZES = json.loads((DATA_DIRECTORY / "sizes.json").read_bytes())
for_each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def load_golden(path, **env_args):
    data = dict(np.load(path))
    env_args |= {key: data[key].item() for key in ("prob_obs_enemy", "action_mask")}
    settings = SmacV2SimulatorSettings(map_name=path.stem.removesuffix("_epo"), **env_args)
    return SmacV2Simulator(settings, n_envs=1, seed=0), data


def start_episode(simulator, data, episode):
    """Reset `simulator` with the recorded teams."""
    simulator.reset(FIRST_ENV)
    names = [*data["ally_types"][episode], *data["enemy_types"][episode]]
    simulator.spawn_requests["type_bit"][0] = [simulator.scenario.unit_names.index(name) for name in names]
    simulator.spawn_units(FIRST_ENV)


def test_golden_files_exist():
    assert len(FILES) >= 5


@pytest.mark.parametrize("map_name", STANDARD_MAP_NAMES)
def test_sizes_match_smacv2(map_name):
    info = SmacV2Simulator(SmacV2SimulatorSettings(map_name=map_name), 1, 0).info
    assert [info.n_agents, info.n_actions, info.obs_size, info.state_size, info.episode_limit] == SIZES[map_name]


@for_each_file
@pytest.mark.parametrize("wipe", [False, True], ids=["default", "wipe"])
def test_every_frame_matches_smacv2(path, wipe, monkeypatch):
    simulator, data = load_golden(path, wipe_enemy_rows=wipe)
    data["obs"] = data["obs_wiped" if wipe else "obs"]
    simulator.rules["reward_factor"] *= simulator.max_reward / data["max_reward"]  # smacv2's is from episode 0
    monkeypatch.setattr(visibility, "shuffle_agents", lambda *_: None)
    for index, actions in enumerate(data["actions"].astype(np.int64)):
        simulator.agent_order[0] = data["agent_order"][index]
        if data["t"][index] == 0:
            start_episode(simulator, data, data["episode"][index])
            np.testing.assert_array_equal(simulator.units["max_health"][0], data["max_health"][data["episode"][index]])
        set_unit_states(simulator, data, index)
        (simulator.finalize_step if data["t"][index] else simulator.observe)(FIRST_ENV, actions[None])
        assert_frame_matches(simulator, data, index)
        if wipe or data["prob_obs_enemy"] < 1:
            np.testing.assert_array_equal(simulator.spotters[0], data["spotter"][index])
            is_alive = simulator.frame.alive[0]
            np.testing.assert_array_equal(simulator.granted[0][:, is_alive], data["granted"][index][:, is_alive])


@for_each_file
def test_actions_become_the_orders_that_smacv2_sends(path, monkeypatch):
    simulator, data = load_golden(path)
    run_game_loops, n_accepted = simulator.run_game_loops, 0
    monkeypatch.setattr(simulator, "run_game_loops", lambda envs, actions, n_loops: run_game_loops(envs, actions, 0))
    agents = simulator.units[0, : simulator.info.n_agents]
    for index in np.flatnonzero(data["t"] > 0):
        start_episode(simulator, data, data["episode"][index])
        set_unit_states(simulator, data, index - 1)
        actions = data["actions"][index].astype(np.int64)[None]
        simulator.observe(FIRST_ENV, actions)
        simulator.step(FIRST_ENV, actions)
        np.testing.assert_array_equal(agents["has_goal"], data["order_ability"][index] == MOVE_ABILITY)
        accepted = agents["target"] != NO_TARGET  # the game rejects some orders, such as healing an uninjured unit
        np.testing.assert_array_equal(agents["target"][accepted], data["order_target"][index][accepted])
        n_accepted += accepted.sum()
    assert n_accepted > 0.7 * (data["order_target"] >= 0).sum()
