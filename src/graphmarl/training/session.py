"""One segment of a run: from its start or a checkpoint, to its end or a stop."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import torch

from graphmarl.config.schema import Config
from graphmarl.console import create_console
from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.tracking.dashboards import TensorBoardDashboard, WandbDashboard
from graphmarl.tracking.identity import get_metadata
from graphmarl.tracking.mongo.connection import resolve_mongo_url
from graphmarl.tracking.mongo.mirror import MongoMirror
from graphmarl.tracking.run_directory import Run, expand_home
from graphmarl.tracking.sacred_run import NewRun, record_run
from graphmarl.tracking.writer import Metrics, RunWriter
from graphmarl.training.checkpoints import CheckpointManager
from graphmarl.training.initial_state import InitialState, Resumption, load_origin
from graphmarl.training.loop import TrainingLoop
from graphmarl.training.metadata import build_metadata, describe_installation
from graphmarl.training.options import RunOptions
from graphmarl.training.progress import ProgressReporter
from graphmarl.training.runtime import configure_numerics, resolve_config
from graphmarl.training.signals import StopSignalHandler
from graphmarl.training.trainer import Trainer
from graphmarl.training.weights import read_checkpoint


def execute_run(requested: Config, options: RunOptions, resumed_run: Run | None = None) -> Run:
    """Train or evaluate, in a new directory or in that of `resumed_run`, which the caller must have locked.

    Every ConfigError is raised before the run's directory is created or changed.
    """
    config = resolve_config(requested)
    with contextlib.ExitStack() as cleanup:
        mongo_url = resolve_mongo_url(options.mongo_url)
        mirror = cleanup.enter_context(contextlib.closing(MongoMirror(mongo_url))) if mongo_url else None
        origin = None if resumed_run else read_checkpoint(config)
        metadata = build_metadata(config, options.plugins, origin) | describe_installation()
        resumption = resumed_run and Resumption(
            resumed_run, config, get_metadata(resumed_run.record), metadata, options.allow_code_change
        )
        cleanup.enter_context(configure_numerics())
        trainer = cleanup.enter_context(contextlib.closing(Trainer(config)))
        metadata["environment"] = trainer.runner.env.provenance()
        state = (
            _resume(resumption, config, metadata, trainer)
            if resumption
            else load_origin(origin, config, metadata, trainer)
        )
        if origin:
            metadata["origin"]["changes"] = state.changes
        if requested.run.use_cuda and not config.run.use_cuda:
            state.messages.append("use_cuda is set, but torch finds no GPU. This run uses the CPU.")
        destination = resumed_run or _prepare_new_run(config, options)

        stop_handler = StopSignalHandler(options.stop_event)
        console = create_console(cleanup.enter_context(_open_stdout(options)), options.quiet, stop_handler.request_stop)
        # Sacred seeds torch before it calls `main`. Closing this stack there restores the loaded random state.
        random_state = cleanup.enter_context(contextlib.ExitStack())
        random_state.enter_context(torch.random.fork_rng(devices=[], enabled=state.has_random_state))

        def main(run: Run) -> Metrics:
            random_state.close()
            writer = RunWriter(run)
            writer.replace_log(state.metrics_log)
            with ProgressReporter(trainer, writer, console, options, state.logging_state.latest_test) as progress:
                progress.on_start(state.messages)
                if mirror:
                    mirror.start(run, progress.print_line)
                checkpoints = resumption.checkpoints if resumption else CheckpointManager(run)
                return _run_loop(
                    TrainingLoop(config, trainer, writer, progress, checkpoints, state.logging_state, stop_handler)
                )

        with contextlib.nullcontext() if config.run.evaluate else stop_handler.install_handlers():
            run = record_run(config.as_dict(), metadata, main, destination, options.sacred_options)
        if run.status != "COMPLETED":  # Sacred suppresses the errors of its observers
            raise GraphMarlError(f"Cannot write the final record in {run.folder}. Free some disk space, and resume it.")
        CheckpointManager(run).remove_all()
        return run


def _resume(resumption: Resumption, config: Config, metadata: dict[str, Any], trainer: Trainer) -> InitialState:
    resumption.validate_environment(metadata["environment"])
    if resumption.checkpoint:
        return resumption.load_state(trainer)
    state = load_origin(read_checkpoint(config), config, metadata, trainer)
    resumption.prepare_restart(state, trainer.t_env)
    return state


def _prepare_new_run(config: Config, options: RunOptions) -> NewRun:
    parent = expand_home(options.storage_directory or Path(config.run.local_results_path, "sacred")).absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        reason = "" if os.access(parent, os.W_OK) else "it is not writable"
    except OSError as error:
        reason = error.strerror or str(error)
    if reason:
        raise ConfigError(
            f"Cannot create a run in {parent}: {reason}. "
            "Choose another directory with local_results_path=DIRECTORY, or store nothing with --unobserved."
        )
    return NewRun(parent, config.env.component_class.get_input_files(config.env.settings))


@contextlib.contextmanager
def _open_stdout(options: RunOptions) -> Iterator[IO[str]]:
    """Standard output, bypassing Sacred's capture, because ProgressReporter writes its own lines to cout.txt."""
    if options.sacred_options.get("--capture") == "fd":
        with os.fdopen(os.dup(1), "w", errors="backslashreplace") as stream:
            yield stream
    else:
        yield sys.stdout


def _run_loop(loop: TrainingLoop) -> Metrics:
    settings, succeeded = loop.config.run, False
    try:
        _add_dashboards(loop)
        result = loop.evaluate() if settings.evaluate else loop.train()
        for replay in loop.trainer.test_runner.env.save_replays() if settings.save_replay else ():
            loop.progress.print_line(f"Replay: {replay}")
        loop.writer.export_sacred_files()
        succeeded = True
        return result
    finally:
        if not succeeded:
            with contextlib.suppress(OSError, ConfigError):  # a full disk must not hide the first error
                loop.writer.export_sacred_files()
        loop.writer.close(succeeded)


def _add_dashboards(loop: TrainingLoop) -> None:
    settings, writer = loop.config.run, loop.writer
    if settings.use_tensorboard:
        writer.add_dashboard(TensorBoardDashboard(writer.run))
    if settings.use_wandb:
        arguments = settings.wandb_team, settings.wandb_project, settings.wandb_mode, settings.wandb_save_model
        try:
            writer.add_dashboard(WandbDashboard(writer.run, *arguments))
        except GraphMarlError as error:
            loop.progress.print_line(f"Warning: {error} The run continues, and its directory has all metrics.")
