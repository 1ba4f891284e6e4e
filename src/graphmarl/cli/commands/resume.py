from argparse import Namespace

from graphmarl.tracking.run_directory import Run
from graphmarl.training.run import resume


def run(options: Namespace) -> None:
    stopped_run = Run.find(options.run, options.results)
    if stopped_run.status == "COMPLETED":
        print(f"Run {stopped_run.id} has finished, so there is nothing to resume.")
    resume(stopped_run, mongo_url=options.mongo_db, plugins=options.plugin, allow_code_change=options.allow_code_change)
