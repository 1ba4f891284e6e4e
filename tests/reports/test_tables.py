import json
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.synthetic_runs import START_TIME, create_synthetic_run
from graphmarl.cli.main import main
from tests.reports.helpers import (
    BEST,
    FINAL,
    LATE_MEAN,
    build_config,
    create_battle,
    read_csv,
    read_text,
    report_cells,
    run_report,
    select_fields,
)

pytestmark = pytest.mark.usefixtures("without_figures")
SHORT = {"t_max": 2000, "test_interval": 200}
SHORT_TASK = "MMM2 (2k, test_interval=200)"
FORMATION = {"backend": "formation"}


def create_battles(directory, rates_by_algorithm, **options):
    for algorithm, rates in rates_by_algorithm.items():
        for seed, rate in enumerate(rates):
            create_battle(directory, seed, rate, algorithm, **options)


def get_markdown_row(start):
    return next(line for line in read_text("report.md").splitlines() if line.startswith(start)).strip("| ").split(" | ")


def create_formation(directory, algorithm, seed=1, config=None, **final_values):
    config = (config or build_config(algorithm, "formation")) | {"seed": seed}
    final_values = {"success": 1, "ep_length": 12, "step_reward": -0.3, "collision": 0.02, "return": 0} | final_values
    count = math.ceil(config["t_max"] / config["test_interval"]) + 1
    create_synthetic_run(
        directory, config, {f"test_{name}_mean": [value] * count for name, value in final_values.items()}, FORMATION
    )


def test_cell_has_mean_interval_seeds_and_paper_value_and_one_lucky_seed_is_not_ranked(results):
    create_battles(results, {"graphcomm": (0.5, 0.7, 0.9), "qmix": (0.4, 0.6, 0.8), "vdn": (0, 0.01, 0), "iql": (1,)})
    row = report_cells()["MMM2 (2.05M)", "GraphComm"]
    assert select_fields(row, "mean", "low", "high", "seeds", "paper") == pytest.approx([0.7, 0.20317246, 1, 3, 0.83])
    assert get_markdown_row("| MMM2")[1:] == [
        "**0.70**<br>[0.20, 1.00]<br>n=3<br>paper 0.83",
        "0.60 \N{ALMOST EQUAL TO}<br>[0.10, 1.00]<br>n=3<br>paper 0.65",
        "0.00 \N{ALMOST EQUAL TO}<br>[0.00, 0.02]<br>n=3<br>paper 0.05",
        "1.00<br>n=1<br>paper 0.03",
    ]
    tests = read_csv("comparisons.csv", measure=BEST, first="GraphComm")
    assert [row["verdict"] for row in tests] == ["within the noise", "within the noise", "too few seeds"]
    assert float(tests[1]["p"]) < 0.05 < float(tests[1]["p_holm"]) == pytest.approx(3 * float(tests[1]["p"]))
    assert "Holm's correction" in read_text("report.md")


@pytest.mark.parametrize(("seed_count", "expected"), [(2, ["0.91", "0.11"]), (3, ["**0.91**", "0.11"])])
def test_ranking_needs_three_seeds(results, seed_count, expected):
    create_battles(
        results, {"graphcomm": (0.9, 0.92, 0.91)[:seed_count], "qmix": (0.1, 0.12, 0.11)[:seed_count]}, **SHORT
    )
    run_report()
    assert [cell.partition("<br>")[0] for cell in get_markdown_row("| MMM2")[1:]] == expected
    assert read_csv("comparisons.csv")[0]["verdict"] == ("clear" if seed_count == 3 else "too few seeds")
    assert bool(read_csv("aggregates.csv")) == (seed_count == 3)


def test_tied_seeds_have_no_interval(results):
    create_battles(results, {"qmix": (0.875, 0.875)}, **SHORT)
    row = report_cells()[SHORT_TASK, "QMIX"]
    assert (row["mean"], row["low"], row["high"]) == ("0.875", "", "")
    assert "0.88<br>seeds tie<br>n=2" in read_text("report.md")


@pytest.mark.parametrize("statistic", ["mean", "median", "iqm"])
def test_statistic_applies_to_tables_and_curves_and_intervals_stay_in_range(results, statistic):
    rates = np.array([0, 0.1, 0.7, 0.9, 1])
    create_battles(results, {"qmix": rates.tolist()})
    row = report_cells("--statistic", statistic)["MMM2 (2.05M)", "QMIX"]
    expected = {"mean": rates.mean(), "median": 0.7, "iqm": stats.trim_mean(rates, 0.25)}[statistic]
    (point,) = read_csv("curves.csv", step="2040000")
    assert float(row[statistic]) == float(point[statistic]) == pytest.approx(expected)
    assert bool(row["paper"]) == (statistic == "mean")
    if statistic == "median":
        assert select_fields(row, "low", "high") == select_fields(point, "low", "high") == [0.1, 0.9]
    assert all(0 <= float(row["low"]) <= float(row["high"]) <= 1 for row in read_csv("curves.csv"))


def test_band_of_two_seeds_is_their_range_and_smoothing_is_a_centered_average(results):
    create_battles(results, {"qmix": (0.3, 0.9)}, **SHORT)
    run_report("--smooth=3")
    points = [select_fields(row, "mean", "low", "high") for row in read_csv("curves.csv")[-3:]]
    assert np.array(points) == pytest.approx(np.array([[0.2, 0.1, 0.3], [0.3, 0.15, 0.45], [0.45, 0.225, 0.675]]))
    assert {row["mean"] for row in read_csv("tables.csv", measure=BEST)} == {"0.6"}


def test_a_test_that_spans_several_intervals_counts_once(results):
    run = create_battle(results, 1, 0, t_max=1000, test_interval=10)
    points = ((0, 0), (910, 0.2), (1003, 0.8))
    lines = [
        {"step": step, "time": "2027-01-01T00:00:00", "metrics": {"test_return_mean": value}} for step, value in points
    ]
    (run.folder / "metrics.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    (row,) = report_cells(measure="Return, mean of the late tests").values()
    assert row["mean"] == "0.5"


def test_per_seed_values_and_thresholds(results):
    create_battles(results, {"qmix": (0.9, 0.2, 0.8), "vdn": (0.9, 0.1, 0.1)}, **SHORT)
    assert report_cells(measure=FINAL)[SHORT_TASK, "QMIX"]["mean"].startswith("0.31666")
    keys = "seed", "final", "mean_late", "best_late", "steps_to_threshold", "seconds_to_threshold"
    assert [[row[key] for key in keys] for row in read_csv("per_seed.csv", method="QMIX")] == [
        ["0", "0.45", "0.675", "0.9", "1800", "90"],
        ["1", "0.1", "0.15", "0.2", "", ""],
        ["2", "0.4", "0.6", "0.8", "1800", "90"],
    ]
    rows = read_csv("thresholds.csv")
    assert [(row["steps"], row["seconds"], row["reached"]) for row in rows] == [("1800", "90", "2"), ("", "", "1")]
    assert "| 1.8k<br>90.0 s<br>2 of 3 seeds | not reached<br>1 of 3 seeds |" in read_text("report.md")
    run_report("--threshold=0.1")
    assert [row["reached"] for row in read_csv("thresholds.csv")] == ["3", "3"]


def test_time_excludes_the_pause_before_a_resume(results):
    resume_time = START_TIME.replace(second=28).isoformat()
    create_battle(results, 1, 1, metadata={"resumes": [{"time": resume_time}]}, **SHORT)
    run_report("--x=time")
    assert [float(row["seconds"]) for row in read_csv("curves.csv")[:5]] == [0, 10, 20, 22, 32]


def test_any_logged_metric_can_be_reported_and_is_ranked_only_with_a_direction(results, capsys):
    for algorithm, loss in (("qmix", 0.001), ("vdn", 0.005)):
        for seed in range(3):
            curves = {"my_loss": [None] + [loss * (1 + seed / 100)] * 10}
            create_battle(results, seed, 0.5, algorithm, curves=curves, **SHORT)
    row = report_cells("--metric=my_loss", measure="my_loss, final value")[SHORT_TASK, "QMIX"]
    assert (float(row["mean"]), "**" in read_text("report.md")) == (pytest.approx(0.00101), False)
    run_report("--metric=my_loss", "--better=lower")
    assert get_markdown_row("| MMM2")[1].startswith("**0.0010**")
    assert float(read_csv("improvement.csv", first="QMIX")[0]["probability"]) == 1
    assert main(["report", "--metric=my_los"]) == 2
    assert "'my_loss'" in capsys.readouterr().err


def test_hyperparameter_grid_has_a_row_for_each_setting_in_numeric_order(results):
    for lr in (1e-3, 5e-5, 5e-4):
        for gamma in (0.9, 0.99):
            create_battle(results, 1, 0.5, lr=lr, gamma=gamma, **SHORT)
    run_report()
    titles = [line.split(" | ")[0][2:] for line in read_text("report.md").splitlines() if line.startswith("| QMIX")]
    assert titles == [f"QMIX (gamma={gamma}, lr={lr})" for gamma in (0.9, 0.99) for lr in (5e-5, 5e-4, 1e-3)]


def test_cells_of_a_sweep_without_runs_are_missing(results):
    for map_name in ("MMM2", "3s5z"):
        create_battle(results / "graphcomm_table1", 1, 0.5, map_name=map_name)
    run_report("graphcomm_table1")
    rows = read_csv("tables.csv", measure=LATE_MEAN)
    assert (len(rows), sum(row["mean"] == "" for row in rows)) == (54, 52)
    assert "missing<br>paper 0.90" in read_text("report.md")


def test_formations_have_a_table_per_scenario(results):
    create_formation(results, "sga", success=0.99)
    create_formation(results, "transfer")
    create_formation(results, "sga", config=build_config("sga", "formation", env_args__n_agents=20))
    cells = report_cells(measure="Collision (%)")
    (paper_task,) = {task for task, method in cells if method == "TRANSFER"}
    assert select_fields(cells[paper_task, "TRANSFER"], "mean", "paper") == [2, 2.6]
    assert [row["paper"] for (task, _), row in cells.items() if "n_agents=20" in task] == [""]
    assert "| SGA-RL | 99.0<br>n=1<br>paper 100.0 | 12.00" in read_text("report.md")
    assert read_text("report.md").count("the paper's Table I\n") == 1


def test_formation_rewards_are_not_ranked(results):
    for seed in range(3):
        create_formation(results, "sga", seed, step_reward=-0.25)
        create_formation(results, "maddpg", seed, success=0, ep_length=60, step_reward=-0.19, collision=1)
    run_report()
    assert [cell.startswith("**") for cell in get_markdown_row("| SGA-RL")[1:5]] == [True, True, False, True]
    assert "**" not in "".join(get_markdown_row("| MADDPG"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("smoke", "no training runs in"),
        ("smok", "not a directory, an archive or a sweep"),
        ("--until=0", "--until should"),
        ("--smooth=-1", "--smooth should"),
        ("--threshold=nan", "--threshold should"),
        ("--better=lower", "needs --metric"),
        ("--x=message_dorp", "message_drop"),
        ("--style=none.yaml", "no style file"),
        ("--out=results/published", "is for published results"),
    ],
)
def test_invalid_arguments_are_rejected(results, arguments, message, capsys):
    create_battle(results, 1, 0.5, "graphcomm", **SHORT)
    assert main(["report", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
