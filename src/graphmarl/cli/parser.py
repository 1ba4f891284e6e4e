"""The argument parser that every command builds on."""

import argparse
from typing import NoReturn

from graphmarl.cli.passwords import redact_passwords


class CommandParser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, usage: str | None = None, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(f"graphmarl {command}".strip(), usage, description, epilog, (), formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        super().error(redact_passwords(message))

    def add_run(self) -> None:
        self.add_argument("run", metavar="RUN", help="a run's number or directory")
        self.add_argument("--results", default="results", metavar="DIRECTORY", help="where numbered runs are")

    def add_database(self, purpose: str) -> None:
        self.add_argument("-m", "--mongo_db", metavar="URL", help=f"the MongoDB {purpose}; or set GRAPHMARL_MONGO_URL")

    def add_plugins(self) -> None:
        self.add_argument(
            "--plugin", action="append", default=[], help="a .py file or module that registers components"
        )

    def add_settings(self, purpose: str) -> None:
        self.add_argument("arguments", nargs="*", metavar="with KEY=VALUE", help=purpose)
