"""A single-episode environment with injectable faults. Worker processes import it."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress

from graphmarl.envs.base import EnvInfo
from graphmarl.envs.subprocesses import SingleEnv, StepResult
from graphmarl.envs.worker import BackendCrashError

INFO = EnvInfo(n_agents=2, n_actions=3, obs_size=1, state_size=1, episode_limit=4, agent_types=(0, 1))


class FakeEnv(SingleEnv):
    """Four steps with reward 1. Each file `<fault>.<digit>` in `directory` makes one episode's second step fail.

    It starts a child process, writes `<child's pid>.pid` into `directory`, and creates a temporary directory.
    """

    def __init__(self, directory, seed):
        self.directory, self.seed = directory, seed
        self.child = subprocess.Popen(["sleep", "600"])
        (directory / f"{self.child.pid}.pid").touch()
        tempfile.mkdtemp()

    def get_env_info(self):
        return INFO, {"backend": "fake"}

    def set_seed(self, seed):
        self.seed = seed

    def reset(self):
        self.step_count = 0
        return StepResult({"avail_actions": True, "alive": True, "state": self.seed % 2**20}, {})

    def step(self, actions):
        self.step_count += 1
        for file in self.directory.glob("*.[0-9]") if self.step_count == 2 else ():
            with suppress(FileNotFoundError):
                file.unlink()
                self.inject_fault(file.stem)
        frame = {"avail_actions": True, "alive": True, "reward": 1, "terminated": self.step_count == 4}
        return StepResult(frame, {f"took_action_{actions[0]}": 1})

    def inject_fault(self, fault):
        if fault == "exit":
            os._exit(1)
        time.sleep(600 if fault == "hang" else 0)
        raise BackendCrashError("of an injected fault") if fault == "crash" else ZeroDivisionError("a bug")
