import os
import subprocess
import sys

import pytest
import yaml

from graphmarl.cli.main import main
from graphmarl.tracking.run_directory import Run
from tests.helpers import CHECKOUT

QMIX = "--config=qmix --env-config=sc2sim"


def launch(arguments, directory, **environment):
    command = [sys.executable, CHECKOUT / "src" / "main.py", *arguments.split()]
    return subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True, check=False
    )


def test_the_main_command_trains_and_says_where_the_results_are(tmp_path):
    arguments = "--config=graphcomm --env-config=sc2sim with env_args.map_name=MMM2 t_max=1500 log_interval=500"
    process = launch(arguments, tmp_path, PATH="")  # no git
    run = Run(tmp_path / "results" / "sacred" / "1")
    assert (process.returncode, process.stderr, run.status) == (0, "", "COMPLETED")
    assert process.stdout == (run.folder / "cout.txt").read_text(encoding="utf-8")
    assert all(
        arguments in process.stdout
        for arguments in ("Before training", "steps/s", "left", "win rate", f"Weights: {run.weights}")
    )
    assert "\x1b" not in process.stdout


def test_a_terminal_gets_a_bar_and_the_log_gets_lines(tmp_path):
    process = launch(
        f"{QMIX} with t_max=500", tmp_path, TTY_COMPATIBLE="1", TTY_INTERACTIVE="1", TERM="xterm", COLUMNS="80"
    )
    log = (tmp_path / "results" / "sacred" / "1" / "cout.txt").read_text(encoding="utf-8")
    assert "━" * 15 in process.stdout
    assert "left | test win rate" in log
    assert "\x1b" not in log


def test_sigterm_marks_the_run_interrupted_and_saves_its_weights(tmp_path):
    command = [sys.executable, "-u", CHECKOUT / "src" / "main.py", *QMIX.split(), "with", "log_interval=1000"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        next(line for line in process.stdout if "steps/s" in line)
        process.terminate()
        assert [line.split()[0] for line in process.stdout][-3:] == ["Stopped", "Weights:", "Results:"]
    run = Run(tmp_path / "results" / "sacred" / "1")
    assert (process.returncode, run.status, run.weights.exists()) == (130, "INTERRUPTED", True)


def test_help_does_not_wait_for_torch(tmp_path):
    process = launch("--help", tmp_path, PYTHONPROFILEIMPORTTIME="1")
    assert (process.returncode, "graphcomm" in process.stdout, "torch" in process.stderr) == (0, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config=qmx --env-config=sc2sim", "Unknown algorithm 'qmx'. Did you mean 'qmix'?"),
        ("--config=qmix --env-config=sc2sm", "Did you mean 'sc2sim'?"),
        ("--config=mine.yaml --env-config=sc2sim", "no algorithm file at mine.yaml"),
        ("--env-config=sc2sim", "--config is missing. Choose coma, coma_gat,"),
        ("--config=qmix", "--env-config is missing"),
        (f"{QMIX} with env_args.map_name=3s5", "Unknown map '3s5'. Did you mean '3s5z'?"),
        (f"{QMIX} with tmax=5", "Did you mean 't_max'?"),
        (f"{QMIX} with lr = 5", "KEY=VALUE, without spaces"),
        (f"{QMIX} t_max=5", "with t_max=5"),
        (f"{QMIX} print-config", "Did you mean 'print_config'?"),
        (f"{QMIX} with local_results_path={__file__}", "Not a directory"),
    ],
)
def test_invalid_input_gets_one_line_and_a_failing_exit_code(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_print_config_gives_a_file_that_loads_again(capsys, tmp_path):
    assert main(f"print_config with env_args.map_name='2s3z' mixer=null name=\"1e3\" {QMIX}".split()) == 0
    printed = capsys.readouterr().out
    assert (yaml.safe_load(printed)["env_args"]["map_name"], yaml.safe_load(printed)["name"]) == ("2s3z", "1e3")
    (tmp_path / "saved.yaml").write_text(printed)
    assert main([f"--config={tmp_path / 'saved.yaml'}", "--env-config=sc2sim", "print_config"]) == 0
    assert capsys.readouterr().out == printed
