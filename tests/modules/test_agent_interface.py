"""What the controller, the runner and the learners guarantee to an agent that a user writes."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import graphmarl
from graphmarl.errors import ConfigError
from graphmarl.modules.agents.base import AgentOutputs, StepAgent
from graphmarl.modules.agents.rnn import RNNAgent
from graphmarl.registry import AGENTS
from tests.helpers import assert_close, compute_gradients, get_tiny_settings, make_learner, make_trainer, random_episode


class NoisyAgent(StepAgent):
    """Has dropout, and Gumbel noise in tests too. Its messages feed its recurrence."""

    communicates = True
    feature_size = state_size = message_size = 16

    def __init__(self, settings, info, input_size):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(input_size, 16), nn.Dropout(0.5))
        self.head = nn.Linear(16, info.n_actions)

    def encode(self, inputs):
        return self.encoder(inputs.features)

    def step(self, inputs, state, graph):
        hidden = (inputs + self.receive_messages(state, graph)).tanh()
        return AgentOutputs(nn.functional.gumbel_softmax(self.head(hidden)), hidden, hidden)

    def receive_messages(self, state, graph):
        return graph.adjacency.float() @ graph.send(state)


class UndeclaredSizeAgent(NoisyAgent):
    message_size = 0


class UnsentMessageAgent(NoisyAgent):
    def receive_messages(self, state, graph):
        return graph.adjacency.float() @ state


class UndeclaredMessageAgent(UnsentMessageAgent):
    message_size = 0


class MaskedAfterSoftmaxAgent(RNNAgent):
    """A dropped message still enters the softmax's denominator."""

    communicates = True

    def communicate(self, hidden, graph):
        messages = graph.send(hidden)
        return hidden + ((hidden @ messages.mT).softmax(dim=2) * graph.adjacency) @ messages


class UnmaskedAgent(NoisyAgent):
    def receive_messages(self, state, graph):
        return graph.send(state).mean(dim=1, keepdim=True)


class ScalarLossAgent(NoisyAgent):
    def step(self, inputs, state, graph):
        return super().step(inputs, state, graph)._replace(losses={"penalty": state.mean()})


class FlatScoresAgent(NoisyAgent):
    def decode(self, scores):
        return scores.flatten(0, 1)


class AuxiliaryAgent(RNNAgent):
    """Its loss is the square of a parameter that starts at 3, and its metric is 1 in training and 2 in tests."""

    def __init__(self, settings, info, input_size):
        super().__init__(settings, info, input_size)
        self.offset = nn.Parameter(torch.tensor(3.0))

    def forward(self, inputs, state, graph):
        outputs = super().forward(inputs, state, graph)
        ones = torch.ones(outputs.scores.shape[:2])
        return outputs._replace(losses={"penalty": self.offset**2 * ones}, metrics={"mode": (2 - self.training) * ones})


@pytest.fixture
def register(monkeypatch):
    def register(agent_class):
        monkeypatch.setitem(AGENTS._parts, "plugin", agent_class)
        return {"agent": "plugin"}

    return register


@pytest.mark.parametrize(
    ("agent_class", "key", "message"),
    [
        (UndeclaredMessageAgent, "message_delay", "message_delay cannot apply.*outside the graph"),
        (UndeclaredMessageAgent, "test_message_delay", "message_delay cannot apply.*outside the graph"),
        (UnsentMessageAgent, "message_delay", "16 features.*were not sent"),
        (UndeclaredSizeAgent, "message_delay", "more features.*than its message_size"),
        (MaskedAfterSoftmaxAgent, "message_drop", "message_drop cannot apply"),
        (UnmaskedAgent, "message_drop", "message_drop cannot apply"),
        (UnmaskedAgent, "test_message_drop", "message_drop cannot apply"),
    ],
)
def test_an_agent_that_bypasses_the_graph_is_rejected_only_with_drop_or_delay(register, agent_class, key, message):
    make_learner("graphcomm", **register(agent_class))
    with pytest.raises(ConfigError, match=message):
        make_learner("graphcomm", **register(agent_class), **{key: 3 if "delay" in key else 0.5})


@pytest.mark.parametrize(
    ("agent_class", "message"),
    [(ScalarLossAgent, r"'penalty' has shape \(\)"), (FlatScoresAgent, r"must be \[step, agent, action\]")],
)
def test_outputs_of_the_wrong_shape_are_named(register, agent_class, message):
    with pytest.raises(ConfigError, match=message):
        make_trainer("graphcomm", **register(agent_class)).run_iteration()


def make_noisy_trainer(register, **settings):
    noise = register(NoisyAgent) | {"message_delay": 1, "message_drop": 0.2, "updates_per_episode": 0.5}
    return make_trainer("graphcomm", **get_tiny_settings("graphcomm") | noise | settings)


def train_rounds(trainer, count, with_tests=False):
    """Return the weights after `count` rounds, between which something else uses torch's global generator."""
    for _ in range(count):
        trainer.run_iteration()
        torch.seed()
        if with_tests:
            trainer.run_test()
    return trainer.learner.networks.state_dict()


@pytest.mark.parametrize(("threads", "overlap"), [(1, False), (2, False), (2, True)])
def test_noise_is_repeatable_independent_of_tests_and_exact_on_resume(register, threads, overlap):
    original, tested, restored = (make_noisy_trainer(register, threads=threads, overlap=overlap) for _ in range(3))
    train_rounds(original, 3)
    restored.load_state_dict(copy.deepcopy(original.state_dict()))
    expected = train_rounds(original, 2)
    assert original.learner.n_updates > 3
    assert_close(train_rounds(tested, 5, with_tests=True), expected, tolerance=0)
    assert_close(train_rounds(restored, 2), expected, tolerance=0)


def test_each_update_and_each_step_has_its_own_noise(register, monkeypatch):
    trainer, draws = make_noisy_trainer(register, threads=2), []
    monkeypatch.setattr(NoisyAgent, "decode", lambda _, scores: draws.append(torch.rand(4).tolist()) or scores)
    train_rounds(trainer, 3)
    assert len(draws) > 50
    assert len(set(map(tuple, draws))) == len(draws)


def test_target_networks_are_in_eval_mode(register):
    trainer = make_noisy_trainer(register)
    train_rounds(trainer, 2, with_tests=True)
    assert all(module.training for module in trainer.learner.networks.modules())
    assert not any(module.training for module in trainer.learner.targets.modules())


def test_an_auxiliary_loss_is_added_to_the_learners(register):
    episodes = [random_episode(np.random.default_rng(0), length) for length in (5, 2)]
    learner = make_learner("iql", **register(AuxiliaryAgent))
    metrics, plain_metrics = compute_gradients(learner, episodes), compute_gradients(make_learner("iql"), episodes)
    assert metrics == pytest.approx(plain_metrics | {"loss": plain_metrics["loss"] + 9, "penalty": 9, "mode": 1})
    assert learner.networks.controller.agent.offset.grad.item() == pytest.approx(6)


@pytest.mark.parametrize("algorithm", ["qmix", "qtran", "coma", "maddpg", "sga", "mappo"])
def test_auxiliary_losses_and_metrics_are_trained_and_logged_by_every_learner(register, algorithm, tmp_path):
    settings = (
        get_tiny_settings(algorithm)
        | register(AuxiliaryAgent)
        | {"t_max": 250, "threads": 1, "local_results_path": tmp_path}
    )
    metrics = graphmarl.train(algorithm, "sc2sim", settings, quiet=True).metrics
    for name, expected in {"mode": 1, "mode_mean": 1, "test_mode_mean": 2}.items():
        assert metrics[name]["values"] == pytest.approx([expected] * len(metrics[name]["values"]))
    assert metrics["test_penalty_mean"]["values"][0] == pytest.approx(9, abs=0.1)
    for name in ("penalty", "penalty_mean", "test_penalty_mean"):
        assert 7 < metrics[name]["values"][-1] < 9
