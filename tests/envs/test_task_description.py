"""What an environment reports about its task: the entity layout, the agent types, the input files and the digest."""

import numpy as np
import pytest

from graphmarl.envs.smac import units
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator
from graphmarl.envs.smac.units import get_unit_type

SCENARIO = "allies: [[marine, 3, 9, 16]]\nenemies: [[marine, 3, 23, 16]]\n"


def get_digest(map_name):
    return SmacSimulator.get_task_digest(SimulatorSettings(map_name=str(map_name)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"obs_all_health": False, "obs_own_health": False},
        {"obs_last_action": True, "obs_pathing_grid": True, "obs_terrain_height": True, "obs_timestep_number": True},
    ],
)
def test_layout_rows_describe_the_expected_units(options):
    simulator = SmacSimulator(SimulatorSettings(map_name="MMM2", **options), 1, 0)
    simulator.reset(np.arange(1))
    simulator.units["x"][0, 10:] -= 10
    simulator.observe(np.arange(1), np.full((1, 10), 1))
    layout, x = simulator.info.entity_layout, simulator.units["x"][0]
    _, enemies, allies, own = layout.split_obs(simulator.frame.obs[0])
    assert layout.obs_size == simulator.info.obs_size
    np.testing.assert_allclose(enemies[..., 2] * 9, x[10:] - x[:10, None], atol=1e-5)
    np.testing.assert_allclose(allies[..., 2] * 9, x[layout.ally_indices] - x[:10, None], atol=1e-5)
    assert own.shape[1] == layout.trailing_size
    is_healer = np.isin(simulator.frame.agent_types[0], layout.healer_types)
    assert is_healer.tolist() == [False] * 9 + [True]
    in_range = simulator.frame.avail_actions[0, :, layout.first_target_action :]
    np.testing.assert_array_equal(enemies[..., 0], in_range)


def test_digest_ignores_path_and_formatting_but_not_contents(tmp_path):
    texts = {
        "plain.yaml": SCENARIO,
        "reformatted.yml": "# A comment\r\nenemies:\r\n- [Marine, 3, 23.0, 16]\r\nallies: [[marine, 3, 9, 16]]\r\n"
        "terrain: Open\r\nepisode_limit: 150\r\n",
        "more_enemies.yaml": SCENARIO.replace("3, 23", "4, 23"),
        "other_terrain.yaml": SCENARIO + "terrain: strip\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, newline="")
    plain, reformatted, *others = (get_digest(tmp_path / name) for name in texts)
    assert plain == reformatted
    assert len({plain, *others}) == 3


def test_digest_depends_only_on_the_unit_types_in_the_scenario(monkeypatch):
    def get_modified_unit_type(name, is_enemy=False):
        return get_unit_type(name, is_enemy).model_copy(update={"armor": 9} if name == "zealot" else {})

    before = get_digest("3m"), get_digest("2s3z")
    monkeypatch.setattr(units, "get_unit_type", get_modified_unit_type)
    assert (get_digest("3m") == before[0], get_digest("2s3z") == before[1]) == (True, False)


def test_only_a_custom_scenario_is_an_input_file(tmp_path):
    (path := tmp_path / "custom.yaml").write_text(SCENARIO)
    assert SmacSimulator.get_input_files(SimulatorSettings(map_name=str(path))) == {"map_name": path}
    assert SmacSimulator.get_input_files(SimulatorSettings(map_name="3m")) == {}
