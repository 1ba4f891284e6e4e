"""The communication graph, with dropped and delayed messages."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from graphmarl.data.packing import Packing
from graphmarl.errors import ConfigError


class DelayLine:
    """Returns what it was given a fixed number of steps earlier, and zeros before the start of an episode.

    `history` is [sequence, agent, delay, feature], the values in transit. Successive calls use successive features.
    """

    def __init__(self, packing: Packing, history: Tensor) -> None:
        self.history, self.used_width = history, 0
        self._next_history: list[Tensor] = []
        n_sequences, _, delay, _ = history.shape

        def get_pool_rows(sequence: Tensor, time: Tensor) -> Tensor:
            """Index the history followed by the packed rows."""
            packed_rows = n_sequences * delay + packing.time_offsets[time.clamp(min=0)] + sequence
            return torch.where(time < 0, sequence * delay + time + delay, packed_rows)

        sequences, offsets = (torch.arange(*bounds, device=history.device) for bounds in ((n_sequences,), (-delay, 0)))
        self._delayed_rows = get_pool_rows(packing.sequence, packing.time - delay)
        self._in_transit_rows = get_pool_rows(sequences[:, None], packing.lengths[:, None] + offsets)

    def get_history_slice(self, start: int, width: int) -> Tensor:
        if start + width > self.history.shape[3]:
            raise ConfigError("The agent sends more features through the graph than its message_size declares.")
        return self.history[..., start : start + width]

    def __call__(self, x: Tensor) -> Tensor:
        """`x` and the result are [step, agent, feature]."""
        past = self.get_history_slice(self.used_width, x.shape[2])
        self.used_width += x.shape[2]
        pool = torch.cat([past.transpose(1, 2).flatten(0, 1), x.to(past.dtype)])
        self._next_history.append(pool[self._in_transit_rows].transpose(1, 2))
        return pool.index_select(0, self._delayed_rows).to(x.dtype)

    def get_next_history(self) -> Tensor:
        """Return the values in transit after each sequence's last step."""
        if unused_width := self.history.shape[3] - self.used_width:
            raise ConfigError(
                f"message_delay cannot apply: {unused_width} features of the agent's message_size were not sent "
                "through the graph. Pass every message through graph.send, to_neighbours or attend."
            )
        return torch.cat(self._next_history, dim=3)


@dataclass(frozen=True)
class Graph:
    """The graph on which the messages that arrive at each step were sent.

    An agent passes all that it sends through `send`, `to_neighbours` or `attend`, and reads a message only where
    `adjacency` or `broadcast_adjacency` has an edge. `message_drop` and `message_delay` then apply.

    Attributes:
        adjacency: [step, receiver, sender] bool: senders in range whose message arrives. It has no self-loops.
        alive: [step, sender] bool.
        delivery_mask: [step, receiver, sender] bool between any two agents, or None if no message is dropped.
        agent_types: [step, agent] int64, or None if they are always `EnvInfo.agent_types`.
        delay: What delays a message, or None if messages arrive in the step in which they are sent.
    """

    adjacency: Tensor
    alive: Tensor
    delivery_mask: Tensor | None = None
    agent_types: Tensor | None = None
    delay: Callable[[Tensor], Tensor] | None = None

    @functools.cached_property
    def broadcast_adjacency(self) -> Tensor:
        """[step, receiver, sender] bool: every other living agent whose message arrives, whatever the distance."""
        edges = self.alive[:, None] & ~torch.eye(self.alive.shape[1], dtype=torch.bool, device=self.alive.device)
        return edges if self.delivery_mask is None else edges & self.delivery_mask

    @functools.cached_property
    def _attention_bias(self) -> Tensor:
        """0 on the edges of `attend`, and -inf elsewhere. With a delay, the senders follow a copy of the receivers."""
        eye = torch.eye(self.alive.shape[1], dtype=torch.bool, device=self.alive.device).expand_as(self.adjacency)
        edges = torch.cat([eye, self.broadcast_adjacency], dim=2) if self.delay else eye | self.broadcast_adjacency
        return torch.where(edges, 0.0, -torch.inf)

    def send(self, messages: Tensor) -> Tensor:
        """Send [step, agent, feature] `messages`, and return the [step, sender, feature] ones that arrive."""
        return messages if self.delay is None else self.delay(messages)

    def to_neighbours(self, layer: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
        """Send [step, agent, feature] `x`, and return `layer(x, adjacency)`. An agent's own row is never delayed."""
        if self.delay is None:
            return layer(x, self.adjacency)
        n_agents = x.shape[1]  # the delayed features join the graph as further nodes, which only send
        edges = nn.functional.pad(self.adjacency, (n_agents, 0, 0, n_agents))
        return layer(torch.cat([x, self.send(x)], dim=1), edges)[:, :n_agents]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Send `keys` and `values`, and compute scaled dot-product attention over `broadcast_adjacency` and oneself.

        The arguments are [step, agent, feature]. An agent's own key and value are never delayed.

        Returns:
            The [step, receiver, feature] weighted sums of the values, and the [step, receiver, sender] weights.
        """
        if self.delay:
            keys, values = (torch.cat([x, self.send(x)], dim=1) for x in (keys, values))
        bias = self._attention_bias.to(queries.dtype)
        weights = torch.baddbmm(bias, queries, keys.mT, alpha=keys.shape[2] ** -0.5).softmax(dim=2)
        return weights @ values, weights.unflatten(2, (2, -1)).sum(dim=2) if self.delay else weights

    def split_by_time(self, packing: Packing) -> Iterator[Graph]:
        """Yield the graph of each time, as `packing.split_by_time` splits rows. Use each before taking the next."""

        @functools.cache
        def split_attribute(name: str) -> Sequence[Tensor]:
            return packing.split_by_time(getattr(self, name))

        def get_slice(time: int, name: str) -> Any:
            return None if getattr(self, name) is None else split_attribute(name)[time]

        sent: list[list[Tensor]] = []  # by time, then by call
        delay = self.delay and functools.partial(self._delay_one_step, sent)
        for time in range(packing.max_length):
            sent.append([])
            fields = {name: get_slice(time, name) for name in ("adjacency", "alive", "delivery_mask", "agent_types")}
            yield _StepGraph(**fields, delay=delay, get_slice=functools.partial(get_slice, time))
        for messages in zip(*sent, strict=True):
            self.send(packing.join_times(messages))  # records the messages that are still in transit

    def _delay_one_step(self, sent: list[list[Tensor]], messages: Tensor) -> Tensor:
        line, time, call_index = self.delay, len(sent) - 1, len(sent[-1])
        assert isinstance(line, DelayLine)
        past = line.get_history_slice(line.used_width + sum(x.shape[2] for x in sent[-1]), messages.shape[2])
        sent[-1].append(messages)
        delay = past.shape[2]
        arriving = past[:, :, time] if time < delay else sent[time - delay][call_index]
        return arriving[: len(messages)].to(messages.dtype)


@dataclass(frozen=True, kw_only=True)
class _StepGraph(Graph):
    """One time step of a graph. Its derived masks are views of that graph's, so a loop over time computes none."""

    get_slice: Callable[[str], Tensor]

    @functools.cached_property
    def broadcast_adjacency(self) -> Tensor:
        return self.get_slice("broadcast_adjacency")

    @functools.cached_property
    def _attention_bias(self) -> Tensor:
        return self.get_slice("_attention_bias")
