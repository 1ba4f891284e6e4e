"""Relational graph convolution by agent type, forward and backward.

A living agent's peers are the other living agents of its type. Their mean is (count * type's mean - agent) / peers, so
an output is the sum of:

- the agent's features times its self weight, which is root - (its type's weight) / peers. Each (type, peers) is a case
  with its own self weight: case 0 for no peers or a dead agent, and otherwise `first_cases[type] + peers - 1`;
- products of the step's means by type, which are the same for all agents of a type.

Steps are processed in chunks of CHUNK, so that the intermediate results stay in the CPU cache.
"""

import numpy as np

from graphmarl.jit import Arrays, jit_inline, kernel
from graphmarl.ops.cpu.kernels.matmul import matmul
from graphmarl.ops.cpu.kernels.simd import LANES, add_to, load, maximum, store, where_positive

CHUNK = 48


@kernel
def count_max_peers(agent_types: np.ndarray, max_peers: np.ndarray) -> bool:
    """Fill [type] zeros with the most peers that any step has. Return whether all `agent_types` are in range."""
    for step in range(len(agent_types)):
        counted_agents = 0
        for agent_type in range(len(max_peers)):
            count = 0
            for agent in range(agent_types.shape[1]):
                count += agent_types[step, agent] == agent_type
            max_peers[agent_type] = max(max_peers[agent_type], count - 1)
            counted_agents += count
        if counted_agents < agent_types.shape[1]:
            return False
    return True


@jit_inline
def _get_reciprocal(count: int) -> np.float32:
    return np.float32(1 / count if count > 0 else 0)


@jit_inline
def _get_peer_scale(count: int, is_alive: bool) -> np.float32:
    """Return the factor of a type's mean in the mean of the senders of that type, for an agent of the same type."""
    return np.float32(count) * _get_reciprocal(count - is_alive)


@jit_inline
def _sort_chunk(
    teams: Arrays,
    x: np.ndarray,
    first_step: int,
    step_count: int,
    sorting: Arrays,
    means: np.ndarray,
    sorted_x: np.ndarray,
) -> None:
    """For one chunk, fill `sorting` and `means`, and copy the rows of `x` to `sorted_x` in the order of their cases."""
    (alive, agent_types, first_cases), (counts, sorted_rows, case_offsets) = teams, sorting
    agent_count, width = alive.shape[1], x.shape[1]
    means[:], counts[:], case_offsets[:] = 0, 0, 0
    for index in range(step_count):
        step = first_step + index
        for agent in range(agent_count):
            counts[index, agent_types[step, agent]] += alive[step, agent]
        for agent in range(agent_count):
            agent_type = agent_types[step, agent]
            peers = (counts[index, agent_type] - 1) * alive[step, agent]
            sorted_rows[index, agent] = case = (first_cases[agent_type] + peers - 1) * (peers > 0)
            case_offsets[case + 2] += 1
    for case in range(2, len(case_offsets)):
        case_offsets[case] += case_offsets[case - 1]
    for index in range(step_count):
        step = first_step + index
        for agent in range(agent_count):
            agent_type, case = agent_types[step, agent], sorted_rows[index, agent]
            coefficient = np.float32(alive[step, agent]) * _get_reciprocal(counts[index, agent_type])
            sorted_rows[index, agent] = sorted_row = case_offsets[case + 1]
            case_offsets[case + 1] += 1
            for column in range(0, width, LANES):
                features = load(x, step * agent_count + agent, column, LANES)
                store(sorted_x, sorted_row, column, features)
                add_to(means[agent_type], index, column, coefficient * features)


@kernel
def forward(
    teams: Arrays,  # alive [step, agent], agent_types [step, agent], first_cases [type]
    x: np.ndarray,  # [step * agent, feature]
    parameters: Arrays,  # weight [sender's type, receiver's type, feature, out], self weight [case, ...], bias [1, out]
    relu: bool,
    sorting: Arrays,  # counts of the living [CHUNK, type], sorted rows [CHUNK, agent], case offsets [case + 2]
    workspace: Arrays,  # means [type, CHUNK, feature], sorted x, mean terms [2, type, CHUNK, out], self terms
    out: np.ndarray,  # [step * agent, out]
) -> None:
    """`mean_terms[1]` comes from senders of the receiver's type, and `mean_terms[0]` from all other types."""
    (alive, agent_types, _), (weight, self_weight, bias) = teams, parameters
    (counts, sorted_rows, case_offsets), (means, sorted_x, mean_terms, self_terms) = sorting, workspace
    agent_count, width = alive.shape[1], out.shape[1]
    for first_step in range(0, len(alive), CHUNK):
        step_count = min(CHUNK, len(alive) - first_step)
        _sort_chunk(teams, x, first_step, step_count, sorting, means, sorted_x)
        mean_terms[:] = 0
        for sender, receiver in np.ndindex(weight.shape[:2]):
            terms = mean_terms[int(sender == receiver), receiver]
            matmul(means[sender], weight[sender, receiver], terms[:step_count], True)
        for case in range(len(self_weight)):
            rows = slice(case_offsets[case], case_offsets[case + 1])
            matmul(sorted_x[rows], self_weight[case], self_terms[rows], False)
        for index in range(step_count):
            step = first_step + index
            for agent in range(agent_count):
                agent_type = agent_types[step, agent]
                scale = _get_peer_scale(counts[index, agent_type], alive[step, agent])
                for column in range(0, width, LANES):
                    total = load(mean_terms[0, agent_type], index, column, LANES) + load(bias, 0, column, LANES)
                    total += scale * load(mean_terms[1, agent_type], index, column, LANES)
                    total += load(self_terms, sorted_rows[index, agent], column, LANES)
                    store(out, step * agent_count + agent, column, maximum(total, 0.0) if relu else total)


@kernel
def backward(
    teams: Arrays,
    tensors: Arrays,  # x, the output and its gradient
    transposed_weights: Arrays,  # the weight and the self weight, with their last axes swapped
    relu: bool,
    sorting: Arrays,
    workspace: Arrays,
    gradients: Arrays,  # shaped as x, then zeros shaped as the parameters
) -> None:
    (alive, agent_types, _), (x, out, d_out), (weight, self_weight) = teams, tensors, transposed_weights
    (counts, sorted_rows, case_offsets), (means, sorted_x, d_mean_terms, d_self_terms) = sorting, workspace
    (d_x, d_weight, d_self_weight, d_bias), agent_count = gradients, alive.shape[1]
    for first_step in range(0, len(alive), CHUNK):
        step_count = min(CHUNK, len(alive) - first_step)
        _sort_chunk(teams, x, first_step, step_count, sorting, means, sorted_x)
        d_mean_terms[:] = 0
        for index in range(step_count):
            step = first_step + index
            for agent in range(agent_count):
                row, agent_type = step * agent_count + agent, agent_types[step, agent]
                scale = _get_peer_scale(counts[index, agent_type], alive[step, agent])
                for column in range(0, d_out.shape[1], LANES):
                    gradient = load(d_out, row, column, LANES)
                    gradient = where_positive(load(out, row, column, LANES), gradient) if relu else gradient
                    store(d_self_terms, sorted_rows[index, agent], column, gradient)
                    add_to(d_mean_terms[0, agent_type], index, column, gradient)
                    add_to(d_mean_terms[1, agent_type], index, column, scale * gradient)
                    add_to(d_bias, 0, column, gradient)
        # `means` and `sorted_x` are overwritten by their own gradients once the weights' gradients have been computed.
        for sender in range(len(weight)):
            for receiver in range(len(weight)):
                d_terms = d_mean_terms[int(sender == receiver), receiver]
                matmul(means[sender][:step_count].T, d_terms, d_weight[sender, receiver], True)
            for receiver in range(len(weight)):
                d_terms = d_mean_terms[int(sender == receiver), receiver]
                matmul(d_terms, weight[sender, receiver], means[sender][:step_count], receiver > 0)
        for case in range(len(self_weight)):
            if case_offsets[case] < case_offsets[case + 1]:
                rows = slice(case_offsets[case], case_offsets[case + 1])
                matmul(sorted_x[rows].T, d_self_terms[rows], d_self_weight[case], True)
                matmul(d_self_terms[rows], self_weight[case], sorted_x[rows], False)
        for index in range(step_count):
            step = first_step + index
            for agent in range(agent_count):
                agent_type = agent_types[step, agent]
                coefficient = np.float32(alive[step, agent]) * _get_reciprocal(counts[index, agent_type])
                for column in range(0, x.shape[1], LANES):
                    gradient = load(sorted_x, sorted_rows[index, agent], column, LANES)
                    gradient += coefficient * load(means[agent_type], index, column, LANES)
                    store(d_x, step * agent_count + agent, column, gradient)
