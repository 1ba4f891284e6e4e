"""`pettingzoo`: any cooperative PettingZoo parallel environment with discrete actions."""

import functools
import importlib.util
import pkgutil
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from graphmarl.envs.pettingzoo.loading import (
    MAX_EPISODE_LIMIT,
    KeywordArguments,
    is_supported_module,
    parse_module_name,
)
from graphmarl.envs.subprocesses import SingleEnv, SubprocessEnv, SubprocessSettings
from graphmarl.errors import ConfigError


class PettingZooSettings(SubprocessSettings):
    module: Annotated[str, AfterValidator(parse_module_name)] = "mpe2.simple_spread_v4"
    """A module that defines `parallel_env`, or a .py file below the working directory."""
    kwargs: KeywordArguments = Field(default_factory=dict)
    """Keyword arguments of `parallel_env`."""
    episode_limit: Annotated[int, Field(ge=1, le=MAX_EPISODE_LIMIT)] | None = None
    """Steps after which an episode is truncated. With none, only the environment ends episodes."""
    reward_scalarisation: Literal["mean", "sum", "individual"] | None = None
    """How unequal rewards become the team's. With none, only tasks known to be cooperative may have them."""


class PettingZooEnv(SubprocessEnv):
    """`n_envs` copies of a PettingZoo environment, each in a worker process."""

    Settings = PettingZooSettings

    def __init__(self, settings: PettingZooSettings, n_envs: int, seed: int) -> None:
        self.check_installed(settings)
        self.task_name = settings.module
        super().__init__(settings, n_envs, seed, functools.partial(_make_worker_env, settings))

    @classmethod
    def check_installed(cls, settings: PettingZooSettings) -> None:
        if not importlib.util.find_spec("pettingzoo"):
            raise ConfigError("PettingZoo is not installed. Run: pip install pettingzoo mpe2")

    @classmethod
    def get_imported_modules(cls, settings: PettingZooSettings) -> dict[str, str]:
        return {} if is_supported_module(settings.module) else {"module": settings.module}


def _make_worker_env(settings: PettingZooSettings, seed: int) -> SingleEnv:
    """Runs in the worker, so that the training process imports neither PettingZoo nor `settings.module`."""
    return pkgutil.resolve_name("graphmarl.envs.pettingzoo.worker_env:make_pettingzoo_env")(settings, seed)
