from argparse import Namespace

import yaml

from graphmarl.cli.arguments import COMMANDS, format_config_choices, parse_with_arguments
from graphmarl.cli.sacred_options import apply_log_level, create_run_options
from graphmarl.config.schema import Config
from graphmarl.errors import ConfigError, make_unknown_name_error
from graphmarl.training.session import execute_run
from graphmarl.training.stored_config import load_training_config


def run(options: Namespace) -> None:
    commands, overrides, recipes = parse_with_arguments(options.arguments)
    for command in commands:
        if command in COMMANDS:
            raise ConfigError(f"The command comes first, as in: graphmarl {command} ...")
        if command != "print_config":
            raise make_unknown_name_error("command", command, ["print_config", *COMMANDS])
    for flag, value, directory in (("--config", options.config, "algs"), ("--env-config", options.env_config, "envs")):
        if not (value or overrides.get("checkpoint_path")):
            raise ConfigError(f"{flag} is missing. Choose {format_config_choices(directory)}.")
    apply_log_level(options)
    config = load_training_config(options.config, options.env_config, overrides, recipes)
    if options.print_config or "print_config" in options.arguments:
        print_config(config)
    if "print_config" not in options.arguments:
        with create_run_options(options, config) as run_options:
            execute_run(config, run_options)


def print_config(config: Config) -> None:
    print(yaml.safe_dump(config.as_dict(), sort_keys=False, allow_unicode=True), end="", flush=True)
