"""Which square of the world each frame shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from graphmarl.envs.scene import Scene

_MARGIN_RADII, _MIN_SIDE_RADII = 3, 16  # in radii of the largest agent
_SMOOTHING_STEPS = 2


class View(NamedTuple):
    """A square in world coordinates."""

    left: float
    bottom: float
    side: float


def compute_views(scenes: Sequence[Scene]) -> list[View]:
    """For each step, a view of the living agents, their slots and their targets.

    Each edge is pushed out to its extreme over the neighboring steps and then averaged over those steps, so the
    camera moves smoothly and never loses one of those bodies.
    """
    radius = max(body.radius for body in scenes[0].bodies if body.role == "agent")
    extents = np.array(
        [np.concatenate([-points.min(axis=0), points.max(axis=0)]) for points in map(_get_focus, scenes)]
    )
    extents = maximum_filter1d(extents, 2 * _SMOOTHING_STEPS + 1, axis=0, mode="nearest")
    extents = gaussian_filter1d(extents, _SMOOTHING_STEPS / 2, axis=0, mode="nearest", radius=_SMOOTHING_STEPS)
    return [_enclose(-extent[:2], extent[2:], radius) for extent in extents]


def compute_overview(scenes: Sequence[Scene]) -> View:
    """A view of every body at every step."""
    bodies = [body for scene in scenes for body in scene.bodies]
    points = np.array([(body.x, body.y) for body in bodies])
    return _enclose(points.min(axis=0), points.max(axis=0), max(body.radius for body in bodies))


def _enclose(lower: np.ndarray, upper: np.ndarray, radius: float) -> View:
    side = max(float((upper - lower).max()) + 2 * _MARGIN_RADII * radius, _MIN_SIDE_RADII * radius)
    left, bottom = ((lower + upper - side) / 2).tolist()
    return View(left, bottom, side)


def _get_focus(scene: Scene) -> np.ndarray:
    """[body, 2] positions. Once the whole team is dead, they are those of all agents."""
    bodies = scene.bodies
    indices = {index for index, body in enumerate(bodies) if body.role in ("agent", "slot") and body.health != 0}
    indices |= {target for index in indices if (target := bodies[index].target) is not None}
    focus = [bodies[index] for index in indices] or [body for body in bodies if body.role == "agent"]
    return np.array([(body.x, body.y) for body in focus])
