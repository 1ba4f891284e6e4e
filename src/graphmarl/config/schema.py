"""The run-wide settings, and the config that a run is built from."""

import importlib.util
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from graphmarl.components import ComponentSpec
from graphmarl.errors import ConfigError
from graphmarl.settings import Count, Seed, Settings

MAX_THREADS = 64


class RunSettings(Settings):
    """The defaults are in config/default.yaml."""

    name: str
    """The run's name. By default, the algorithm file's."""
    label: str
    """Free text, for grouping runs."""
    env: str
    """The environment. Its own settings are under `env_args`."""
    runner: str
    """The runner."""
    mac: str
    """The controller."""
    learner: str
    """The learner."""
    t_max: Count
    """Environment steps to train for. Episodes under way are finished."""
    test_interval: Count
    """Steps between tests."""
    test_nepisode: int = Field(ge=1, le=1_000_000)
    """Episodes in a test, exactly."""
    test_greedy: bool
    """Whether tests are played without exploration."""
    log_interval: Count
    """Steps between progress lines."""
    runner_log_interval: Count
    """Steps between records of the training episodes' statistics."""
    learner_log_interval: Count
    """Steps between records of the learner's metrics."""
    seed: Seed | None
    """The source of all randomness. With none, one is drawn and recorded."""
    use_cuda: bool
    """Whether to use a GPU. If there is none, the run says so and records false."""
    cuda_graphs: bool
    """With `use_cuda`, whether the buffer is on the GPU, updates are CUDA graphs, and a sweep's runs share the GPU."""
    threads: Annotated[int, Field(ge=1, le=MAX_THREADS)] | None
    """Cores for the learner. With none, two if the machine has them."""
    overlap: bool
    """Whether each rollout is collected while the learner trains on the previous one. Only for replay learners."""
    local_results_path: str = Field(min_length=1)
    """Runs are stored in its subdirectory `sacred`."""
    save_model: bool
    """Whether to save weights during training. The final ones are always saved."""
    save_model_interval: Count
    """Steps between those saves."""
    checkpoint_seconds: float = Field(ge=0)
    """Time between the checkpoints that a killed run resumes from."""
    use_tensorboard: bool
    """Whether to write the metrics for TensorBoard too."""
    use_wandb: bool
    """Whether to mirror the metrics in Weights & Biases."""
    wandb_team: str | None
    """The W&B entity. With none, that of the login."""
    wandb_project: str | None
    """The W&B project. With none, W&B chooses one."""
    wandb_mode: Literal["offline", "online"]
    """Whether W&B only writes files in the run's directory, for `wandb sync`, or uploads during the run."""
    wandb_save_model: bool
    """Whether W&B also gets every saved weights file."""
    checkpoint_path: str
    """A run's directory, or a weights file, to start from. Settings that are not given come from it."""
    load_step: int = Field(ge=0)
    """Which of that run's saved steps. 0 is the latest."""
    evaluate: bool
    """Only test those weights."""
    save_replay: bool
    """Write the games' replays at the end."""

    @model_validator(mode="after")
    def _validate_dependencies(self) -> Self:
        for key in ("evaluate", "load_step"):
            if getattr(self, key) and not self.checkpoint_path:
                raise ValueError(
                    f"{key}={getattr(self, key)} needs weights. Give a run's directory as checkpoint_path."
                )
        for package in ("tensorboard", "wandb"):
            if getattr(self, f"use_{package}") and not importlib.util.find_spec(package):
                raise ValueError(f"use_{package}=True needs the package {package}. Run: pip install {package}")
        return self


@dataclass(frozen=True)
class Config:
    run: RunSettings
    env: ComponentSpec
    runner: ComponentSpec
    mac: ComponentSpec
    learner: ComponentSpec

    def __post_init__(self) -> None:
        expected_type, selector = (
            self.learner.component_class.agent_output_type,
            self.runner.subcomponents["action_selector"],
        )
        if selector and dict(selector.settings).get("agent_output_type", expected_type) != expected_type:
            suggestion = "epsilon_greedy" if expected_type == "q" else "multinomial"
            raise ConfigError(
                f"learner={self.learner.name} trains {expected_type!r} outputs, which action_selector={selector.name} "
                f"does not act on. Use action_selector={suggestion}."
            )
        if self.run.overlap and not self.learner.component_class.is_off_policy:
            raise ConfigError(
                f"learner={self.learner.name} needs episodes of its latest weights, so overlap=True cannot work."
            )
        if self.run.save_replay and not self.env.component_class.saves_replays:
            raise ConfigError(
                f"env={self.env.name} has no replays, so save_replay=True cannot work. Use --env-config=sc2."
            )

    def as_dict(self) -> dict[str, Any]:
        """Every key that the run reads, in PyMARL's flat layout."""
        values = self.run.model_dump(mode="json") | {"env_args": self.env.settings.model_dump(mode="json")}
        for spec in self.list_components()[1:]:
            values |= spec.settings.model_dump(mode="json")
        return values

    def list_components(self) -> list[ComponentSpec]:
        """The environment, followed by every other component of the run."""
        return [self.env, *(spec for root in (self.runner, self.mac, self.learner) for spec in root.list_components())]
