"""Running one episode, and recording the scene and the attention weights at each step."""

import contextlib
from typing import NamedTuple

import numpy as np

from graphmarl.config.schema import Config
from graphmarl.envs.scene import Scene
from graphmarl.errors import ConfigError
from graphmarl.ops.attention import record_attention
from graphmarl.training import weights
from graphmarl.training.policy import average_attention
from graphmarl.training.runtime import configure_numerics, resolve_config
from graphmarl.training.trainer import Trainer

_OUTCOMES = {"battle_won": ("lost", "won"), "success": ("not formed", "formed"), "collision": ("", "with a collision")}


class RecordedStep(NamedTuple):
    scene: Scene
    attention: np.ndarray | None  # [receiver, sender], averaged over layers and heads; rows of dead agents are 0


class EpisodeRecording(NamedTuple):
    title: str
    outcome: str
    steps: list[RecordedStep]


def record_episode(config: Config) -> EpisodeRecording:
    """`config` must be that of an evaluation with `test_nepisode=1`."""
    if config.env.component_class.is_costly:
        raise _make_render_error(config)
    config, steps = resolve_config(config), []
    with configure_numerics(), contextlib.closing(Trainer(config)) as trainer, record_attention() as layers:
        weights.load_checkpoint_weights(weights.read_checkpoint(config) or {}, config, trainer)
        env = trainer.test_runner.env

        def record_step(*_: object) -> None:
            if (scene := env.scene(0)) is None:
                raise _make_render_error(config)
            steps.append(RecordedStep(scene, average_attention(layers, env.frame.alive[0]) if layers else None))
            layers.clear()

        trainer.controller.register_forward_hook(record_step)
        stats = trainer.run_test()
    is_simulated = env.provenance().get("simulated")
    task_title = f"{env.task_name} (simulator)" if is_simulated else f"{config.env.name} ({env.task_name})"
    outcome = [descriptions[int(stats[name][0])] for name, descriptions in _OUTCOMES.items() if name in stats]
    outcome = [*filter(None, outcome), f"return {stats['return'][0]:.2f}"]
    return EpisodeRecording(f"{config.run.name} on {task_title}", ", ".join(outcome), steps)


def _make_render_error(config: Config) -> ConfigError:
    suggestion = f" Use --env-config={config.env.name}sim, or evaluate with save_replay=True."
    message = f"Episodes of env={config.env.name} cannot be drawn."
    return ConfigError(message + suggestion if config.env.component_class.saves_replays else message)
