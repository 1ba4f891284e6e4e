"""One real game through oxwhirl/smac. Only worker processes import this."""

from typing import Any

import numpy as np
from smac.env import StarCraft2Env
from smac.env.starcraft2.maps.smac_maps import get_smac_map_registry

from graphmarl.envs.smac.starcraft_session import RaiseOnCrashMixin, StarCraftWorkerEnv
from graphmarl.errors import ConfigError


class _SmacEnv(RaiseOnCrashMixin, StarCraft2Env):
    pass


class SmacWorkerEnv(StarCraftWorkerEnv):
    """Agent types are numbered in the order of the game's unit type ids."""

    backend, package = "sc2", "smac"

    def _make_env(self, arguments: dict[str, Any]) -> Any:
        if (map_name := arguments["map_name"]) not in (known_maps := get_smac_map_registry()):
            raise ConfigError(
                f"The map {map_name!r} is installed, but smac has no parameters for it. Add them to map_param_registry "
                f"in smac's smac_maps.py, or choose one of {', '.join(sorted(known_maps))}. "
                "SMACv2's scenarios need --env-config=sc2v2."
            )
        return _SmacEnv(**arguments)

    def _reset_env(self) -> None:
        self._env.reset()
        self._unit_type_ids = [unit.unit_type for unit in self._env.agents.values()]
        self._agent_types = np.unique(self._unit_type_ids, return_inverse=True)[1].tolist()

    def _get_agent_types(self) -> list[int]:
        return self._agent_types

    def _get_type_info(self) -> tuple[dict[str, Any], tuple[int, ...]]:
        type_indices = dict(zip(self._unit_type_ids, self._agent_types, strict=True))
        healer_types = (type_indices[self._env.medivac_id],) if self._env.medivac_id in type_indices else ()
        return {"agent_types": tuple(self._agent_types)}, healer_types
