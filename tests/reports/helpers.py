"""Synthetic runs, and readers of a report's files."""

import csv
import functools
from html.parser import HTMLParser
from pathlib import Path

from benchmarks.synthetic_runs import SIMULATOR, create_synthetic_run
from graphmarl.cli.main import main
from graphmarl.config.load import load_config
from graphmarl.tracking.identity import CodeVersion, Plugin
from graphmarl.training.runtime import resolve_config

BEST, LATE_MEAN, FINAL = (f"Win rate, {name}" for name in ("best late test", "mean of the late tests", "final test"))
OUTPUT = Path("output")


@functools.cache
def _load_config(algorithm, env, recipes, overrides):
    return resolve_config(load_config(algorithm, env, dict(overrides), recipes)).as_dict()


def build_config(algorithm, env="sc2sim", recipes=(), **overrides):
    """The config that such a run stores. Nested keys are spelled env_args__map_name."""
    overrides = tuple((key.replace("__", "."), value) for key, value in overrides.items())
    return _load_config(algorithm, env, tuple(recipes), overrides)


def create_battle(directory, seed, rate, algorithm="qmix", map_name="MMM2", point_count=None, **options):
    """A run whose last two tests win `rate` and `rate / 2`, and whose others win nothing.

    `options` holds overrides, `recipes`, the arguments of `create_synthetic_run`, and `stored` values for config.json.
    """
    arguments = {key: options.pop(key) for key in ("environment", "status", "metadata") if key in options}
    stored, extra_curves = options.pop("stored", {}), options.pop("curves", {})
    config = build_config(algorithm, env_args__map_name=map_name, **options) | {"seed": seed} | stored
    count = point_count or config["t_max"] // config["test_interval"] + 1
    curves = {"test_battle_won_mean": [0] * (count - 2) + [rate, rate / 2], "test_return_mean": [1] * count}
    return create_synthetic_run(directory, config, curves | extra_curves, **{"environment": SIMULATOR} | arguments)


def describe_code(digest, plugin=None):
    return CodeVersion(digest, "0.3.0", (Plugin(plugin, digest),) if plugin else ()).to_metadata()


def run_report(*arguments):
    assert main(["report", *map(str, arguments), f"--out={OUTPUT}"]) == 0


def read_text(name, directory=OUTPUT):
    return (directory / name).read_text(encoding="utf-8")


def read_csv(name, directory=OUTPUT, **filters):
    rows = csv.DictReader(read_text(name, directory).splitlines())
    return [row for row in rows if filters.items() <= row.items()]


def report_cells(*arguments, measure=BEST):
    """The cells that have runs, by task and method."""
    run_report(*arguments)
    return {(row["task"], row["method"]): row for row in read_csv("tables.csv", measure=measure) if row["seeds"] != "0"}


def select_fields(row, *keys):
    return [float(row[key]) for key in keys]


def extract_text(html):
    parser, parts = HTMLParser(), []
    parser.handle_data = parts.append
    parser.feed(html)
    return parts
