"""A metric's values over a run."""

from typing import TypedDict


class Curve(TypedDict):
    steps: list[int]
    values: list[float | None]  # None stands for a value that was not finite
    timestamps: list[str]
