"""The process that trains one job of a sweep.

It reads the pickled job from its standard input, and stops when that closes, which happens even if the sweep is killed.
"""

import contextlib
import os
import pickle
import signal
import sys
import threading

from graphmarl.cli.failures import call_command
from graphmarl.exit_codes import EXIT_NO_RESOURCES
from graphmarl.sweeps.gpu_sharing import share_gpu, uses_gpu_server
from graphmarl.sweeps.job_training import train_job
from graphmarl.training.options import RunOptions
from graphmarl.training.plugins import import_plugins


def _stop_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _run_worker() -> None:
    job, launch_options = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    with (
        share_gpu(launch_options.sweep_id, launch_options.plugins) if uses_gpu_server(job) else contextlib.nullcontext()
    ):
        train_job(job, RunOptions(mongo_url=launch_options.mongo_url, plugins=import_plugins(launch_options.plugins)))


if __name__ == "__main__":
    sys.exit(call_command(_run_worker, EXIT_NO_RESOURCES))
