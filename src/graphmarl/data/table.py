"""Episodes laid end to end, and the rows of them that a batch selects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphmarl.data.batch import NO_ACTION
from graphmarl.data.episode import Episode
from graphmarl.data.packing import Packing
from graphmarl.data.sparse import SparseRows


@dataclass(frozen=True)
class Sample:
    """The episodes of one batch, and which of their rows it has.

    Attributes:
        episodes: In any order.
        with_final_rows: Whether each episode's final row, at which nobody acts, is included.
        time: If set, only this time step of the episodes that have a transition at it.
    """

    episodes: Sequence[Episode]
    with_final_rows: bool = True
    time: int | None = None

    def sort_episodes(self) -> Sample:
        """Return the sample with only the episodes that have rows in it, longest first."""
        episodes = [episode for episode in self.episodes if len(episode) > (self.time or 0)]
        return replace(self, episodes=sorted(episodes, key=len, reverse=True))

    def count_transitions(self) -> int:
        """The sample must be sorted."""
        return sum(map(len, self.episodes)) if self.time is None else len(self.episodes)

    def pack(self, first_rows: Mapping[Episode, int]) -> tuple[Packing, np.ndarray]:
        """Return a sorted sample's packing, and each step's row in a table where episodes start at `first_rows`."""
        lengths = [len(episode) + self.with_final_rows if self.time is None else 1 for episode in self.episodes]
        packing = Packing.from_lengths(lengths)
        return packing, self.get_rows(packing, np.array([first_rows[episode] for episode in self.episodes]))

    def get_rows(self, packing: Packing, first_rows: np.ndarray) -> np.ndarray:
        """Return each step's row in a table, given the sample's `packing` and each of its episodes' first row."""
        return first_rows[packing.sequence.numpy()] + packing.time.numpy() + (self.time or 0)


@dataclass(frozen=True)
class EpisodeTable:
    """A row for each time step of some episodes.

    Attributes:
        first_rows: The row of each episode's time 0.
        obs: [row * agent, feature].
        state: [row, feature].
        fields: The other [row, ...] arrays, named as in `Batch`.
    """

    first_rows: dict[Episode, int]
    obs: SparseRows
    state: SparseRows
    fields: dict[str, np.ndarray]

    @classmethod
    def from_episodes(cls, episodes: Sequence[Episode]) -> EpisodeTable:
        row_counts = np.array([len(episode) + 1 for episode in episodes])
        final_rows = row_counts.cumsum() - 1
        fields = {
            name: np.concatenate([getattr(episode, name) for episode in episodes])
            for name in ("avail_actions", "adjacency", "alive", "delivery_mask", "agent_types")
            if getattr(episodes[0], name) is not None
        }
        for name in episodes[0].outputs:
            fields[name] = np.concatenate([episode.outputs[name] for episode in episodes])

        def concatenate_padded(arrays: list[np.ndarray], value: int) -> np.ndarray:
            final_row = np.full_like(arrays[0][:1], value)
            return np.concatenate([rows for array in arrays for rows in (array, final_row)])

        actions = concatenate_padded([episode.actions for episode in episodes], NO_ACTION)
        fields["last_actions"] = np.concatenate([actions[-1:], actions[:-1]])
        actions[final_rows] = fields["avail_actions"][final_rows].argmax(axis=2)
        is_transition, terminated = np.ones(len(actions), bool), np.zeros((len(actions), 1), bool)
        is_transition[final_rows] = False
        terminated[final_rows - 1, 0] = [episode.terminated for episode in episodes]
        reward = concatenate_padded([episode.reward for episode in episodes], 0)
        return cls(
            first_rows=dict(zip(episodes, (final_rows + 1 - row_counts).tolist(), strict=True)),
            obs=SparseRows.concatenate([episode.obs for episode in episodes]),
            state=SparseRows.concatenate([episode.state for episode in episodes]),
            fields=fields
            | {"actions": actions, "reward": reward, "terminated": terminated, "is_transition": is_transition},
        )
