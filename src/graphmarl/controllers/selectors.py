"""Choosing among the available actions."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from graphmarl.components import Component
from graphmarl.ops.cpu.actions import compute_masked_argmax
from graphmarl.settings import MAX_COUNT, Fraction, Settings


class EpsilonGreedySettings(Settings):
    agent_output_type: Literal["q"] = "q"
    """What the agent's outputs must mean for this selector."""
    epsilon_start: Fraction = 1.0
    """Initial probability of a uniformly random action."""
    epsilon_finish: Fraction = 0.05
    """Final probability of a uniformly random action."""
    epsilon_anneal_time: int = Field(50_000, ge=0, le=MAX_COUNT)
    """Environment steps over which that probability decreases linearly."""
    evaluation_epsilon: Fraction | None = None
    """That probability in tests. With none, it is 0 if `test_greedy` is true, and otherwise as in training."""


class EpsilonGreedy(Component):
    """Each agent independently takes a uniformly random available action with probability epsilon, or else its best."""

    Settings: type[EpsilonGreedySettings] = EpsilonGreedySettings
    renamed_members: ClassVar = {"epsilon": "get_epsilon"}

    def __init__(self, settings: EpsilonGreedySettings) -> None:
        self.settings = settings

    def get_epsilon(self, t_env: int) -> float:
        settings = self.settings
        if t_env >= settings.epsilon_anneal_time:
            return settings.epsilon_finish
        return (
            settings.epsilon_start
            + (settings.epsilon_finish - settings.epsilon_start) * t_env / settings.epsilon_anneal_time
        )

    def select(self, outputs: np.ndarray, available: np.ndarray, t_env: int, rng: np.random.Generator) -> np.ndarray:
        """Return [env, agent] actions, from [env, agent, action] `outputs` and `available` flags at step `t_env`."""
        explores = rng.random((*outputs.shape[:2], 1)) < self.get_epsilon(t_env)
        return compute_masked_argmax(np.where(explores, rng.random(outputs.shape, np.float32), outputs), available)

    def create_test_selector(self, is_greedy: bool) -> EpsilonGreedy | None:
        """Return the selector of tests with `test_greedy=is_greedy`, or None if `evaluation_epsilon` is not set."""
        if (epsilon := self.settings.evaluation_epsilon) is None:
            return None
        settings = self.settings.model_copy(update={"epsilon_start": epsilon, "epsilon_finish": epsilon})
        return (EpsilonGreedy if is_greedy else type(self))(settings)

    def metrics(self, t_env: int) -> dict[str, float]:
        return {"epsilon": self.get_epsilon(t_env)}


class MultinomialSettings(EpsilonGreedySettings):
    agent_output_type: Literal["pi_logits"] = "pi_logits"  # type: ignore[assignment]
    epsilon_start: Fraction = 0.0
    epsilon_finish: Fraction = 0.0
    mask_before_softmax: bool = True
    """If false, the softmax and epsilon span all actions, and the result is renormalized over the available ones."""


class Multinomial(EpsilonGreedy):
    """Instead of its best action, an agent samples one from the softmax over the available actions."""

    Settings = MultinomialSettings
    settings: MultinomialSettings

    def select(self, outputs: np.ndarray, available: np.ndarray, t_env: int, rng: np.random.Generator) -> np.ndarray:
        epsilon = self.get_epsilon(t_env)
        if epsilon and not self.settings.mask_before_softmax:
            softmax = np.exp(outputs - outputs.max(axis=2, keepdims=True))
            softmax /= softmax.sum(axis=2, keepdims=True)
            outputs, epsilon = np.log((1 - epsilon) * softmax + epsilon / outputs.shape[2]), 0
        # The argmax of logits plus Gumbel noise is such a sample.
        noisy = outputs - np.log(rng.standard_exponential(outputs.shape, np.float32).clip(min=1e-20))
        return super().select(noisy, available, t_env, rng) if epsilon else compute_masked_argmax(noisy, available)
