import json
from argparse import Namespace
from typing import Any

from graphmarl.cli.arguments import parse_overrides
from graphmarl.cli.commands.train import print_config
from graphmarl.cli.sacred_options import apply_log_level, create_run_options
from graphmarl.confidence_intervals import compute_wilson_interval
from graphmarl.errors import ConfigError
from graphmarl.tracking.identity import get_metadata
from graphmarl.tracking.run_directory import Run
from graphmarl.tracking.summary import RATES
from graphmarl.training.run import build_evaluation_config
from graphmarl.training.session import execute_run


def run(options: Namespace) -> None:
    if options.json and options.print_config:
        raise ConfigError("--json prints only the result, so it conflicts with --print-config.")
    source, overrides = Run.find(options.run, options.results), parse_overrides(options.arguments)
    overrides |= {} if options.episodes is None else {"test_nepisode": options.episodes}
    apply_log_level(options)
    config = build_evaluation_config(source, overrides, options.env_config)
    if options.print_config:
        print_config(config)
    with create_run_options(options, config, quiet=options.json) as run_options:
        evaluation = execute_run(config, run_options)
        if options.json:
            summary = _summarize_evaluation(evaluation, is_stored=not options.unobserved)
            print(json.dumps(summary, indent=1))


def _summarize_evaluation(evaluation: Run, is_stored: bool) -> dict[str, Any]:
    record, episode_count = evaluation.record, evaluation.config["test_nepisode"]
    metrics, metadata = record["result"], get_metadata(record)
    return {
        "folder": str(evaluation.folder) if is_stored else None,
        "step": metadata["origin"]["step"],
        "episodes": episode_count,
        "environment": metadata["environment"],
        "changes": metadata["origin"]["changes"],
        "metrics": metrics,
        "intervals": {
            name: compute_wilson_interval(metrics[name], episode_count)
            for name in RATES
            if metrics.get(name) is not None
        },
        "per_episode": evaluation.per_episode,
    }
