"""The `graphmarl` program."""

import pkgutil
import sys
from collections.abc import Sequence

from graphmarl.cli.arguments import COMMANDS
from graphmarl.cli.failures import call_command
from graphmarl.cli.passwords import reject_misplaced_urls


def main(arguments: Sequence[str] | None = None) -> int:
    """Execute a command line, by default the process's own, and return the exit code."""
    return call_command(lambda: _dispatch(list(sys.argv[1:] if arguments is None else arguments)))


def _dispatch(arguments: list[str]) -> int | None:
    reject_misplaced_urls(arguments)
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "train"
    options = COMMANDS[command]().parse_intermixed_args(arguments)
    # Everything else is imported only now, so that --help does not wait for torch.
    if plugins := getattr(options, "plugin", ()):
        pkgutil.resolve_name("graphmarl.training.plugins:import_plugins")(plugins)
    return pkgutil.resolve_name(f"graphmarl.cli.commands.{command}:run")(options)
