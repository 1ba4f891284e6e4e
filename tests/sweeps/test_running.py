"""Sweeps that train in subprocesses, some of which are killed."""

import contextlib
import math
import resource
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import yaml

import graphmarl
from graphmarl.cli.main import main
from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.sweeps.grid import Grid
from graphmarl.sweeps.job_process import LaunchOptions
from graphmarl.sweeps.job_training import train_job
from graphmarl.sweeps.plan import PlanOptions, plan_jobs
from graphmarl.tracking.run_directory import find_runs
from graphmarl.training.options import RunOptions
from tests.helpers import CHECKOUT, curves, get_tiny_settings, wait_until

SETTINGS = get_tiny_settings("qmix") | {"threads": 1, "checkpoint_seconds": 0}
# Pauses each run at step 300 for as long as a file exists, or makes it fail there.
PLUGIN = """
import os, pathlib, time
from graphmarl.training.trainer import Trainer

def run_iteration(trainer, run_iteration=Trainer.run_iteration):
    if trainer.t_env >= 300 and trainer.run.label == "broken":
        raise RuntimeError("a bug of the user's")
    if trainer.t_env >= 300 and pathlib.Path("pause").exists():
        pathlib.Path(f"paused-{os.getpid()}").touch()
        while pathlib.Path("pause").exists():
            time.sleep(0.01)
    return run_iteration(trainer)

if __import__("sys").argv[0].endswith("sweep_worker.py"):
    Trainer.run_iteration = run_iteration
"""


@pytest.fixture(scope="module")
def uninterrupted_curves(tmp_path_factory):
    settings = SETTINGS | {"local_results_path": tmp_path_factory.mktemp("uninterrupted")}
    return [curves(graphmarl.train("qmix", "sc2sim", settings | {"seed": seed}, quiet=True)) for seed in (1, 2)]


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = SETTINGS | {"config": "qmix", "env_config": "sc2sim", "seed": [1, 2]}
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump(grid))
    (tmp_path / "pause.py").write_text(PLUGIN)
    command = [sys.executable, CHECKOUT / "src" / "main.py", "sweep", "grid.yaml", "--plugin=pause.py", "--memory=0.1"]
    started = []

    def start(*arguments):
        started.append(
            subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return started[-1]

    yield start
    (tmp_path / "pause").unlink(missing_ok=True)
    for process in started:
        with process:
            process.kill()


def wait_for_paused_runs(directory, count):
    """The runs' processes, once that many are paused."""
    assert any(wait_until(lambda: len(list(directory.glob("paused-*"))) >= count) for _ in range(5))
    return [psutil.Process(int(file.name.removeprefix("paused-"))) for file in directory.glob("paused-*")]


def read_curves(directory):
    return [curves(run) for run in find_runs(directory / "results")]


def test_after_a_kill_two_copies_finish_each_run_once_as_if_uninterrupted(start, tmp_path, uninterrupted_curves):
    (tmp_path / "pause").touch()
    sweep = start("--jobs=2")
    killed, orphan = wait_for_paused_runs(tmp_path, 2)
    sweep.kill()
    sweep.wait()
    killed.kill()
    (tmp_path / "pause").unlink()
    assert wait_until(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)
    assert sorted(run.status for run in find_runs(tmp_path)) == ["INTERRUPTED", "RUNNING"]
    copies = [start("--jobs=1"), start("--jobs=1")]
    assert [copy.wait(120) for copy in copies] == [0, 0]
    assert read_curves(tmp_path) == uninterrupted_curves
    assert [len(run.record["meta"]["graphmarl"]["resumes"]) for run in find_runs(tmp_path)] == [1, 1]
    assert "2 runs, of which 2 have finished" in start("--dry-run").communicate()[0]


def test_a_failure_is_retried_a_bounded_number_of_times_and_preserves_the_others(start, tmp_path):
    arguments = ["--retries=1", "with", "seed=1", "label=broken,valid"]
    for _ in range(2):
        sweep = start(*arguments)
        assert "has no retries left. RuntimeError: a bug of the user's" in sweep.communicate()[0]
        assert sweep.returncode == 1
        (failures,) = tmp_path.rglob("failures.txt")
        assert len(failures.read_text().splitlines()) == 2
        assert {run.config["label"]: run.status for run in find_runs(tmp_path)} == {
            "broken": "FAILED",
            "valid": "COMPLETED",
        }


def test_a_start_that_fails_for_lack_of_disk_space_does_not_use_up_the_retries(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump(SETTINGS | {"config": "qmix", "env_config": "sc2sim"}))
    (job,) = plan_jobs(Grid.load("grid.yaml", {}), PlanOptions())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        assert main(["sweep", "grid.yaml", "--retries=0"]) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot run. Cannot write a checkpoint" in capsys.readouterr().out
    assert (job.failures, job.run.status) == ([], "FAILED")
    train_job(job, RunOptions())
    assert (job.is_done, "restarts from step 0" in capsys.readouterr().out) == (True, True)


@pytest.fixture
def ray_on_loopback(monkeypatch):
    """Ray otherwise replaces 127.0.0.1 with the machine's external address."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    pytest.importorskip("ray")


def test_an_address_with_no_ray_cluster_is_rejected(start, ray_on_loopback):
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        sweep = start("--ray", f"127.0.0.1:{unconnected_socket.getsockname()[1]}")
        assert "Cannot reach a Ray cluster" in sweep.communicate(timeout=120)[0]
    assert sweep.returncode == 2


@pytest.fixture
def cluster(ray_on_loopback):
    cluster = pytest.importorskip("ray.cluster_utils").Cluster()
    for cores in (0, 1, 1):
        cluster.add_node(
            num_cpus=cores, node_ip_address="127.0.0.1", include_dashboard=False, object_store_memory=10**8
        )
    yield cluster
    cluster.shutdown()


def test_a_ray_cluster_finishes_a_sweep_although_a_node_is_killed(
    start, tmp_path, uninterrupted_curves, cluster, capsys
):
    from graphmarl.sweeps.ray_executor import RayExecutor  # noqa: PLC0415 (it needs Ray)

    assert main(["sweep", "grid.yaml", "--ray", cluster.address, "with", "use_cuda=true"]) == 2
    assert "No node has the 1 CPU and 0.0625 GPU" in capsys.readouterr().err
    unshared = SimpleNamespace(name=str(tmp_path / "seen by no node"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("tempfile.NamedTemporaryFile", lambda **_: contextlib.nullcontext(unshared))
        with pytest.raises(ConfigError, match="shared file system"):
            RayExecutor(cluster.address, tmp_path, LaunchOptions((), "", 1), None, 1, print)

    (tmp_path / "pause").touch()
    sweep, killed_node = start("--ray", cluster.address), next(iter(cluster.worker_nodes))
    runs = wait_for_paused_runs(tmp_path, 2)
    raylet = psutil.Process(killed_node.all_processes["raylet"][0].process.pid)
    (killed_run,) = set(raylet.children(recursive=True)) & set(runs)
    cluster.remove_node(killed_node, allow_graceful=False)
    with contextlib.suppress(psutil.NoSuchProcess):
        killed_run.kill()
    (tmp_path / "pause").unlink()
    assert "failed, and will be resumed" in sweep.communicate(timeout=180)[0]
    assert (sweep.returncode, read_curves(tmp_path)) == (0, uninterrupted_curves)


def test_a_slow_ray_node_is_waited_for_and_a_timeout_is_reported_as_one(monkeypatch):
    ray = pytest.importorskip("ray")
    from graphmarl.sweeps.ray_executor import wait_for_node  # noqa: PLC0415 (it needs Ray)

    poll_results, messages = [[], [], ["task"], []], []
    monkeypatch.setattr(ray, "wait", lambda *_, **__: (poll_results.pop(0), []))
    monkeypatch.setattr(ray, "get", lambda _: "")
    wait_for_node("busy", "task", math.inf, messages.append)
    assert messages == ["Waiting for the Ray node busy, which has not answered yet."] * 2
    with pytest.raises(GraphMarlError, match="busy timed out"):
        wait_for_node("busy", "task", 0, messages.append)
