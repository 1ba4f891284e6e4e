"""The arguments of each command."""

import argparse
from collections.abc import Callable
from pathlib import Path

import graphmarl
from graphmarl.cli.parser import CommandParser
from graphmarl.cli.report_arguments import build_report_parser, build_watch_parser
from graphmarl.cli.sacred_options import add_sacred_options
from graphmarl.config.files import list_builtin_configs
from graphmarl.errors import ConfigError

_EPILOG = """\
example: graphmarl --config=graphcomm --env-config=sc2sim with env_args.map_name=MMM2 seed=1

other commands, each with its own --help:
  runs      list runs                      resume    continue a stopped run
  evaluate  test a run's weights           watch     draw an episode of a run
  sweep     train a grid of runs           report    make tables and curves from runs
  sync      upload run directories to MongoDB"""


def format_config_choices(directory: str) -> str:
    return f"{', '.join(list_builtin_configs(directory))}, or the path of a YAML file"


def _build_train_parser() -> CommandParser:
    usage = "%(prog)s --config=ALGORITHM --env-config=ENVIRONMENT [print_config] [with KEY=VALUE ...]"
    parser = CommandParser("", "Train a team of agents.", usage, _EPILOG)
    parser.add_argument("--config", metavar="ALGORITHM", help=format_config_choices("algs"))
    parser.add_argument("--env-config", metavar="ENVIRONMENT", help=format_config_choices("envs"))
    parser.add_database("to mirror the run in")
    parser.add_plugins()
    parser.add_argument("--version", action="version", version=graphmarl.__version__)
    parser.add_settings("change settings, or name a YAML file of them; print_config shows them all instead of training")
    add_sacred_options(parser)
    return parser


def _build_resume_parser() -> CommandParser:
    parser = CommandParser("resume", "Train a stopped run to its end, in the same record.")
    parser.add_run()
    parser.add_argument("--allow-code-change", action="store_true", help="resume although the code was edited")
    parser.add_database("to mirror the run in")
    parser.add_plugins()
    return parser


def _build_evaluate_parser() -> CommandParser:
    parser = CommandParser("evaluate", "Test a run's latest weights on episodes that it has not seen.")
    parser.add_run()
    parser.add_argument("--episodes", type=int, metavar="N", help="by default 1,000, or a test's worth in a real game")
    parser.add_argument("--env-config", metavar="ENVIRONMENT", help="another back end, such as sc2")
    parser.add_argument("--json", action="store_true", help="print only the result, as JSON")
    parser.add_database("to mirror the test in")
    parser.add_plugins()
    parser.add_settings("change settings, such as env_args.n_agents")
    add_sacred_options(parser)
    return parser


def _build_runs_parser() -> CommandParser:
    parser = CommandParser("runs", "List the runs in a directory or in MongoDB.")
    parser.add_argument("directory", nargs="?", type=Path, default=Path("results"), help="by default, results")
    parser.add_argument("--database", action="store_true", help="list those in MongoDB")
    parser.add_database("to list")
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _build_sync_parser() -> CommandParser:
    parser = CommandParser("sync", "Upload whatever MongoDB lacks of the runs in a directory. It is safe to repeat.")
    parser.add_argument("directory", nargs="?", type=Path, default=Path("results"), help="by default, results")
    parser.add_database("to upload to")
    return parser


def _build_sweep_parser() -> CommandParser:
    example = "example: graphmarl sweep graphcomm_table1 --config=graphcomm,qmix with env_args.map_name=MMM2 seed=1..3"
    parser = CommandParser(
        "sweep", "Train every run of a grid that has not finished. It is safe to repeat.", epilog=example
    )
    parser.add_argument("sweep", metavar="SWEEP", help=format_config_choices("sweeps"))
    parser.add_argument("--config", metavar="A,B", help="the algorithms, in place of the sweep's")
    parser.add_argument("--env-config", metavar="ENVIRONMENT", help="the same, such as sc2 for the real game")
    parser.add_argument("--jobs", type=int, metavar="N", help="runs at once; by default, as many as have cores")
    parser.add_argument("--memory", type=float, metavar="GB", help="what a run needs, in place of the estimate")
    parser.add_argument("--retries", type=int, default=2, metavar="N", help="after a run's failure; by default 2")
    parser.add_argument("--ray", metavar="ADDRESS", help="use this Ray cluster, such as auto or HOST:6379")
    parser.add_argument(
        "--gpus", type=float, default=1 / 16, metavar="FRACTION", help="of a Ray GPU per run; by default 1/16"
    )
    parser.add_argument("--published", action="store_true", help="count the published runs as finished")
    parser.add_argument("--pool-code-versions", action="store_true", help="count your runs of other code as finished")
    parser.add_argument("--dry-run", action="store_true", help="print a command for each unfinished run")
    parser.add_database("to mirror the runs in")
    parser.add_plugins()
    parser.add_settings("replace keys of the grid; a value can be a list, as in seed=1,2,5 or seed=1..3")
    return parser


COMMANDS: dict[str, Callable[[], argparse.ArgumentParser]] = {
    "train": _build_train_parser,
    "resume": _build_resume_parser,
    "evaluate": _build_evaluate_parser,
    "runs": _build_runs_parser,
    "sync": _build_sync_parser,
    "sweep": _build_sweep_parser,
    "report": build_report_parser,
    "watch": build_watch_parser,
}


def parse_with_arguments(arguments: list[str]) -> tuple[list[str], dict[str, str], list[str]]:
    """Return the arguments before Sacred's `with`, and the overrides and recipes after it. Values stay strings."""
    with_index = arguments.index("with") if "with" in arguments else len(arguments)
    if misplaced := [argument for argument in arguments[:with_index] if "=" in argument]:
        raise ConfigError(f"Settings follow the word `with`, as in: with {misplaced[0]}")
    overrides, recipes = {}, []
    for argument in arguments[with_index + 1 :]:
        key, equals, value = (text.strip() for text in argument.partition("="))
        if equals and not key:
            raise ConfigError("Write each setting as KEY=VALUE, without spaces.")
        if key in ("name", "label"):  # in the C locale, Python leaves the bytes of other characters undecoded
            value = value.encode(errors="surrogateescape").decode(errors="replace")
        if equals:
            is_quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "'\""  # as Sacred users mark text
            overrides[key] = value[1:-1] if is_quoted else value
        elif argument not in ("", "with", "print_config"):
            recipes.append(argument)
    return arguments[:with_index], overrides, recipes


def parse_overrides(arguments: list[str]) -> dict[str, str]:
    leading_arguments, overrides, recipes = parse_with_arguments(arguments)
    if unexpected_arguments := leading_arguments + recipes:
        raise ConfigError(f"Unexpected {unexpected_arguments[0]!r}. Write settings as: with KEY=VALUE")
    return overrides
