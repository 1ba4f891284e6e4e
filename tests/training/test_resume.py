import contextlib
import errno
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphmarl
from graphmarl.cli.main import main
from graphmarl.config.load import load_config
from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.tracking.run_directory import Run, find_checkpoints, get_status, get_utc_time
from graphmarl.training import checkpoints
from graphmarl.training.options import RunOptions
from graphmarl.training.session import execute_run
from graphmarl.training.trainer import Trainer
from tests.helpers import (
    assert_close,
    call_at_step,
    curves,
    get_tiny_settings,
    start_process,
    train_until,
    wait_until,
    weights,
)


def make_settings(algorithm, directory, **overrides):
    return (
        get_tiny_settings(algorithm)
        | {"local_results_path": str(directory), "t_max": 900, "checkpoint_seconds": 0}
        | overrides
    )


def assert_same_run(actual, expected):
    assert (actual.status, curves(actual)) == ("COMPLETED", curves(expected))
    assert_close(weights(actual), weights(expected), tolerance=0)
    assert json.loads((actual.folder / "metrics.json").read_bytes()) == actual.metrics
    assert not actual.resume_directory.exists()


@pytest.fixture
def make_interrupted_run(tmp_path):
    def make_interrupted_run(algorithm="qmix", env="sc2sim", **overrides):
        with pytest.raises(KeyboardInterrupt):
            train_until(450, signal.SIGTERM, algorithm, env, make_settings(algorithm, tmp_path, **overrides))
        return Run(tmp_path / "sacred" / "1")

    return make_interrupted_run


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    return graphmarl.train(
        "qmix", "sc2sim", make_settings("qmix", tmp_path_factory.mktemp("uninterrupted")), quiet=True
    )


@pytest.mark.parametrize("env", ["sc2sim", "formation"])
@pytest.mark.parametrize(
    ("algorithm", "overrides"),
    [
        ("graphcomm", {"buffer_size": 6, "message_drop": 0.2}),
        ("qmix", {"overlap": True, "threads": 2, "optimizer": "soap", "lr_anneal": 0.8}),
        ("coma", {}),
        ("sga", {"rollout_steps": 250}),
        ("maddpg", {}),
    ],
)
def test_a_stopped_or_killed_run_ends_as_an_uninterrupted_one(
    make_interrupted_run, tmp_path, algorithm, overrides, env
):
    interrupted = make_interrupted_run(algorithm, env, checkpoint_seconds=1e6, **overrides)
    uid = interrupted.record["meta"]["graphmarl"]["uid"]
    assert interrupted.status == "INTERRUPTED"
    expected = graphmarl.train(algorithm, env, make_settings(algorithm, tmp_path, **overrides), quiet=True)
    assert_same_run(graphmarl.resume(interrupted, quiet=True), expected)
    assert interrupted.record["meta"]["graphmarl"]["uid"] == uid

    # A kill loses the round since the last checkpoint. Dropping that checkpoint too loses records as well.
    killed_process = start_process(
        train_until, 600, signal.SIGKILL, algorithm, env, make_settings(algorithm, tmp_path, **overrides)
    )
    killed_process.join()
    killed = Run(tmp_path / "sacred" / "3")
    assert (killed_process.exitcode, killed.status) == (-signal.SIGKILL, "RUNNING")
    shutil.rmtree(killed.weights.parent)
    assert_same_run(graphmarl.resume(killed.folder, quiet=True), expected)


def is_being_written(directory):
    return any(name.endswith(".partial") for _, _, names in os.walk(directory) for name in names)


def test_thirty_kills_at_random_moments_lose_nothing(tmp_path):
    rng, run, mid_write = random.Random(0), Run(tmp_path / "sacred" / "1"), 0
    overrides = make_settings("qmix", tmp_path, t_max=12_000, buffer_size=20)
    for kill in range(30):
        before = run.weights
        call = (graphmarl.resume, run.folder) if kill else (graphmarl.train, "qmix", "sc2sim", overrides)
        process = start_process(*call, quiet=True)
        assert wait_until(lambda: run.folder.exists() and (not kill or run.weights != before))  # noqa: B023
        while kill % 3 == 1 and process.is_alive() and not is_being_written(run.resume_directory):
            pass
        time.sleep(0 if kill % 3 == 1 else rng.uniform(0, 0.04))
        process.kill()
        process.join()
        mid_write += is_being_written(run.folder)
        assert (process.exitcode, run.status, run.config["t_max"]) == (-signal.SIGKILL, "RUNNING", 12_000)
        assert all(curve["steps"] == sorted(set(curve["steps"])) for curve in run.metrics.values())
    assert mid_write
    expected = graphmarl.train("qmix", "sc2sim", overrides | {"checkpoint_seconds": 1e6}, quiet=True)
    assert_same_run(graphmarl.resume(run, quiet=True), expected)
    assert not is_being_written(run.folder)


def test_a_checkpoint_writes_only_new_episodes_and_evicted_ones_are_removed(make_interrupted_run, monkeypatch):
    written, to_columns = [], checkpoints.to_columns
    monkeypatch.setattr(checkpoints, "to_columns", lambda episodes: written.extend(episodes) or to_columns(episodes))
    run = make_interrupted_run(buffer_size=6)
    assert len(written) == len(set(written)) > 12
    assert (len(list(run.resume_directory.glob("episodes/*"))), len(list(run.resume_directory.glob("*/state.pt")))) == (
        3,
        2,
    )


def flip_bit(file):
    contents = bytearray(file.read_bytes())
    contents[len(contents) // 2] ^= 1
    file.write_bytes(contents)


@pytest.mark.parametrize("corrupt_file", [flip_bit, lambda file: file.write_bytes(file.read_bytes()[:-99]), os.remove])
@pytest.mark.parametrize("pattern", ["*/state.pt", "episodes/*"])
def test_a_corrupt_checkpoint_is_named_and_the_one_before_is_used(
    make_interrupted_run, uninterrupted_run, pattern, corrupt_file
):
    run = make_interrupted_run()
    corrupt_file(newest := max(run.resume_directory.glob(pattern), key=os.path.getmtime))
    assert_same_run(graphmarl.resume(run, quiet=True), uninterrupted_run)
    assert f"{newest} is corrupt" in (run.folder / "cout.txt").read_text() or corrupt_file is os.remove


def test_with_every_checkpoint_corrupt_the_run_is_left_as_it_is(make_interrupted_run):
    run = make_interrupted_run()
    before = run.record, run.metrics
    for file in run.resume_directory.glob("*/state.pt"):
        flip_bit(file)
    with pytest.raises(ConfigError, match=r"is corrupt.*No earlier checkpoint"):
        graphmarl.resume(run, quiet=True)
    assert (run.record, run.metrics) == before


def test_a_full_disk_stops_the_run_and_preserves_the_last_checkpoint(tmp_path, monkeypatch, uninterrupted_run):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    call_at_step(monkeypatch, 450, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1])))
    try:
        with pytest.raises(GraphMarlError, match=r"Cannot write a checkpoint.*too large.*is intact.*graphmarl resume"):
            graphmarl.train("qmix", "sc2sim", make_settings("qmix", tmp_path), quiet=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    run = Run(tmp_path / "sacred" / "1")
    assert (run.status, list(run.folder.rglob("*.partial"))) == ("FAILED", [])
    assert_same_run(graphmarl.resume(run, quiet=True), uninterrupted_run)
    assert "fail_trace" not in run.record


def test_a_running_run_cannot_be_resumed_twice(tmp_path, monkeypatch):
    call_at_step(monkeypatch, 0, lambda: graphmarl.resume(tmp_path / "sacred" / "1"))
    with pytest.raises(GraphMarlError, match="still running in another process"):
        graphmarl.train("qmix", "sc2sim", make_settings("qmix", tmp_path), quiet=True)


def test_a_finished_run_is_not_modified(uninterrupted_run, capsys):
    before = uninterrupted_run.record
    assert main(["resume", str(uninterrupted_run.folder)]) == 0
    assert (uninterrupted_run.record, "nothing to resume" in capsys.readouterr().out) == (before, True)


def test_a_run_is_not_continued_under_other_rules(make_interrupted_run, monkeypatch):
    run = make_interrupted_run()
    monkeypatch.setattr("graphmarl.envs.smac.simulator.RULES_VERSION", 99)
    with pytest.raises(ConfigError, match=r"rules_version=99 \(was"):
        graphmarl.resume(run)


def test_checkpoint_path_loads_the_whole_state_where_the_settings_are_the_same(
    make_interrupted_run, uninterrupted_run, tmp_path
):
    source = {"checkpoint_path": make_interrupted_run().folder}
    same, other = (
        graphmarl.train("qmix", "sc2sim", make_settings("qmix", tmp_path, **source, lr=lr), quiet=True)
        for lr in (5e-4, 1e-3)
    )
    assert_close(weights(same), weights(uninterrupted_run), tolerance=0)
    assert "start afresh" in (other.folder / "cout.txt").read_text()


def test_an_external_environment_restarts_its_episodes_and_says_so(make_interrupted_run):
    pytest.importorskip("pettingzoo")
    run = graphmarl.resume(make_interrupted_run(env="pettingzoo", batch_size_run=1), quiet=True)
    assert run.metrics["test_return_mean"]["steps"] == [0, 200, 400, 600, 800, 900]
    assert "episodes that were under way start again" in (run.folder / "cout.txt").read_text()


def test_tensorboard_shows_each_step_of_a_resumed_run_once(make_interrupted_run):
    run = make_interrupted_run(use_tensorboard=True)
    shutil.rmtree(max(run.resume_directory.glob("[0-9]*"), key=os.path.getmtime))
    graphmarl.resume(run, quiet=True)
    board = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    for name, curve in run.metrics.items():
        assert [point.step for point in board.Scalars(name)] == curve["steps"]
        assert [point.value for point in board.Scalars(name)] == pytest.approx(curve["values"], rel=1e-6)


def test_a_stale_heartbeat_shows_as_dead(uninterrupted_run):
    running = uninterrupted_run.record | {"status": "RUNNING", "stop_time": None}
    silent = running | dict.fromkeys(("start_time", "heartbeat"), "2020-01-01T00:00:00")
    assert [get_status(record) for record in (silent, silent | {"status": "FAILED"})] == ["DEAD", "FAILED"]
    assert get_status(silent | {"heartbeat": str(get_utc_time())}) == "RUNNING"


def test_runs_that_start_together_get_their_own_directories(tmp_path):
    overrides = make_settings("iql", tmp_path, t_max=1)
    for process in [start_process(graphmarl.train, "iql", "sc2sim", overrides, quiet=True) for _ in range(4)]:
        process.join()
    assert sorted((directory.name, Run(directory).status) for directory in tmp_path.glob("sacred/*")) == [
        (n, "COMPLETED") for n in "1234"
    ]


@pytest.mark.parametrize(
    "corrupt_log",
    [
        lambda log: log.write_bytes(log.read_bytes()[:-30]),
        lambda log: log.write_bytes(b"\n" + log.read_bytes().replace(b'"metrics"', b'"other"', 1)),
        lambda log: log.unlink(),
    ],
)
def test_a_corrupt_metrics_log_is_restored_from_the_checkpoint(make_interrupted_run, uninterrupted_run, corrupt_log):
    run = make_interrupted_run()
    corrupt_log(run.folder / "metrics.jsonl")
    assert_same_run(graphmarl.resume(run, quiet=True), uninterrupted_run)


def test_a_run_without_a_checkpoint_restarts_and_keeps_its_earlier_weights(make_interrupted_run, uninterrupted_run):
    run = make_interrupted_run()
    earlier_weights = run.weights.relative_to(run.folder)
    shutil.rmtree(run.resume_directory)
    assert_same_run(graphmarl.resume(run, quiet=True), uninterrupted_run)
    assert len(list(run.folder.glob(f"superseded-*/{earlier_weights}"))) == 1


def test_sighup_saves_a_checkpoint_unless_it_is_ignored(tmp_path):
    arguments = 450, signal.SIGHUP, "qmix", "sc2sim", make_settings("qmix", tmp_path, checkpoint_seconds=1e6)
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        train_until(*arguments)
        signal.signal(signal.SIGHUP, lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            train_until(*arguments)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    ignoring, stopping = (Run(tmp_path / "sacred" / number) for number in "12")
    assert (ignoring.status, stopping.status) == ("COMPLETED", "INTERRUPTED")
    assert max(find_checkpoints(stopping.resume_directory, "state.pt")) > 450


@pytest.mark.parametrize(("error_number", "status"), [(errno.EPIPE, "INTERRUPTED"), (errno.EIO, "COMPLETED")])
def test_a_closed_pipe_stops_a_run_and_a_closed_terminal_does_not(
    tmp_path, monkeypatch, uninterrupted_run, error_number, status
):
    class ClosedStream(io.StringIO):
        def write(self, text):
            raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(sys, "stdout", ClosedStream())
    with contextlib.suppress(KeyboardInterrupt):
        graphmarl.train("qmix", "sc2sim", make_settings("qmix", tmp_path))
    assert Run(tmp_path / "sacred" / "1").status == status
    assert_same_run(graphmarl.resume(tmp_path / "sacred" / "1", quiet=True), uninterrupted_run)


def test_torchs_global_generator_resumes_where_it_stopped(make_interrupted_run, monkeypatch):
    draws, run_iteration = [], Trainer.run_iteration
    monkeypatch.setattr(
        Trainer, "run_iteration", lambda trainer: draws.append(torch.rand(1).item()) or run_iteration(trainer)
    )
    graphmarl.resume(make_interrupted_run(), quiet=True)
    assert len(set(draws)) == len(draws)


def test_another_thread_stops_a_run_through_its_event(tmp_path, monkeypatch):
    stop_event = threading.Event()
    call_at_step(monkeypatch, 100, stop_event.set)
    config = load_config("qmix", "sc2sim", make_settings("qmix", tmp_path))
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(execute_run, config, RunOptions(quiet=True, stop_event=stop_event)).exception()
    assert (isinstance(error, KeyboardInterrupt), Run(tmp_path / "sacred" / "1").status) == (True, "INTERRUPTED")
