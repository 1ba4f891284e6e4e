"""One stored sequence of experience, and its form in checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmarl.data.sparse import SparseRows

# The key under which each attribute is stored.
_EPISODE_KEYS = {
    "avail_actions": "avail_actions",
    "adjacency": "adjacency",
    "alive": "alive",
    "actions": "actions",
    "reward": "reward",
    "terminated": "terminated",
    "delivery_mask": "delivered",
    "agent_types": "agent_types",
    "outputs": "outputs",
}
_SPARSE_KEYS = {"row_ranges": "spans", "columns": "columns", "values": "values", "width": "width"}


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode. `time` is one longer than `transition`: the final row is only bootstrapped from."""

    obs: SparseRows  # [time * agent, feature]
    state: SparseRows  # [time, feature]
    avail_actions: np.ndarray  # [time, agent, action] bool
    adjacency: np.ndarray  # [time, receiver, sender] bool
    alive: np.ndarray  # [time, agent] bool
    actions: np.ndarray  # [transition, agent] int16
    reward: np.ndarray  # [transition, reward_size] float32
    terminated: bool  # False if the episode was truncated
    delivery_mask: np.ndarray | None = None  # [time, receiver, sender] bool, if messages can be dropped
    agent_types: np.ndarray | None = None  # [time, agent] int16, if types are drawn for each episode
    outputs: dict[str, np.ndarray] = field(default_factory=dict)  # the agents' [time, agent, ...] scores and features

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in vars(self).values())


def to_columns(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Convert `episodes` to a few long arrays, which are much faster to store than many short ones."""
    records = []
    for episode in episodes:
        sparse = {"obs": _to_record(episode.obs, _SPARSE_KEYS), "state": _to_record(episode.state, _SPARSE_KEYS)}
        records.append(_to_record(episode, _EPISODE_KEYS) | sparse)
    return _stack_fields(records)


def from_columns(columns: dict[str, Any]) -> list[Episode]:
    """Invert `to_columns`."""
    return [
        Episode(
            obs=SparseRows(**_from_record(record["obs"], _SPARSE_KEYS)),
            state=SparseRows(**_from_record(record["state"], _SPARSE_KEYS)),
            **_from_record(record, _EPISODE_KEYS),
        )
        for record in _unstack_fields(columns, len(columns["terminated"]))
    ]


def _to_record(value: Any, keys: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(value, attribute) for attribute, key in keys.items()}


def _from_record(record: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    return {attribute: record[key] for attribute, key in keys.items() if key in record}


def _stack_fields(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {name: _stack_fields([value[name] for value in values]) for name in values[0]}
    return (np.concatenate(values), list(map(len, values))) if isinstance(values[0], np.ndarray) else values


def _unstack_fields(column: Any, count: int) -> list[Any]:
    if isinstance(column, dict):
        fields = {name: _unstack_fields(values, count) for name, values in column.items()}
        return [{name: values[index] for name, values in fields.items()} for index in range(count)]
    return np.split(column[0], np.cumsum(column[1])[:-1]) if isinstance(column, tuple) else column
