import sys
from argparse import Namespace
from collections import Counter

from graphmarl.errors import ConfigError
from graphmarl.tracking.identity import get_metadata
from graphmarl.tracking.mongo.connection import open_database, resolve_mongo_url
from graphmarl.tracking.mongo.upload import RunUploader
from graphmarl.tracking.run_directory import find_runs


def run(options: Namespace) -> int:
    database, counts = open_database(resolve_mongo_url(options.mongo_db)), Counter[str]()
    if not (runs := find_runs(options.directory)):
        raise ConfigError(f"There are no runs in {options.directory}.")
    with database.client:
        for stored_run in runs:
            try:
                if not get_metadata(stored_run.record):
                    counts["not graphmarl's"] += 1
                else:
                    counts["uploaded" if RunUploader(database, stored_run).upload_changes() else "up to date"] += 1
            except (ConfigError, OSError) as error:
                print(f"Skipped: {error}", file=sys.stderr)
                counts["corrupt"] += 1
    print(f"Runs: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}.")
    return int(counts["corrupt"] > 0)
