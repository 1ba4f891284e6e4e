"""The arguments of `report` and `watch`."""

from pathlib import Path

from graphmarl.cli.parser import CommandParser


def build_report_parser() -> CommandParser:
    parser = CommandParser("report", "Make tables, figures and exports from runs: ours, PyMARL's or EPyMARL's.")
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="a sweep, directory or archive; by default, results"
    )
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="by default, `report` in the first source")
    parser.add_argument("--database", action="store_true", help="read the runs in MongoDB")
    parser.add_database("to read")
    parser.add_argument("--published", action="store_true", help="include the project's published runs")
    parser.add_argument("--pool-code-versions", action="store_true", help="pool runs that different code trained")
    parser.add_argument("--until", type=float, metavar="STEP", help="judge runs as they stood at this step")
    parser.add_argument("--metric", metavar="NAME", help="any logged metric, such as test_return_mean or loss")
    parser.add_argument("--better", type=str.lower, choices=("higher", "lower"), help="how to rank --metric")
    parser.add_argument(
        "--statistic", type=str.lower, choices=("mean", "median", "iqm"), default="mean", help="over seeds"
    )
    parser.add_argument("--threshold", type=float, metavar="VALUE", help="report the steps and time to this value")
    parser.add_argument(
        "--x", default="steps", metavar="AXIS", help="steps, time, or a config key such as message_drop"
    )
    parser.add_argument("--smooth", type=int, metavar="N", help="a moving average of N points; 1 turns smoothing off")
    parser.add_argument("--style", type=Path, metavar="FILE", help="a YAML file of labels, order, colors and size")
    parser.add_argument("--archive", action="store_true", help="keep the runs' curves beside the report, to publish")
    return parser


def build_watch_parser() -> CommandParser:
    parser = CommandParser("watch", "Draw one episode of a run's latest weights, with the agents' attention.")
    parser.add_run()
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .gif or .html; by default episode.gif in the run")
    parser.add_argument("--env-config", metavar="ENVIRONMENT", help="another back end, such as sc2sim")
    parser.add_plugins()
    parser.add_settings("change settings; seed picks another episode")
    return parser
