import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    algorithms,
    cuda,
    formation,
    operations,
    records,
    simulator,
    sizes,
    startup,
    time_to_win_rate,
    training,
    update,
    workflow,
)
from benchmarks.fidelity import learning, replays, states, teams

SPEED = {
    "simulator": simulator.report,
    "formation": formation.report,
    "update": update.report,
    "algorithms": algorithms.report,
    "sizes": sizes.report,
    "operations": operations.report,
    "cuda": cuda.report,
    "startup": startup.report,
    "training": training.report,
    "records": records.report,
    "workflow": workflow.report,
}

parser = argparse.ArgumentParser("benchmark.sh", description="Print graphmarl's speed and memory. Use an idle machine.")
parser.add_argument("--only", choices=SPEED, action="append", help="run just this part")
against = parser.add_argument_group("or compare the simulator with the real game")
against.add_argument("--teams", type=int, metavar="EPISODES", help="random and scripted teams on every map")
against.add_argument("--recordings", type=Path, metavar="DIRECTORY", help="3m_states.npz and <map>_replays.json.gz")
against.add_argument("--curves", type=Path, metavar="DIRECTORY", help="the qmix runs in a results directory")
tuned_options = parser.add_argument_group("or time the tuned recipe to a win rate")
tuned_options.add_argument("--tuned", type=Path, metavar="DIRECTORY", help="a new directory for the runs")
tuned_options.add_argument("--config", default="graphcomm")
tuned_options.add_argument("--map", choices=time_to_win_rate.BUDGETS, action="append", help="by default, all")
tuned_options.add_argument("--seeds", type=int, default=3, help="how many")
options = parser.parse_args()

reports: list[Iterator[str]] = [teams.report(options.teams)] if options.teams else []
if directory := options.recordings:
    reports += [states.report(directory / "3m_states.npz"), replays.report(sorted(directory.glob("*_replays.json.gz")))]
if options.curves:
    reports.append(learning.report(options.curves))
if options.tuned:
    maps = options.map or list(time_to_win_rate.BUDGETS)
    reports.append(time_to_win_rate.report(options.tuned, options.config, maps, options.seeds))
reports += [SPEED[name]() for name in options.only or (() if reports else SPEED)]
for report in reports:
    for line in report:
        print(line, flush=True)
