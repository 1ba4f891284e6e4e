"""Sacred's command-line options, which PyMARL's users know."""

import argparse
import contextlib
import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphmarl.errors import ConfigError
from graphmarl.training.options import RunOptions

if TYPE_CHECKING:
    from graphmarl.config.schema import Config

_OUTPUT_KEYS = ("save_model", "use_tensorboard", "use_wandb")


def add_sacred_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Sacred's options")
    group.add_argument(
        "-F", "--file_storage", type=Path, metavar="DIRECTORY", help="store the run as DIRECTORY/<number>"
    )
    group.add_argument("-n", "--name", help="the experiment's name in the record")
    group.add_argument("-c", "--comment", help="a comment for the record")
    group.add_argument("-u", "--unobserved", action="store_true", help="store nothing")
    group.add_argument(
        "-l", "--loglevel", type=_parse_log_level, metavar="LEVEL", help="WARNING or above hides progress"
    )
    group.add_argument("-p", "--print-config", "--print_config", action="store_true", help="print the config first")
    group.add_argument("-f", "--force", action="store_true", help="accepted; unknown keys are still rejected")
    group.add_argument("-C", "--capture", choices=("no", "sys", "fd"), help="also copy plugins' output to cout.txt")


def _parse_log_level(text: str) -> int:
    levels = logging.getLevelNamesMapping()
    if not (text.isdecimal() or text.upper() in levels):
        raise argparse.ArgumentTypeError(f"expected a number, DEBUG, INFO, WARNING, ERROR or CRITICAL, not {text!r}")
    return int(text) if text.isdecimal() else levels[text.upper()]


def apply_log_level(arguments: argparse.Namespace) -> None:
    """Set the level of graphmarl's loggers. Call this before loading the config, which may log warnings."""
    if arguments.loglevel is not None:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("graphmarl").setLevel(arguments.loglevel)


@contextlib.contextmanager
def create_run_options(arguments: argparse.Namespace, config: Config, quiet: bool = False) -> Iterator[RunOptions]:
    """The options of a new run. With --unobserved, its directory is deleted on leaving the context."""
    sacred_options = {"--name": arguments.name, "--comment": arguments.comment, "--capture": arguments.capture}
    options = RunOptions(
        quiet=quiet or (arguments.loglevel or 0) > logging.INFO,
        mongo_url=arguments.mongo_db,
        plugins=tuple(arguments.plugin),
        storage_directory=arguments.file_storage,
        sacred_options={flag: value for flag, value in sacred_options.items() if value},
    )
    if not arguments.unobserved:
        yield options
        return
    if keys := [f"{key}=True" for key in _OUTPUT_KEYS if getattr(config.run, key) and not config.run.evaluate]:
        raise ConfigError(f"--unobserved stores nothing, so it conflicts with {', '.join(keys)}.")
    with tempfile.TemporaryDirectory(prefix="graphmarl-") as directory:
        yield replace(options, mongo_url="", storage_directory=Path(directory), is_unobserved=True)
