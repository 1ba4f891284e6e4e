"""smac's options for observations and the state, as transformations of the standard layout."""

import math
from dataclasses import replace

import numpy as np

from graphmarl.envs.entities import EntityLayout
from graphmarl.envs.smac.dtypes import Record
from graphmarl.envs.smac.features import POSITION_FEATURES
from graphmarl.envs.smac.records import GROUND, MAP_SIZE
from graphmarl.envs.smac.settings import SmacSettings
from graphmarl.envs.smac.terrain import Terrain

_OPTIONS = (
    "obs_all_health", "obs_instead_of_state", "obs_last_action", "obs_pathing_grid", "obs_timestep_number",
    "obs_terrain_height", "state_timestep_number",
)  # fmt: skip
# The points around an agent at which grids are sampled, in multiples of move_amount.
_GRID_OFFSETS = np.array([(0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (-1, -1), (1, -1), (-1, 1), (0, 0)])

type Blocks = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # as `EntityLayout.split_obs` returns them


def is_standard(settings: SmacSettings) -> bool:
    """Whether all options have their defaults."""
    return all(getattr(settings, key) == SmacSettings.model_fields[key].default for key in _OPTIONS)


def apply_observation_options(
    settings: SmacSettings,
    rules: Record,
    layout: EntityLayout,
    standard_obs: np.ndarray,
    agents: np.ndarray,
    terrain: Terrain,
    last_actions: np.ndarray,
    elapsed: np.ndarray,
) -> Blocks:
    """Add and remove the features that `settings` selects.

    Args:
        settings: The options.
        rules: The environment's RULES record.
        layout: The layout of `standard_obs`.
        standard_obs: [env, agent, feature] observations with default options.
        agents: [env, agent] UNIT records.
        terrain: The map.
        last_actions: [env, agent], negative for none.
        elapsed: [env, 1] fraction of the episode limit.
    """
    moves, enemies, allies, own_features = layout.split_obs(standard_obs)
    if not settings.obs_all_health:
        ally_size, enemy_size = 1 + rules["ally_shields"], 1 + rules["enemy_shields"]  # health and shield
        enemies = np.delete(enemies, POSITION_FEATURES + np.arange(enemy_size), axis=3)
        allies = np.delete(allies, POSITION_FEATURES + np.arange(ally_size), axis=3)
        own_features = own_features if settings.obs_own_health else own_features[..., ally_size:]
    if settings.obs_last_action:
        one_hots = last_actions[:, np.array(layout.ally_indices, int), None] == np.arange(rules["n_actions"])
        allies = np.concatenate([allies, one_hots * allies[..., :1]], axis=3)  # a row's first feature is "visible"
    leading, trailing = [moves], [own_features]
    if settings.obs_pathing_grid:
        leading.append(_sample_grid(agents, terrain.ground == GROUND, int(settings.move_amount))[..., :-1])
    if settings.obs_terrain_height:  # smac mirrors this grid north to south
        leading.append(_sample_grid(agents, terrain.height[:, ::-1] / 255, int(settings.move_amount)))
    if settings.obs_timestep_number:
        n_zeros = 0 if rules["is_smacv2"] else 1  # smac inserts a zero before the time
        trailing += [np.zeros((*agents.shape, n_zeros)), elapsed[:, None].repeat(agents.shape[1], axis=1)]
    return np.concatenate(leading, axis=2), enemies, allies, np.concatenate(trailing, axis=2)


def resize_layout(layout: EntityLayout, blocks: Blocks) -> EntityLayout:
    """Return `layout` with the feature counts of `blocks`."""
    names = "leading_size", "enemy_size", "ally_size", "trailing_size"
    sizes = {name: block.shape[-1] for name, block in zip(names, blocks, strict=True)}
    return replace(layout, **sizes)


def join_blocks(blocks: Blocks) -> np.ndarray:
    """Concatenate `blocks` into [env, agent, feature] observations."""
    return np.concatenate([block.reshape(*block.shape[:2], math.prod(block.shape[2:])) for block in blocks], axis=2)


def _sample_grid(agents: np.ndarray, grid: np.ndarray, move_amount: int) -> np.ndarray:
    """Return the [env, agent, point] values of an [x, y] `grid`. smac uses 1 for points outside the map."""
    x, y = (
        agents[axis].astype(int)[..., None] + move_amount * offsets
        for axis, offsets in zip("xy", _GRID_OFFSETS.T, strict=True)
    )
    values = np.pad(grid, 1, constant_values=1)[x.clip(-1, MAP_SIZE) + 1, y.clip(-1, MAP_SIZE) + 1]
    return values * (agents["health"][..., None] > 0)


def apply_state_options(
    settings: SmacSettings, standard_state: np.ndarray, obs: np.ndarray, elapsed: np.ndarray
) -> np.ndarray:
    """Return the [env, feature] state that `settings` selects. `obs` has its own options applied."""
    if settings.obs_instead_of_state:
        return obs.reshape(len(obs), math.prod(obs.shape[1:]))
    return np.concatenate([standard_state, elapsed], axis=1) if settings.state_timestep_number else standard_state
