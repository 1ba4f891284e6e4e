"""`sc2`: SMAC on the real StarCraft II."""

import functools
import os
import pkgutil
import signal
from pathlib import Path
from typing import Any, ClassVar, Literal

from graphmarl.envs.smac.settings import SmacSettings
from graphmarl.envs.smac.starcraft_installation import find_game_directory, list_map_names
from graphmarl.envs.subprocesses import SingleEnv, SubprocessEnv, SubprocessSettings
from graphmarl.envs.worker import STOP_SIGNALS
from graphmarl.errors import GraphMarlError, make_unknown_name_error


class StarCraftSettings(SmacSettings, SubprocessSettings):
    difficulty: Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"] = "7"
    """The level of the built-in AI."""


class StarCraftEnv(SubprocessEnv):
    """`n_envs` games, each driven by oxwhirl/smac in its own worker process."""

    Settings: type[StarCraftSettings] = StarCraftSettings
    saves_replays = True
    worker_class_name: ClassVar[str] = "graphmarl.envs.smac.starcraft_worker:SmacWorkerEnv"

    def __init__(self, settings: StarCraftSettings, n_envs: int, seed: int) -> None:
        self.task_name = settings.map_name
        game_directory = self._find_game_directory(settings)
        make_env = functools.partial(_make_worker_env, self.worker_class_name, settings, game_directory)
        super().__init__(settings, n_envs, seed, make_env)

    @classmethod
    def check_installed(cls, settings: StarCraftSettings) -> None:
        cls._find_game_directory(settings)

    @classmethod
    def _find_game_directory(cls, settings: Any) -> Path:
        """Return the game's directory, or raise a ConfigError if something that `settings` needs is not installed."""
        game_directory = find_game_directory(settings.game_version, "smac", "sc2sim")
        if settings.map_name not in (map_names := list_map_names(game_directory)):
            raise make_unknown_name_error("map", settings.map_name, map_names)
        return game_directory

    def save_replays(self) -> list[Path]:
        replays = self._call_workers("save_replay", {env: (env,) for env in range(len(self._workers))})
        if not replays:
            raise GraphMarlError("No replay was saved: every game crashed while writing its replay.")
        return list(replays.values())


def _make_worker_env(class_name: str, settings: StarCraftSettings, game_directory: Path, seed: int) -> SingleEnv:
    """Runs in the worker, so that the training process never imports pysc2."""
    os.environ |= {"SC2PATH": str(game_directory), "no_proxy": "127.0.0.1"}
    # The game inherits both settings. The mask holds if it installs handlers, SIG_IGN if a shell script starts it.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    pkgutil.resolve_name("graphmarl.envs.smac.starcraft_protocol:load_protocol_module")()
    return pkgutil.resolve_name(class_name)(settings, seed)
