"""`sc2v2`: SMACv2 on the real StarCraft II."""

from pathlib import Path
from typing import Any

from graphmarl.envs.smac.starcraft_env import StarCraftEnv, StarCraftSettings
from graphmarl.envs.smac.starcraft_installation import find_game_directory, list_map_names
from graphmarl.envs.smacv2.settings import SmacV2Settings
from graphmarl.errors import ConfigError

MAP_NAME = "32x32_flat"  # of the map file that every scenario loads


class StarCraft2V2Settings(SmacV2Settings, StarCraftSettings):
    """The keys of `sc2v2`."""


class StarCraft2V2Env(StarCraftEnv):
    """`n_envs` games, each driven by oxwhirl/smacv2 in its own worker process."""

    Settings = StarCraft2V2Settings
    worker_class_name = "graphmarl.envs.smacv2.starcraft_worker:SmacV2WorkerEnv"

    @classmethod
    def _find_game_directory(cls, settings: Any) -> Path:
        game_directory = find_game_directory(settings.game_version, "smacv2", "sc2v2sim")
        if MAP_NAME not in list_map_names(game_directory):
            raise ConfigError(f"SMACv2's map, {MAP_NAME}.SC2Map, is not in {game_directory}. Run ./install_sc2.sh.")
        return game_directory
