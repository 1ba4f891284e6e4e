import subprocess
import sys
from pathlib import Path

import graphmarl
from graphmarl.tracking.sacred_run import NewRun, record_run


def test_sacred_loads_without_the_function_that_python_3_14_removed():
    program = (
        "import pkgutil; vars(pkgutil).pop('find_loader', None);"
        "from graphmarl.tracking.sacred_run import Experiment;"
        "print(Experiment.__name__, hasattr(pkgutil, 'find_loader'))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=Path(graphmarl.__file__).parents[1])
    assert printed.split() == [b"Experiment", b"False"]


def test_sacreds_heartbeat_does_not_overwrite_the_curves(tmp_path):
    def main(run):
        (run.folder / "metrics.json").write_text('{"loss":[]}')

    run = record_run(
        {"name": "test", "seed": 1}, {"format_version": 3}, main, NewRun(tmp_path)
    )  # its end has a heartbeat
    assert run.record["heartbeat"]
    assert (run.folder / "metrics.json").read_text() == '{"loss":[]}'
