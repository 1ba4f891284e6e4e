"""What agents and losses read: tensors with a row for each step of some packed sequences."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from graphmarl.data.packing import Packing

NO_ACTION = -1


@dataclass(frozen=True)
class Observations:
    """All that agents may act on. Acting packs sequences of length 1.

    Attributes:
        packing: The layout of the `step` axis.
        obs: [step, agent, feature] float32.
        last_actions: [step, agent] int64, NO_ACTION at the start of an episode.
        adjacency: [step, receiver, sender] bool, without self-loops and dropped messages.
        alive: [step, agent] bool.
        delivery_mask: [step, receiver, sender] bool between any two agents, or None if no message is dropped.
        agent_types: [step, agent] int64, or None if they are always `EnvInfo.agent_types`.
    """

    packing: Packing
    obs: Tensor
    last_actions: Tensor
    adjacency: Tensor
    alive: Tensor
    delivery_mask: Tensor | None = None
    agent_types: Tensor | None = None


@dataclass(frozen=True)
class Batch:
    """Packed episodes to learn from.

    An episode of T transitions has T + 1 rows. Its final row, like any filler row, has valid values but is no
    transition: the backend leaves it out of the loss and the metrics.

    Attributes:
        observations: What the agents saw.
        state: [step, feature] float32.
        avail_actions: [step, agent, action] bool.
        actions: [step, agent] int64, the actions taken at each row.
        reward: [step, reward_size] float32, the reward for those actions.
        terminated: [step, 1] bool, whether those actions ended the episode other than by truncation.
        is_transition: [step] bool.
        progress: A scalar, t_env / t_max.
        epsilon: A scalar, the probability of a uniformly random action in the latest rollout.
        annotations: [step, ...] tensors by name, that an earlier `Loss.outputs` or the acting agents stored.
        target_outputs: The result of `Loss.compute_target_outputs`.
    """

    observations: Observations
    state: Tensor
    avail_actions: Tensor
    actions: Tensor
    reward: Tensor
    terminated: Tensor
    is_transition: Tensor
    progress: Tensor
    epsilon: Tensor
    annotations: dict[str, Tensor] = field(default_factory=dict)
    target_outputs: Tensor | None = None

    @classmethod
    def from_fields(cls, packing: Packing, fields: Mapping[str, Tensor], progress: Tensor, epsilon: Tensor) -> Batch:
        """Build a batch from `obs`, `state` and the fields of an `EpisodeTable`. Any others are annotations."""
        rest = dict(fields)
        observations = Observations(
            packing,
            obs=rest.pop("obs"),
            last_actions=rest.pop("last_actions").long(),
            adjacency=rest.pop("adjacency"),
            alive=rest.pop("alive"),
            delivery_mask=rest.pop("delivery_mask", None),
            agent_types=rest.pop("agent_types").long() if "agent_types" in rest else None,
        )
        return cls(
            observations,
            state=rest.pop("state"),
            avail_actions=rest.pop("avail_actions"),
            actions=rest.pop("actions").long(),
            reward=rest.pop("reward"),
            terminated=rest.pop("terminated"),
            is_transition=rest.pop("is_transition"),
            progress=progress,
            epsilon=epsilon,
            annotations=rest,
        )

    @property
    def packing(self) -> Packing:
        return self.observations.packing

    def compute_mean(self, rows: Tensor) -> Tensor:
        """Return the scalar mean of [step, ...] `rows` over the transitions.

        A loss may be given only a shard of its batch, so use this in an update without an optimizer.
        """
        row_means = rows.reshape(len(rows), -1).mean(dim=1)
        return torch.where(self.is_transition, row_means, 0).sum() / self.is_transition.sum()
