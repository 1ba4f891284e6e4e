"""`gymma`: EPyMARL's multi-agent Gymnasium tasks, such as level-based foraging and the robot warehouse."""

import functools
import importlib.util
import pkgutil
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from graphmarl.envs.pettingzoo.loading import (
    MAX_EPISODE_LIMIT,
    KeywordArguments,
    is_supported_module,
    parse_module_name,
)
from graphmarl.envs.subprocesses import SingleEnv, SubprocessEnv, SubprocessSettings
from graphmarl.errors import ConfigError

# Keyword arguments with which MPE, level-based foraging and the warehouse take their own time limits.
_TIME_LIMIT_KWARGS = ("max_cycles", "max_episode_steps", "max_steps")
# EPyMARL loads these modules for its deprecated `pz-mpe-...` keys, because mpe2 1.2 renamed the two tasks.
_RENAMED_MODULES = {"mpe2.simple_spread_v3": "mpe2.simple_spread_v4", "mpe2.simple_tag_v3": "mpe2.simple_tag_v4"}


class TaskKey(NamedTuple):
    """A parsed `env_args.key`."""

    module: str  # to import first; empty if Gymnasium itself registers `env_id`
    env_id: str | None  # None for a PettingZoo module


def parse_task_key(key: str) -> TaskKey:
    """Parse `MODULE:ID`, `ID`, `pz:MODULE` or `pz-LIBRARY-NAME`. Raise ValueError for an invalid module name."""
    if key.startswith("pz:"):
        return TaskKey(parse_module_name(key.removeprefix("pz:")), None)
    if key.startswith("pz-"):
        library, _, name = key.removeprefix("pz-").partition("-")
        package = "mpe2" if library == "mpe" else f"pettingzoo.{library}"
        module = parse_module_name(f"{package}.{name.replace('-', '_')}")
        return TaskKey(_RENAMED_MODULES.get(module, module), None)
    module, separator, env_id = key.rpartition(":")
    return TaskKey(parse_module_name(module) if separator else "", env_id)


class GymmaSettings(SubprocessSettings):
    key: str = "lbforaging:Foraging-8x8-2p-3f-v3"
    """`MODULE:ID` of a Gymnasium environment, or `pz:MODULE` of a PettingZoo one."""
    time_limit: Annotated[int, Field(ge=1, le=MAX_EPISODE_LIMIT)] = 100
    """Steps after which an episode is truncated."""
    pretrained_wrapper: str | None = None
    """Only none: the pretrained opponents are files of EPyMARL."""
    kwargs: KeywordArguments = Field(default_factory=dict)
    """Keyword arguments of the environment."""
    common_reward: bool = True
    """Whether all agents learn from one team reward, rather than each from its own."""
    reward_scalarisation: Literal["sum", "mean"] | None = None
    """How the agents' rewards become the team's. With none they are summed, unless the agents may be opponents."""
    truncation_as_termination: bool = False
    """Whether learners treat a truncation as terminal, and so do not bootstrap."""

    @field_validator("key")
    @classmethod
    def _check_key(cls, key: str) -> str:
        if key.startswith("vmas-"):
            raise ValueError("is registered by EPyMARL's own VMAS wrapper, which graphmarl does not have")
        parse_task_key(key)
        return key

    @field_validator("pretrained_wrapper")
    @classmethod
    def _reject_pretrained_wrapper(cls, name: str | None) -> None:
        if name is not None:
            raise ValueError("is not supported: its opponent policies are part of EPyMARL")

    @model_validator(mode="after")
    def _check_time_limits(self) -> Self:
        for name in _TIME_LIMIT_KWARGS if "time_limit" not in self.model_fields_set else ():
            if isinstance(limit := self.kwargs.get(name), int | float) and limit > self.time_limit:
                raise ConfigError(
                    f"{name}={limit} exceeds the default env_args.time_limit={self.time_limit}, which would truncate "
                    "every episode first. Set env_args.time_limit too."
                )
        return self


class GymmaEnv(SubprocessEnv):
    """`n_envs` copies of a multi-agent Gymnasium environment, each in a worker process."""

    Settings = GymmaSettings

    def __init__(self, settings: GymmaSettings, n_envs: int, seed: int) -> None:
        self.check_installed(settings)
        self.task_name = settings.key
        super().__init__(settings, n_envs, seed, functools.partial(_make_worker_env, settings))

    @classmethod
    def check_installed(cls, settings: GymmaSettings) -> None:
        if not importlib.util.find_spec("gymnasium"):
            raise ConfigError("Gymnasium is not installed. Run: pip install gymnasium lbforaging rware")

    @classmethod
    def get_imported_modules(cls, settings: GymmaSettings) -> dict[str, str]:
        module = parse_task_key(settings.key).module
        return {} if not module or is_supported_module(module) else {"key": module}


def _make_worker_env(settings: GymmaSettings, seed: int) -> SingleEnv:
    """Runs in the worker, so that the training process imports neither Gymnasium nor the key's module."""
    return pkgutil.resolve_name("graphmarl.envs.gymma.worker_env:GymmaWorkerEnv")(settings, seed)
