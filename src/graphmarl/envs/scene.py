"""One time step of an episode, for rendering."""

from typing import Literal, NamedTuple

import numpy as np


class Body(NamedTuple):
    """A disc at (`x`, `y`), in the environment's own units."""

    role: Literal["agent", "enemy", "obstacle", "slot"]
    x: float
    y: float
    radius: float
    kind: str = ""  # such as a unit's type
    health: float | None = None  # as a fraction of the maximum; a body at 0 is dead
    shield: float | None = None
    target: int | None = None  # the index of the body that it attacks, or heals if that is a teammate


class Scene(NamedTuple):
    """The result of `BatchedEnv.scene`."""

    bodies: list[Body]  # the agents first, and in the same order at every step
    blocked: np.ndarray | None = None  # [x, y] bool: the unwalkable cells, each 1 by 1
