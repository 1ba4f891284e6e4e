"""`sc2` and `sc2v2` through unmodified smac, smacv2 and pysc2, with fake_starcraft_server.py as the game."""

import contextlib
import importlib.util
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import graphmarl
from benchmarks.simulator import sample_random_actions
from graphmarl.cli.main import main
from graphmarl.envs.smac.scenario import list_map_names
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator
from graphmarl.envs.smac.starcraft_env import StarCraftEnv, StarCraftSettings
from graphmarl.envs.smacv2.sampling import sample_episode_config
from graphmarl.envs.smacv2.settings import SmacV2SimulatorSettings
from graphmarl.envs.smacv2.starcraft_env import StarCraft2V2Env, StarCraft2V2Settings
from graphmarl.errors import ConfigError
from graphmarl.tracking.run_directory import Run
from tests.envs.fake_starcraft_server import RequestedTeamsSimulator
from tests.helpers import CHECKOUT, wait_until

needs_smac = pytest.mark.skipif(not importlib.util.find_spec("smac"), reason="smac is not installed")
needs_smacv2 = pytest.mark.skipif(not importlib.util.find_spec("smacv2"), reason="smacv2 is not installed")
ENV_INDICES = np.array([0])
TINY = {"t_max": 300, "batch_size": 2, "batch_size_run": 2, "test_nepisode": 3, "seed": 1, "threads": 1}


@pytest.fixture
def game_directory(tmp_path, monkeypatch):
    directory = tmp_path / "StarCraftII"
    executable, maps = directory / "Versions" / "Base75689" / "SC2_x64", directory / "Maps" / "SMAC_Maps"
    for path in (executable.parent, maps):
        path.mkdir(parents=True)
    command = shlex.join([sys.executable, str(Path(__file__).with_name("fake_starcraft_server.py"))])
    executable.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    executable.chmod(0o755)
    for name in (*list_map_names(), "32x32_flat"):
        (maps / f"{name}.SC2Map").touch()
    monkeypatch.setenv("SC2PATH", str(directory))
    monkeypatch.setenv("FAKE_STARCRAFT_FAULT", str(tmp_path / "fault"))
    monkeypatch.chdir(tmp_path)
    yield directory
    assert wait_until(lambda: not list_game_processes(directory))


def list_game_processes(directory):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(directory) in " ".join(process.info["cmdline"] or ())
    ]


def list_launch_seeds(directory):
    return (directory / "launches").read_text().split()


def compare_episode(real_env, simulator, rng, ignored_fields=()):
    """Take the same random actions in both until the episode ends. Return both [step, agent, feature] observations."""
    observations = []
    while True:
        for name in set(simulator.frame._fields) - set(ignored_fields):
            np.testing.assert_allclose(
                getattr(real_env.frame, name), getattr(simulator.frame, name), atol=1e-6, err_msg=name
            )
        observations.append([real_env.frame.obs[0].copy(), simulator.frame.obs[0].copy()])
        if real_env.frame.terminated[0] or real_env.frame.truncated[0]:
            np.testing.assert_equal(real_env.episode_stats(), simulator.episode_stats())
            return np.swapaxes(observations, 0, 1)
        actions = sample_random_actions(real_env.frame.avail_actions, rng)
        for env in (real_env, simulator):
            env.step(ENV_INDICES, actions)


def compare_smacv2_episodes(env_args, real_env_args=None):
    """Compare four episodes, without `obs` if the game has `real_env_args` too. Return both sides' enemy rows."""
    rng, game_seed = np.random.default_rng(0), int(np.random.default_rng(7).integers(2**31))
    simulator = RequestedTeamsSimulator(SmacV2SimulatorSettings(**env_args), 1, game_seed)
    seed_rng, observations = np.random.default_rng(game_seed), []
    settings = StarCraft2V2Settings(**env_args, **real_env_args or {})
    with contextlib.closing(StarCraft2V2Env(settings, 1, 7)) as real_env:
        assert real_env.info == simulator.info
        for _ in range(4):
            config = sample_episode_config(simulator.scenario, int(seed_rng.integers(2**31)))
            names = config["team_gen"]["ally_team"] + config["team_gen"]["enemy_team"]
            positions = [*config["ally_start_positions"]["item"], *config["enemy_start_positions"]["item"]]
            simulator.reset_with_units(names, positions)
            real_env.reset(ENV_INDICES)
            observations.append(compare_episode(real_env, simulator, rng, ["obs"] if real_env_args else []))
    return simulator.info.entity_layout.split_obs(np.concatenate(observations, axis=1))[1]


@pytest.mark.parametrize("env_config", ["sc2", "sc2v2"])
def test_missing_starcraft_raises_config_error_with_alternatives(tmp_path, monkeypatch, capsys, env_config):
    monkeypatch.setenv("SC2PATH", str(tmp_path / "nowhere"))
    monkeypatch.chdir(tmp_path)
    assert main(["--config=graphcomm", f"--env-config={env_config}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert all(text in line for text in ("nowhere", "SC2PATH", "install_sc2.sh", f"--env-config={env_config}sim"))
    assert not list(tmp_path.iterdir())


@needs_smac
def test_misspelled_map_is_rejected_before_launch(game_directory):
    with pytest.raises(ConfigError, match="Did you mean 'MMM2'"):
        StarCraftEnv(StarCraftSettings(map_name="mmm2"), 1, 0)


@needs_smac
@pytest.mark.parametrize(
    ("env_args", "message"),
    [
        ({"map_name": "my_map"}, "'my_map' is installed, but smac has no parameters"),
        ({"game_version": "4.6.2"}, r"game_version=4.6.2 is not installed.*4\.10\.0"),
    ],
)
def test_map_or_version_that_the_packages_reject_raises_config_error(game_directory, env_args, message):
    (game_directory / "Maps" / "SMAC_Maps" / "my_map.SC2Map").touch()
    with pytest.raises(ConfigError, match=message):
        StarCraftEnv(StarCraftSettings(**env_args), 1, 0)


@needs_smac
def test_protocol_loads_in_the_compiled_parser():
    program = """
from graphmarl.envs.smac.starcraft_protocol import load_protocol_module
load_protocol_module()
from s2clientprotocol import common_pb2, sc2api_pb2
request = sc2api_pb2.Request(join_game={"race": common_pb2.Zerg})
print(type(request.DESCRIPTOR).__module__, request.SerializeToString().hex())
print(sc2api_pb2.Status.Name(sc2api_pb2.in_game))
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=CHECKOUT / "src", text=True)
    assert output.split() == ["google._upb._message", "12020802", "in_game"]


@needs_smac
@pytest.mark.parametrize(
    "env_args",
    [
        *({"map_name": name} for name in list_map_names()),
        {"step_mul": 1, "continuing_episode": True, "state_last_action": False},
        {"step_mul": 1},
        {"map_name": "2c_vs_64zg", "obs_terrain_height": True, "obs_pathing_grid": True},
        {"map_name": "MMM2", "heuristic_ai": True},
        {"map_name": "MMM", "heuristic_ai": True, "heuristic_rest": True},
        {"map_name": "MMM", "reward_only_positive": False, "reward_defeat": -50, "comm_range": 3},
        {"reward_sparse": True, "obs_instead_of_state": True, "obs_timestep_number": True},
        {"map_name": "2s3z", "obs_all_health": False, "obs_own_health": False, "obs_last_action": True},
        {"map_name": "6h_vs_8z", "obs_all_health": False, "obs_pathing_grid": True, "move_amount": 5},
        {"map_name": "MMM2", "obs_own_health": False, "obs_last_action": True, "state_timestep_number": True},
    ],
    ids=str,
)
def test_smac_outputs_match_the_simulator(game_directory, env_args):
    rng = np.random.default_rng(0)
    game_seed = int(np.random.default_rng(7).integers(2**31))
    simulator = SmacSimulator(SimulatorSettings(**env_args), 1, game_seed)
    with contextlib.closing(StarCraftEnv(StarCraftSettings(**env_args), 1, 7)) as real_env:
        assert real_env.info == simulator.info
        for _ in range(3):
            for env in (real_env, simulator):
                env.reset(ENV_INDICES)
            compare_episode(real_env, simulator, rng)


@needs_smacv2
@pytest.mark.parametrize(
    "env_args",
    [
        *({"map_name": name} for name in ("protoss_5_vs_5", "terran_10_vs_11", "zerg_5_vs_5")),
        {"map_name": "terran_5_vs_5", "heuristic_ai": True, "reward_sparse": True, "obs_all_health": False},
        {"map_name": "terran_6_vs_5", "action_mask": False},
        {"step_mul": 1, "continuing_episode": True, "state_last_action": False, "obs_timestep_number": True},
        {"use_unit_ranges": False, "obs_own_pos": False, "obs_last_action": True, "obs_instead_of_state": True},
        {
            "map_name": "zerg_3_vs_2",
            "obs_pathing_grid": True,
            "obs_terrain_height": True,
            "reward_only_positive": False,
        },
    ],
    ids=str,
)
def test_smacv2_outputs_match_the_simulator(game_directory, env_args):
    assert compare_smacv2_episodes(env_args).any()


@needs_smacv2
def test_only_the_spotter_observes_an_enemy_and_the_seed_determines_it(game_directory):
    first, second = (compare_smacv2_episodes({"action_mask": False}, {"prob_obs_enemy": 0}) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    rows, unrestricted_rows = first
    is_visible = rows.any(axis=-1)  # [step, agent, enemy]
    assert is_visible.sum(axis=1).max() == 1 < unrestricted_rows.any(axis=-1).sum(axis=1).max()
    np.testing.assert_allclose(rows[is_visible], unrestricted_rows[is_visible], atol=1e-6)


@needs_smacv2
def test_wipe_enemy_rows_hides_enemies_in_sight(game_directory):
    rows, unwiped_rows = compare_smacv2_episodes({}, {"wipe_enemy_rows": True})
    is_visible = rows.any(axis=-1)
    assert 0 < is_visible.sum() < unwiped_rows.any(axis=-1).sum()
    np.testing.assert_allclose(rows[is_visible], unwiped_rows[is_visible], atol=1e-6)


@needs_smacv2
def test_missing_smacv2_map_names_the_installer(game_directory):
    (game_directory / "Maps" / "SMAC_Maps" / "32x32_flat.SC2Map").unlink()
    with pytest.raises(ConfigError, match=r"32x32_flat\.SC2Map.*install_sc2\.sh"):
        StarCraft2V2Env.check_installed(StarCraft2V2Settings())


@needs_smac
def test_abandoning_the_first_episode_keeps_the_reward_scale(game_directory):
    with contextlib.closing(StarCraftEnv(StarCraftSettings(), 1, 0)) as real_env:
        real_env.reset(ENV_INDICES)
        real_env.step(ENV_INDICES, np.full((1, 3), 1))
        real_env.reset(ENV_INDICES)
        while not real_env.frame.reward.any():
            real_env.step(ENV_INDICES, np.where(real_env.frame.avail_actions[:, :, 6], 6, 4))
        assert real_env.frame.reward.item() * 365 / 20 / 6 in [pytest.approx(hits) for hits in (1, 2, 3)]


@pytest.mark.parametrize(
    ("env_config", "map_name"),
    [pytest.param("sc2", "MMM2", marks=needs_smac), pytest.param("sc2v2", "terran_5_vs_5", marks=needs_smacv2)],
)
def test_simulator_weights_evaluate_and_continue_training_in_the_game(game_directory, env_config, map_name):
    settings = TINY | {"env_args.map_name": map_name}
    source = graphmarl.train("graphcomm", f"{env_config}sim", settings, quiet=True)
    settings |= {"checkpoint_path": source.folder}
    evaluation = graphmarl.train(
        "graphcomm", env_config, settings | {"evaluate": True, "save_replay": True}, quiet=True
    )
    trained = graphmarl.train("graphcomm", env_config, settings | {"t_max": 900}, quiet=True)
    assert len(list((game_directory / "Replays").glob(f"{map_name}_*.SC2Replay"))) == 2
    assert evaluation.metrics["test_return_mean"]["steps"] == source.metrics["test_return_mean"]["steps"][-1:]
    assert trained.metrics["loss"]["steps"][-1] >= 900
    assert trained.record["meta"]["graphmarl"]["environment"]["game_version"] == "fake"


@needs_smac
@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_crashed_game_is_restarted_and_its_episode_is_not_counted(game_directory, tmp_path, fault):
    (tmp_path / "fault").write_text(fault)
    run = graphmarl.train("qmix", "sc2", TINY | {"env_args.reply_timeout": 20}, quiet=True)
    assert run.metrics["restarts"]["values"] == [1]
    assert None not in run.metrics["test_dead_allies_mean"]["values"]  # a discarded episode's value is NaN


@needs_smac
def test_game_is_relaunched_quietly_before_its_last_loop(game_directory, monkeypatch, caplog):
    monkeypatch.setenv("FAKE_STARCRAFT_FIRST_LOOP", str(2**19 - 1000))
    rng = np.random.default_rng(0)
    with contextlib.closing(StarCraftEnv(StarCraftSettings(), 1, 0)) as real_env:
        for _ in range(5):  # about 1,000 loops, and no episode may start within 768 of the end
            real_env.reset(ENV_INDICES)
            while not real_env.frame.terminated[0]:
                real_env.step(ENV_INDICES, sample_random_actions(real_env.frame.avail_actions, rng))
                assert not real_env.frame.discarded[0]
        assert (real_env.counters(), caplog.records) == ({"restarts": 0}, [])
    seeds = list_launch_seeds(game_directory)
    assert len(seeds) == len(set(seeds)) > 1


@needs_smac
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_stop_signal_to_every_process_saves_without_a_relaunch(game_directory, tmp_path, signal_number):
    (tmp_path / "tmp").mkdir()
    command = [sys.executable, "-u", CHECKOUT / "src" / "main.py", "--config=iql", "--env-config=sc2"]
    command += ["with", "batch_size_run=1", "test_nepisode=1", "threads=1"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        while not list(tmp_path.glob("results/sacred/1/resume/0")):
            assert process.poll() is None
            time.sleep(0.05)
        for target in (*psutil.Process(process.pid).children(recursive=True), process):
            target.send_signal(signal_number)
        process.communicate()
    assert len(list_launch_seeds(game_directory)) == 1
    assert Run(tmp_path / "results" / "sacred" / "1").status == "INTERRUPTED"
    assert not list((tmp_path / "tmp").glob("graphmarl-*"))


@needs_smac
def test_no_game_outlives_a_killed_run(game_directory):
    command = [sys.executable, "-u", CHECKOUT / "src" / "main.py", "--config=iql", "--env-config=sc2"]
    with subprocess.Popen([*command, "with", "batch_size_run=2"], stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("Run 1"))
        assert len(list_game_processes(game_directory)) == 2
        process.kill()
    assert wait_until(lambda: not list_game_processes(game_directory))
