"""Runs of PyMARL and its forks give the values of a hand calculation on their JSON."""

import json

import numpy as np
import pytest

from graphmarl.cli.main import main
from graphmarl.tracking.sacred_run import Experiment, FileStorageObserver
from tests.reports.helpers import read_csv, read_text, report_cells, run_report

pytestmark = pytest.mark.usefixtures("without_figures")
LATE_RETURN = "Return, mean of the late tests"
STEPS = list(range(10, 1_000_000, 50_000))
VALUES = [0] * 18 + [0.2, 0.8]


def create_run(directory, seed=1, steps=STEPS, values=VALUES, status="COMPLETED", metric="test_return_mean", **config):
    defaults = {"name": "qmix", "env": "gymma", "env_args": {"key": "task"}, "t_max": 10**6, "test_interval": 50_000}
    files = {
        "config": defaults | {"seed": seed} | config,
        "run": {"status": status, "start_time": "2024-01-01T10:00:00.000000", "meta": {}},
        "metrics": {metric: {"steps": steps, "values": values}},
        "info": {metric: values, f"{metric}_T": steps},
    }
    (directory := directory / str(seed)).mkdir(parents=True)
    for name, contents in files.items():
        (directory / f"{name}.json").write_text(json.dumps(contents))
    return directory


def report_cell(*arguments, measure=LATE_RETURN):
    (row,) = report_cells(*arguments, measure=measure).values()
    return row


@pytest.mark.parametrize("uses_metrics", [False, True], ids=["pymarl", "epymarl"])
def test_directories_that_sacred_wrote_are_read(results, uses_metrics):
    experiment = Experiment("pymarl", interactive=True, save_git_info=False)
    experiment.observers.append(
        FileStorageObserver(results / "sacred" / ("qmix/3m" * uses_metrics), copy_sources=False)
    )
    config = {"name": "qmix", "env": "sc2", "t_max": 2000, "test_interval": 200, "lr": 5e-4}
    experiment.add_config(config | {"env_args": {"map_name": "3m", "seed": 0}})

    @experiment.main
    def train(_run, seed):
        for step in range(30, 1900, 230):  # PyMARL's tests drift, and there is none at the end
            for name in ("test_battle_won_mean", "test_return_mean"):
                _run.info.setdefault(name, []).append(np.float64(seed / 4 * (step > 1800)))
                _run.info.setdefault(f"{name}_T", []).append(step)
                if uses_metrics:
                    _run.log_scalar(name, _run.info[name][-1], step)

    for seed in (1, 3):
        experiment.run(config_updates={"seed": seed, "env_args": {"seed": seed}}, options={"--capture": "no"})
    for file in results.rglob("run.json"):  # PyMARL exits before Sacred records the end
        file.write_text(json.dumps(json.loads(file.read_text()) | {"status": "RUNNING"}))
    row = report_cell(measure="Win rate, best late test")
    assert (row["backend"], row["mean"], row["seeds"]) == ("sc2 (runs of another program)", "0.5", "2")
    assert main(["report", "--x=time"]) == (0 if uses_metrics else 2)  # only metrics.json has timestamps


def test_each_late_test_counts_once_although_seeds_drift_apart(results):
    create_run(results, 1)
    create_run(results, 2, steps=[*STEPS[:17], 880_000, 935_000, 990_000], values=[0] * 17 + [0.1, 0.2, 0.6])
    assert float(report_cell()["mean"]) == pytest.approx((0.5 + 0.3) / 2)
    assert [row["final"] for row in read_csv("per_seed.csv")] == ["0.8", "0.6"]


@pytest.mark.parametrize("status", ["FAILED", "INTERRUPTED", "RUNNING", "QUEUED"])
@pytest.mark.parametrize(
    ("test_count", "t_max", "arguments"),
    [(1, 60_000, []), (1, 10**6, ["--until=6e4"]), (19, 10**6, []), (0, 10**6, [])],
)
def test_unfinished_runs_are_listed_and_not_counted(results, status, test_count, t_max, arguments):
    create_run(results, 1, STEPS[:test_count], VALUES[:test_count], status, t_max=t_max)
    assert report_cells(*arguments, measure=LATE_RETURN) == {}
    (row,) = read_csv("runs.csv")
    assert row["fate"].startswith({"RUNNING": "dead"}.get(status, status.lower()))


def test_failure_after_the_last_test_counts_only_with_an_earlier_until(results):
    create_run(results, status="FAILED")
    assert report_cells(measure=LATE_RETURN) == {}
    assert report_cell("--until=9e5", measure="Return, final test")["mean"] == "0.2"


def test_total_return_of_individual_rewards_is_reported(results):
    create_run(results, metric="test_total_return_mean", common_reward=False)
    assert report_cell()["mean"] == "0.5"
    assert "the sum over agents" in read_text("report.md")


@pytest.mark.parametrize("name", ["metrics.json", "info.json"])
@pytest.mark.parametrize("contents", ["", "{}", '{"test_return_mean": {"steps": [10', "null"])
def test_one_complete_store_is_enough(results, name, contents):
    (create_run(results) / name).write_text(contents)
    assert report_cell()["mean"] == "0.5"


@pytest.mark.parametrize("env", ["sc2sim", "sc2v2sim"])
def test_forks_runs_on_the_simulator_are_labeled(results, env):
    create_run(results, env=env, env_args={"map_name": "MMM2"}, name="mappo")
    run_report()
    row = read_csv("tables.csv")[0]
    assert (row["backend"], row["method"]) == (f"{env} (simulator, runs of another program)", "MAPPO")
