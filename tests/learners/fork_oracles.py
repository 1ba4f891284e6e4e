"""Plain reference computations for the forks' returns and running statistics."""

import numpy as np
import torch


def compute_nstep_returns(episode, values, gamma, n_steps):
    """[transition, agent] sums of discounted rewards and one of the [time, agent] `values`."""
    returns = []
    for start in range(len(episode)):
        stop = min(start + n_steps, len(episode))
        rewards = sum(gamma ** (time - start) * torch.tensor(episode.reward[time]) for time in range(start, stop))
        is_terminal = stop == len(episode) and episode.terminated
        returns.append(rewards + gamma ** (stop - start) * values[stop] * (not is_terminal))
    return torch.stack(returns)


def pad_rows(sequences, padding):
    """The rows of all [time, value] `sequences`, each extended to the longest with `padding`."""
    padded = np.zeros((len(sequences), max(map(len, sequences)), sequences[0].shape[1])) + padding
    for index, sequence in enumerate(sequences):
        padded[index, : len(sequence)] = sequence
    return np.concatenate(padded)


def compute_running_moments(batches):
    """The mean and standard deviation of a mixture of the batches and of a unit normal with the weight 1e-4."""
    groups = [(1e-4, 0, 1), *((len(rows), rows.mean(axis=0), rows.var(axis=0, ddof=1)) for rows in batches)]
    total = sum(count for count, _, _ in groups)
    mean = sum(count * group_mean for count, group_mean, _ in groups) / total
    variance = sum(count * (variance + (group_mean - mean) ** 2) for count, group_mean, variance in groups) / total
    return mean, variance**0.5
