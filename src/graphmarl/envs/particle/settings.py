"""The `env_args` of the formation task."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from graphmarl.envs.particle.physics import AGENT_SPACING, OBSTACLE_SPACING
from graphmarl.settings import Fraction, Positive, Settings

MAX_AGENTS = 500
MAX_OBSTACLES = 50
_SLOT_SPACING = 0.12  # along the ring: a little over an agent's width
_MAX_COVERAGE = 0.6  # the fraction of the arena excluded for a new agent; rejection sampling stalls not far above


class _Scenario(NamedTuple):
    n_agents: int
    n_obstacles: int
    episode_limit: int
    agent_penalty: float
    t_max: int


SCENARIOS = {
    "a": _Scenario(6, 0, 60, 10.0, 9_000_000),
    "b": _Scenario(10, 0, 100, 10.0, 7_000_000),
    "c": _Scenario(6, 2, 80, 5.0, 10_000_000),
    "d": _Scenario(10, 3, 120, 5.0, 8_000_000),
}


class FormationSettings(Settings):
    scenario: Literal["a", "b", "c", "d"] = "a"
    """The paper's scenario. It sets the defaults of the next four keys."""
    n_agents: Annotated[int, Field(ge=2, le=MAX_AGENTS)] | None = None
    n_obstacles: Annotated[int, Field(ge=0, le=MAX_OBSTACLES)] | None = None
    episode_limit: Annotated[int, Field(ge=1, le=10_000)] | None = None
    agent_penalty: Annotated[float, Field(ge=0)] | None = None
    """Penalty for each step that ends with an agent overlapping another."""
    obstacle_penalty: float = Field(10.0, ge=0)
    """The same, for overlapping an obstacle."""
    penalty_ramp: Fraction = 0.6
    """The fraction of training over which the penalties grow quadratically from 0. Tests apply them in full."""
    comm_range: float = Field(0.6, ge=0)
    """Agents receive messages only from within this distance."""
    max_neighbours: int = Field(2, ge=0, le=10**6)
    """An agent receives messages from at most this many of the nearest agents."""
    sight_range: float = Field(0.5, ge=0)
    """Agents observe obstacles within this distance."""
    obstacle_speed: float = Field(0.03, ge=0, le=1)
    """Distance per step."""
    ring_radius: Positive | None = None
    """If null, 0.5, or more if the team would not fit."""
    arena_size: Annotated[float, Field(ge=0.5, le=100)] | None = None
    """Agents start within this of the origin on each axis. If null, 1, or more if the team would not fit."""

    def resolve_defaults(self) -> dict[str, Any]:
        """Return all settings, with the defaults of those that are None filled in."""
        values = SCENARIOS[self.scenario]._asdict() | self.model_dump(exclude_none=True)
        excluded_area = math.pi * (
            values["n_agents"] * (AGENT_SPACING / 2) ** 2 * 2 + values["n_obstacles"] * OBSTACLE_SPACING**2
        )
        return {
            "ring_radius": max(0.5, values["n_agents"] * _SLOT_SPACING / (2 * math.pi)),
            "arena_size": max(1.0, min_size := math.sqrt(excluded_area / _MAX_COVERAGE) / 2),
            "min_arena_size": min_size,
        } | values

    @model_validator(mode="after")
    def _validate_arena_size(self) -> Self:
        values = self.resolve_defaults()
        if values["arena_size"] < values["min_arena_size"]:
            raise ValueError(
                f"arena_size={self.arena_size} has no room for {values['n_agents']} agents and "
                f"{values['n_obstacles']} obstacles. Use {values['min_arena_size'] + 0.005:.2f} or more."
            )
        return self
