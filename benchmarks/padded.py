"""Q-learning the plain way: padded batches, stock torch layers, one forward call per time step.

It shares no code with the package. The tests use it as an oracle, and the benchmark as its baseline.
"""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, one_hot
from torch.nn.utils.rnn import pad_sequence

from graphmarl.data.episode import Episode
from graphmarl.envs.base import EnvInfo

WIDTH, MIXING_WIDTH = 64, 32


class PaddedBatch(NamedTuple):
    """[episode, time, ...], padded to the longest episode of the batch."""

    obs: Tensor
    state: Tensor
    avail_actions: Tensor
    adjacency: Tensor
    alive: Tensor
    actions: Tensor
    reward: Tensor
    terminated: Tensor
    filled: Tensor


def pad(episodes: Sequence[Episode]) -> PaddedBatch:
    def fields(episode: Episode) -> list[Tensor]:
        terminated = torch.zeros(len(episode), 1)
        terminated[-1] = episode.terminated
        arrays = (episode.avail_actions, episode.adjacency, episode.alive, episode.actions.astype(int), episode.reward)
        obs = episode.obs.to_dense().unflatten(0, episode.alive.shape)
        return [obs, episode.state.to_dense(), *map(torch.from_numpy, arrays), terminated, torch.ones(len(episode), 1)]

    return PaddedBatch(
        *(pad_sequence(list(column), batch_first=True) for column in zip(*map(fields, episodes), strict=True))
    )


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class PaddedNetworks(nn.Module):
    """`communicate`, if given, maps a step's hidden states, adjacency and alive flags to the head's input."""

    def __init__(self, info: EnvInfo, mixer: str | None, communicate: Callable[..., Tensor] | None = None) -> None:
        super().__init__()
        self.info, self.mixer, self.communicate = info, mixer, communicate
        self.encoder = nn.Linear(info.obs_size + info.n_actions + info.n_agents, WIDTH)
        self.cell = nn.GRUCell(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, info.n_actions)
        if mixer == "qmix":
            self.w1 = _two_layers(info.state_size, WIDTH, info.n_agents * MIXING_WIDTH)
            self.w2 = _two_layers(info.state_size, WIDTH, MIXING_WIDTH)
            self.b1 = nn.Linear(info.state_size, MIXING_WIDTH)
            self.v = _two_layers(info.state_size, MIXING_WIDTH, 1)

    def q_values(self, batch: PaddedBatch) -> Tensor:
        """[episode, time, agent, action]."""
        n_episodes, n_times, n_agents, _ = batch.obs.shape
        hidden = batch.obs.new_zeros(n_episodes * n_agents, WIDTH)
        last_action = batch.obs.new_zeros(n_episodes, n_agents, self.info.n_actions)
        identity = torch.eye(n_agents).expand(n_episodes, -1, -1)
        outputs = []
        for time in range(n_times):
            if time:
                last_action = one_hot(batch.actions[:, time - 1], self.info.n_actions)
            inputs = torch.cat([batch.obs[:, time], last_action, identity], dim=2).flatten(0, 1)
            hidden = self.cell(self.encoder(inputs).relu(), hidden)
            features = hidden.view(n_episodes, n_agents, WIDTH)
            if self.communicate:
                features = self.communicate(features, batch.adjacency[:, time], batch.alive[:, time])
            outputs.append(self.head(features))
        return torch.stack(outputs, dim=1)

    def mix(self, values: Tensor, state: Tensor) -> Tensor:
        if self.mixer is None:
            return values
        if self.mixer == "vdn":
            return values.sum(dim=2, keepdim=True)
        flat = state.flatten(0, 1)
        w1 = self.w1(flat).abs().view(len(flat), -1, MIXING_WIDTH)
        hidden = elu(torch.bmm(values.flatten(0, 1)[:, None], w1) + self.b1(flat)[:, None])
        total = torch.bmm(hidden, self.w2(flat).abs()[:, :, None]) + self.v(flat)[:, None]
        return total.view(*values.shape[:2], 1)


class PaddedLearner:
    def __init__(
        self, networks: PaddedNetworks, gamma: float = 0.99, td_lambda: float = 0, double_q: bool = True
    ) -> None:
        self.networks, self.targets = networks, copy.deepcopy(networks)
        self.gamma, self.td_lambda, self.double_q = gamma, td_lambda, double_q
        self.optimizer = torch.optim.RMSprop(networks.parameters(), lr=5e-4, alpha=0.99, eps=1e-5)

    def metrics(self, batch: PaddedBatch) -> dict[str, Tensor]:
        q = self.networks.q_values(batch)
        taken = self.networks.mix(q[:, :-1].gather(3, batch.actions[..., None]).squeeze(3), batch.state[:, :-1])
        with torch.no_grad():
            next_q = self.targets.q_values(batch)[:, 1:]
            judge = q[:, 1:] if self.double_q else next_q
            best = judge.masked_fill(~batch.avail_actions[:, 1:], -torch.inf).argmax(dim=3, keepdim=True)
            next_value = self.targets.mix(next_q.gather(3, best).squeeze(3), batch.state[:, 1:])
            discount = self.gamma * (1 - batch.terminated)
            target = batch.reward + discount * next_value
            for time in reversed(range(target.shape[1] - 1) if self.td_lambda else ()):
                weight = self.td_lambda * batch.filled[:, time + 1]
                future = (1 - weight) * next_value[:, time] + weight * target[:, time + 1]
                target[:, time] = batch.reward[:, time] + discount[:, time] * future
        error, mask = taken - target, batch.filled.expand_as(taken)
        terms = {"loss": error**2, "td_error_abs": error.abs(), "q_taken_mean": taken, "target_mean": target}
        return {name: (values * mask).sum() / mask.sum() for name, values in terms.items()}

    def update(self, batch: PaddedBatch) -> None:
        self.optimizer.zero_grad()
        self.metrics(batch)["loss"].backward()
        nn.utils.clip_grad_norm_(self.networks.parameters(), 10)
        self.optimizer.step()
