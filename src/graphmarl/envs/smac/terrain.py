"""A map's terrain and the shortest paths across it."""

import functools
from typing import NamedTuple

import numpy as np

from graphmarl.envs.smac.records import CLIFF, DIRECT, GROUND, MAP_SIZE, PLAYABLE, WALL_CLEARANCE
from graphmarl.errors import ConfigError
from graphmarl.jit import jit_inline, kernel

# For each symbol of a picture: the cell type, and the game's height byte.
_SYMBOLS = {".": (GROUND, 191), "/": (GROUND, 199), "^": (GROUND, 207), "=": (CLIFF, 199), "#": (0, 127)}
_MARGIN = int(PLAYABLE[0])
_SIDE = MAP_SIZE - 2 * _MARGIN
_SAMPLE_SPACING = 0.25  # between the points tested along a line


class Terrain(NamedTuple):
    ground: np.ndarray  # [x, y] uint8: GROUND, CLIFF or 0
    height: np.ndarray  # [x, y] uint8
    routes: np.ndarray  # [cell, cell] uint16: the next waypoint, or DIRECT. Empty if all paths are straight


@functools.cache
def read_terrain(picture: str) -> Terrain:
    """Parse `picture`, which has a row of symbols for each playable row of cells, north first."""
    rows = picture.split()
    if [len(row) for row in rows] != [_SIDE] * _SIDE or not set("".join(rows)) <= set(_SYMBOLS):
        raise ConfigError(f"A terrain picture has {_SIDE} rows of {_SIDE} symbols, each one of {' '.join(_SYMBOLS)}")
    cells = np.full((MAP_SIZE, MAP_SIZE, 2), _SYMBOLS["#"], np.uint8)
    playable = np.array([[_SYMBOLS[symbol] for symbol in row] for row in reversed(rows)]).swapaxes(0, 1)
    cells[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = playable
    ground, height = cells[..., 0].copy(), cells[..., 1].copy()
    return Terrain(ground, height, _compute_routes(ground == GROUND))


def _compute_routes(walkable: np.ndarray) -> np.ndarray:
    """Compute `Terrain.routes`. Shortest paths bend only at the convex corners of obstacles."""
    is_corner = np.zeros_like(walkable)
    for dx, dy in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        sides_walkable = np.roll(walkable, dx, axis=0) & np.roll(walkable, dy, axis=1)
        is_corner |= walkable & sides_walkable & ~np.roll(walkable, (dx, dy), axis=(0, 1))
    corners = np.flatnonzero(is_corner)
    if not len(corners):
        return np.empty((0, 0), np.uint16)
    x, y = np.indices(walkable.shape).reshape(2, -1)
    distances = np.hypot(x[:, None] - x, y[:, None] - y)  # [cell, cell]
    direct_lengths = np.full_like(distances, np.inf)
    _measure_clear_lines(walkable, direct_lengths)
    path_lengths = direct_lengths[corners]  # [corner, cell], relaxed below to the length of the shortest path
    for index, corner in enumerate(corners):
        path_lengths = np.minimum(path_lengths, path_lengths[:, corner, None] + path_lengths[index])
    routes = np.full(distances.shape, DIRECT, np.uint16)
    for cell in np.flatnonzero(walkable):
        lengths = np.where(corners == cell, np.inf, direct_lengths[cell, corners])[:, None] + path_lengths
        bends = np.isinf(direct_lengths[cell]) & np.isfinite(lengths.min(axis=0))
        routes[cell, bends] = corners[lengths.argmin(axis=0)[bends]]
    # The route to an unwalkable cell is the route to the nearest walkable one.
    return routes.take(np.where(walkable.ravel(), distances, np.inf).argmin(axis=1), axis=1)


@kernel
def _measure_clear_lines(walkable: np.ndarray, lengths: np.ndarray) -> None:
    """Set `lengths` to the distance between each pair of cell centers that a unit can walk between directly."""
    for start in range(len(lengths)):
        for end in range(start + 1):
            x, y = start // MAP_SIZE + 0.5, start % MAP_SIZE + 0.5
            dx, dy = end // MAP_SIZE + 0.5 - x, end % MAP_SIZE + 0.5 - y
            distance = np.sqrt(dx * dx + dy * dy)
            n_segments = int(distance / _SAMPLE_SPACING) + 1
            for segment in range(n_segments + 1):
                if not _has_clearance(walkable, x + dx * segment / n_segments, y + dy * segment / n_segments):
                    break
            else:
                lengths[start, end] = lengths[end, start] = distance


@jit_inline
def _has_clearance(walkable: np.ndarray, x: float, y: float) -> bool:
    west, east = int(x - WALL_CLEARANCE), int(x + WALL_CLEARANCE)
    south, north = int(y - WALL_CLEARANCE), int(y + WALL_CLEARANCE)
    return walkable[west, south] & walkable[west, north] & walkable[east, south] & walkable[east, north]
