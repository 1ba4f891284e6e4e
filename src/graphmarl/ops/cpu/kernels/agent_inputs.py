"""Appending one-hots to sparse observations."""

import numpy as np

from graphmarl.jit import Arrays, kernel


@kernel
def count_entries(row_ranges: np.ndarray) -> int:
    count = 0
    for row in range(len(row_ranges)):
        count += row_ranges[row, 1] - row_ranges[row, 0]
    return count


@kernel
def assemble(
    obs: Arrays,  # row ranges, columns and values
    last_actions: np.ndarray,  # [step, agent]
    action_column: int,  # the first column of the last action's one-hot, or -1 for none
    id_column: int,  # likewise for the agent's index
    empty_rows: np.ndarray,  # [agent, action + 1], a workspace for the output row of each input without an observation
    out: Arrays,
    row_indices: np.ndarray,  # [step * agent], for each input's row of `out`
) -> int:
    """Return the number of rows written, or -1 if an action is out of range."""
    obs_ranges, obs_columns, obs_values = obs
    row_ranges, columns, values = out
    empty_rows[:] = -1
    row = entry = 0
    for step in range(len(last_actions)):
        for agent in range(last_actions.shape[1]):
            index, action = step * last_actions.shape[1] + agent, max(last_actions[step, agent], -1)
            if action >= empty_rows.shape[1] - 1:
                return -1
            start, stop = obs_ranges[index]
            if start == stop:
                if empty_rows[agent, action] >= 0:
                    row_indices[index] = empty_rows[agent, action]
                    continue
                empty_rows[agent, action] = row
            row_ranges[row, 0] = entry
            for offset in range(stop - start):
                source, target = np.uint64(start + offset), np.uint64(entry + offset)  # unsigned, so it vectorizes
                columns[target], values[target] = obs_columns[source], obs_values[source]
            entry += stop - start
            for first_column, hot_index in ((action_column, action), (id_column, agent)):
                if first_column >= 0 and hot_index >= 0:
                    columns[entry], values[entry] = first_column + hot_index, 1
                    entry += 1
            row_ranges[row, 1] = entry
            row_indices[index] = row
            row += 1
    return row
