import contextlib
import functools
import signal
import subprocess
import sys
import tempfile

import numpy as np
import psutil
import pytest

from graphmarl.envs.subprocesses import SubprocessEnv, SubprocessSettings
from graphmarl.errors import GraphMarlError
from tests.envs.fake_env import INFO, FakeEnv
from tests.helpers import CHECKOUT, wait_until

PARENT_PROGRAM = """
import functools, pathlib, sys, tempfile
sys.path.insert(0, "src")
from graphmarl.envs.subprocesses import SubprocessEnv, SubprocessSettings
from tests.envs.fake_env import FakeEnv
tempfile.tempdir = sys.argv[1]
env = SubprocessEnv(SubprocessSettings(), 1, 0, functools.partial(FakeEnv, pathlib.Path(sys.argv[1])))
print(flush=True)
input()
"""


def count_live_children(directory):
    def is_alive(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return False

    return sum(is_alive(int(file.stem)) for file in directory.glob("*.pid"))


def list_temporary_directories(directory):
    return list(directory.glob("graphmarl-*"))


@pytest.fixture
def make_env(tmp_path, monkeypatch):
    """Builds a SubprocessEnv of FakeEnvs, and checks that closing it leaves no process or temporary directory."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with contextlib.ExitStack() as stack:

        def make_env(n_envs, **settings):
            env = SubprocessEnv(SubprocessSettings(**settings), n_envs, 0, functools.partial(FakeEnv, tmp_path))
            return stack.enter_context(contextlib.closing(env))

        yield make_env
    assert wait_until(lambda: count_live_children(tmp_path) == 0)
    assert not list_temporary_directories(tmp_path)


def run_episodes(env):
    """Run one episode in each worker, in which worker i takes action i. Return each episode's return."""
    envs = np.arange(len(env.frame.terminated))
    returns = np.zeros(len(envs))
    env.reset(envs)
    while len(envs):
        env.step(envs, np.repeat(envs[:, None], INFO.n_agents, axis=1))
        returns[envs] += env.frame.reward[envs, 0]
        envs = envs[~(env.frame.terminated | env.frame.discarded)[envs]]
    return returns.tolist()


def get_seeds(env):
    env.reset(np.arange(len(env.frame.state)))
    return set(env.frame.state[:, 0].tolist())


def test_workers_have_separate_seeds_actions_and_stats(make_env, tmp_path):
    env = make_env(2)
    assert (env.info, env.provenance(), count_live_children(tmp_path)) == (INFO, {"backend": "fake"}, 2)
    assert run_episodes(env) == [4, 4]
    np.testing.assert_equal(env.episode_stats(), {"took_action_0": [1, 0], "took_action_1": [0, 1]})
    assert env.frame.agent_types.tolist() == [[0, 1], [0, 1]]

    initial_seeds = get_seeds(env)
    env.load_state_dict(env.state_dict())
    assert len(initial_seeds | get_seeds(env)) == 4  # a resumed run does not repeat its first episodes


@pytest.mark.parametrize("fault", ["crash", "exit", "hang"])
def test_crashed_worker_is_restarted_and_its_episode_is_discarded(make_env, tmp_path, fault):
    env = make_env(2, reply_timeout=8 if fault == "hang" else 120)
    (tmp_path / f"{fault}.1").touch()
    returns = run_episodes(env)
    assert sorted(zip(returns, env.frame.discarded, strict=True)) == [(1, True), (4, False)]
    assert (run_episodes(env), env.frame.discarded.any(), env.counters()) == ([4, 4], False, {"restarts": 1})
    assert wait_until(lambda: count_live_children(tmp_path) == 2)


def test_only_consecutive_failures_stop_the_run(make_env, tmp_path):
    env = make_env(1, max_restarts=1)
    for expected_return in (1, 4, 1):
        if expected_return == 1:
            (tmp_path / "crash.1").touch()
        assert run_episodes(env) == [expected_return]
    (tmp_path / "crash.1").touch()
    with pytest.raises(GraphMarlError, match="failed 2 times in a row, last because of an injected fault"):
        run_episodes(env)


def test_worker_exception_is_reported_with_its_traceback(make_env, tmp_path):
    (tmp_path / "bug.1").touch()
    with pytest.raises(GraphMarlError, match=r"(?s)fake_env\.py.*a bug"):
        run_episodes(make_env(1))


def test_stop_signals_to_every_process_cause_no_restart(make_env, tmp_path):
    unrelated_processes = set(psutil.Process().children())
    env = make_env(1)
    worker_and_watchdog = set(psutil.Process().children()) - unrelated_processes
    assert len(worker_and_watchdog) == len(list_temporary_directories(tmp_path)) + 1 == 2
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        for process in worker_and_watchdog:
            process.send_signal(signal_number)
        assert (run_episodes(env), env.counters()) == ([4], {"restarts": 0})


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_or_temporary_directory_outlives_a_killed_parent(tmp_path, signal_number):
    command = [sys.executable, "-c", PARENT_PROGRAM, tmp_path]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert count_live_children(tmp_path) == len(list_temporary_directories(tmp_path)) == 1
        for child in psutil.Process(parent.pid).children():
            if signal_number != signal.SIGKILL or child.cmdline()[0] == sys.executable:  # no watchdog survives SIGKILL
                child.send_signal(signal_number)
        parent.send_signal(signal_number)
    assert wait_until(lambda: count_live_children(tmp_path) == 0 and not list_temporary_directories(tmp_path))
