"""Drawing primitives. Lengths are in pixels from the top left, and colors are #rrggbb or #rrggbbaa."""

from typing import Literal, NamedTuple


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str


class Disc(NamedTuple):
    x: float
    y: float
    radius: float
    fill: str | None
    outline: str | None = None


class Line(NamedTuple):
    x: float
    y: float
    end_x: float
    end_y: float
    color: str
    width: float


class Text(NamedTuple):
    x: float
    y: float  # of its vertical center
    text: str
    size: int
    color: str
    anchor: Literal["start", "middle", "end"] = "middle"


type Shape = Box | Disc | Line | Text


class Animation(NamedTuple):
    title: str
    width: int
    height: int
    frames: list[list[Shape]]
    overlay: list[Shape]  # drawn over every frame
    seconds_per_frame: float
