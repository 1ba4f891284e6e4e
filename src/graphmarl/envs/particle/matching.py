"""The assignment of agents to slots with the minimum total distance."""

import math

import numpy as np

from graphmarl.jit import jit_inline

COLUMN = np.dtype(
    [
        ("potential", np.float64),
        ("distance", np.float64),
        ("row", np.int32),
        ("previous", np.int32),
        ("done", np.bool_),
    ],
    align=True,
)
_FREE = -1


@jit_inline
def solve_assignment(costs: np.ndarray, columns: np.ndarray) -> None:
    """Assign each of `columns` a `row` of the square `costs`, by shortest augmenting paths (the Hungarian method)."""
    for column in columns:
        column.potential, column.row = 0.0, _FREE
    for row in range(len(costs)):
        index = _find_augmenting_path(costs, columns, row)
        path_length = columns[index].distance
        for column in columns:
            column.potential += column.done * (column.distance - path_length)
        while columns[index].previous != _FREE:
            columns[index].row = columns[columns[index].previous].row
            index = columns[index].previous
        columns[index].row = row


@jit_inline
def _find_augmenting_path(costs: np.ndarray, columns: np.ndarray, row: int) -> int:
    """Dijkstra's search from `row`, over costs minus potentials, through the rows that are assigned."""
    for column in columns:
        column.distance, column.done = math.inf, False
    previous, offset = _FREE, 0.0
    while True:
        nearest, min_distance = 0, math.inf
        for index in range(len(columns)):
            column = columns[index]
            if not column.done:
                distance = offset + costs[row, index] - column.potential
                column.previous = previous if distance < column.distance else column.previous
                column.distance = min(distance, column.distance)
                nearest, min_distance = (
                    index if column.distance < min_distance else nearest,
                    min(min_distance, column.distance),
                )
        if columns[nearest].row == _FREE:
            return nearest
        columns[nearest].done, previous, row = True, nearest, columns[nearest].row
        offset = min_distance - (costs[row, nearest] - columns[nearest].potential)
