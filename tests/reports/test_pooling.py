"""Which runs share a cell, which count, and how they are labeled."""

import json
import shutil

import pytest

import graphmarl
from benchmarks.synthetic_runs import SIMULATOR
from graphmarl.cli.main import main
from graphmarl.tracking.archive import find_archived_runs
from tests.helpers import CHECKOUT, get_tiny_settings
from tests.reports.helpers import (
    FINAL,
    OUTPUT,
    create_battle,
    describe_code,
    read_csv,
    read_text,
    report_cells,
    run_report,
)

pytestmark = pytest.mark.usefixtures("without_figures")
SHORT = {"t_max": 2000, "test_interval": 200}
TASK = "MMM2 (2.05M)"
TEXT_FILES = ("report.md", "report.html", "tables.tex", "tables.csv", "curves.csv", "per_seed.csv", "marl_eval.json")


def summarize_cells(*arguments):
    return {method: (row["mean"], row["seeds"]) for (_, method), row in report_cells(*arguments).items()}


def read_all_formats(capsys):
    return [capsys.readouterr().out, *(read_text(name).replace("\\_", "_") for name in TEXT_FILES)]


@pytest.fixture
def published(results, tmp_path):
    """Seeds 1 and 2 of QMIX, published in the sweep `study`."""
    for seed in (1, 2):
        create_battle(tmp_path / "ours", seed, 0.8, metadata=describe_code(f"release{seed}"))
    directory = results / "study" / "published"
    assert main(["report", "ours", "--published", "--archive", f"--out={directory}"]) == 0
    return directory


def test_only_seeds_of_one_experiment_are_pooled(results):
    create_battle(results, 1, 0.2, **SHORT)
    create_battle(results, 2, 0.4, threads=7, local_results_path="elsewhere", **SHORT)
    create_battle(results, 3, 1, lr=1e-3, **SHORT)
    create_battle(results, 4, 1, env_args__step_mul=4, **SHORT)
    create_battle(results, 5, 1, environment=SIMULATOR | {"rules_version": 1}, **SHORT)
    create_battle(results, 6, 1, env="sc2", environment={"backend": "sc2", "game_version": "4.10"}, **SHORT)
    create_battle(results, 7, 1, environment=SIMULATOR | {"scenario": {"allies": 3}}, **SHORT)
    create_battle(results, 8, 1, t_max=1000, test_interval=200)
    run_report()
    rows = [row for row in read_csv("tables.csv", measure="Win rate, best late test") if row["mean"]]
    assert sorted((row["seeds"], row["mean"]) for row in rows) == [("1", "0.5"), *[("1", "1")] * 5, ("2", "0.3")]
    assert len({(row["backend"], row["task"], row["method"]) for row in rows}) == 7
    assert {row["backend"] for row in rows} == {
        "sc2 (game version 4.10)",
        "sc2sim (simulator, rules version 1)",
        "sc2sim (simulator, rules version 2)",
    }


def test_excluded_runs_are_listed_with_the_reason(results, capsys):
    create_battle(results, 1, 0.5, **SHORT)
    create_battle(results, 1, 1, **SHORT)
    create_battle(results, 2, 1, point_count=4, status="FAILED", **SHORT)
    create_battle(results, 3, 1, point_count=7, status="INTERRUPTED", **SHORT)
    create_battle(results, 4, 1, stored={"evaluate": True}, **SHORT)
    (create_battle(results, 5, 1, **SHORT).folder / "config.json").write_text("{")
    (create_battle(results, 6, 1, **SHORT).folder / "run.json").write_text("{}")
    create_battle(results, 7, 1, curves={"test_return_mean": [1] * 10 + [None]}, **SHORT)
    shutil.copytree(results / "sacred" / "1", results / "copy" / "1")
    (row,) = report_cells().values()
    assert (row["mean"], row["seeds"], row["failed"]) == ("0.5", "1", "2")
    statuses = ["counted", "repeats a seed", "failed", "interrupted, with tests up to step 1,204", "failed"]
    assert [row["fate"] for row in read_csv("runs.csv")] == statuses
    assert capsys.readouterr().err.count("Skipped") == 2
    assert report_cells("--until=1e3")["MMM2 (1k, test_interval=200)", "QMIX"]["seeds"] == "3"


def test_until_ignores_later_tests_and_hides_the_paper_value(results):
    create_battle(results, 1, 1)
    (row,) = report_cells("--until=2035000").values()
    assert (row["mean"], row["paper"]) == ("0", "")


def test_code_versions_are_pooled_only_on_request(results, capsys):
    for seed, digest in enumerate(("aaaa", "aaaa", "bbbb")):
        create_battle(results, seed, seed / 4, metadata=describe_code(digest))
    assert summarize_cells() == {"QMIX (code=aaaa)": ("0.125", "2"), "QMIX (code=bbbb)": ("0.5", "1")}
    capsys.readouterr()
    assert summarize_cells("--pool-code-versions") == {"QMIX": ("0.25", "3")}
    assert read_csv("tables.csv")[0]["code_versions"] == "2"
    for text in (
        capsys.readouterr().out,
        *map(read_text, ("report.md", "report.html", "tables.tex", "marl_eval.json")),
    ):
        assert "code versions pooled" in text
    assert "code aaaa; 0.3.0, code bbbb" in read_text("report.md")


def test_scenario_file_is_one_row_per_contents(results):
    for seed, (name, digest) in enumerate([("sc.yaml", "a"), ("./sc.yaml", "a"), ("copy.yaml", "a"), ("sc.yaml", "b")]):
        metadata = {"input_files": {"map_name": {"name": name.removeprefix("./"), "digest": digest, "sha256": digest}}}
        create_battle(results, seed, 1, stored={"env_args": {"map_name": name}}, metadata=metadata)
    cells = report_cells()
    assert sorted(row["seeds"] for row in cells.values()) == ["1", "3"]
    assert all(task.startswith("sc.yaml (2.05M, contents=") for task, _ in cells)


def test_continued_seeds_of_one_experiment_share_a_column(results):
    for seed, experiment in enumerate(("aaaa", "aaaa", "bbbb")):
        origin = {"uid": str(seed), "experiment": experiment, "stage": 0, "code_versions": []}
        create_battle(results, 1, 1, stored={"checkpoint_path": f"results/sacred/{seed}"}, metadata={"origin": origin})
    cells = report_cells()
    assert [(row["seeds"], row["paper"]) for row in cells.values()] == [("2", ""), ("1", "")]


def test_trained_continued_and_evaluated_runs_are_pooled_by_their_records():
    settings = get_tiny_settings("graphcomm") | {"t_max": 50, "threads": 1}
    for seed in (1, 2):
        run = graphmarl.train("graphcomm", "sc2sim", settings | {"seed": seed}, quiet=True)
        continuation = {"seed": seed, "t_max": 150, "checkpoint_path": run.folder}
        graphmarl.train("graphcomm", "sc2sim", settings | continuation, quiet=True)
        for drop in (0, 1):
            graphmarl.evaluate(run, 2, {"message_drop": drop}, quiet=True)
    assert [row["seeds"] for row in report_cells().values()] == ["2", "2"]
    assert [row["seeds"] for row in report_cells("--x=message_drop", measure=FINAL).values()] == ["2", "2"]


@pytest.mark.parametrize(
    ("options", "departure"),
    [
        ({"mixer": "vdn"}, "mixer=vdn"),
        ({"recipes": ["tuned"]}, "optimizer=soap"),
        ({"recipes": ["tuned"], "overlap": False}, "overlap=false"),
        ({"env_args__heuristic_ai": True}, "heuristic_ai=true"),
        ({"test_nepisode": 8}, "test_nepisode=8"),
        ({"label": "Ours", "gamma": 0.5}, "gamma=0.5"),
        ({"name": "mine", "double_q": False}, "double_q=false"),
        ({"lr": 0.1, "gamma": 0.5, "target_update_interval": 7, "epsilon_anneal_time": 9}, "epsilon_anneal_time=9"),
        ({"metadata": describe_code("aaaa", plugin="patch")}, "plugin=patch"),
    ],
)
def test_every_format_names_a_departure_and_omits_the_paper_value(results, capsys, options, departure):
    create_battle(results, 1, 0.5, **options)
    (row,) = report_cells().values()
    assert row["paper"] == ""
    assert all(departure in text for text in read_all_formats(capsys))


def test_titles_have_the_recipe_the_label_or_only_the_changed_key(results):
    create_battle(results, 1, 0.5, "graphcomm", recipes=["tuned"])
    create_battle(results, 1, 0.5)
    create_battle(results, 1, 0.5, mixer="qatten")
    create_battle(results, 1, 0.5, "vdn", label="Ours")
    create_battle(results, 1, 0.5, "iql", mixer="vdn", target_update_interval=7, epsilon_anneal_time=9)
    cells = report_cells()
    assert {key: row["paper"] for key, row in cells.items()} == {
        (TASK, "GraphComm (tuned)"): "",
        (TASK, "QMIX"): "0.65",
        (TASK, "QMIX (mixer=qatten)"): "",
        (TASK, "Ours"): "0.05",
        (TASK, "IQL (mixer=vdn) [a]"): "",
    }


def test_key_that_an_old_run_lacks_is_no_departure(results):
    run = create_battle(results, 1, 0.5)
    old_config = {key: value for key, value in run.config.items() if key not in ("td_lambda", "overlap", "double_q")}
    (run.folder / "config.json").write_text(json.dumps(old_config))
    create_battle(results, 2, 0.5)
    (row,) = report_cells().values()
    assert (row["method"], row["seeds"], row["paper"], row["departures"]) == ("QMIX", "2", "0.65", "")


def test_published_runs_are_used_only_on_request(published, results, capsys):
    assert main(["report"]) == main(["report", "study"]) == 2
    assert "add --published" in capsys.readouterr().err
    contents = {path: path.read_bytes() for path in published.iterdir()}
    create_battle(results / "study", 1, 0, metadata=describe_code("mine"))
    assert summarize_cells() == {"QMIX": ("0", "1")}
    assert main(["report", "study", "--archive"]) == main(["report", "study", "--published", "--archive"]) == 0
    assert summarize_cells() == {"QMIX": ("0", "1")}
    assert {path: path.read_bytes() for path in published.iterdir()} == contents


def test_published_runs_add_seeds_to_the_users_and_are_labeled(published, results):
    for seed in (2, 3):
        create_battle(results, seed, 0.2, metadata=describe_code("mine"))
    create_battle(results, 1, 0, metadata=describe_code("broken", plugin="patch"))
    assert summarize_cells("--published") == {"QMIX": ("0.4", "3"), "QMIX (plugin=patch)": ("0", "1")}
    assert read_csv("tables.csv", method="QMIX")[0]["published"] == "1"
    assert all("n=3, 1 published" in read_text(name) for name in ("report.md", "report.html", "tables.tex"))
    assert "published seed 2: repeats a seed" in read_text("report.md")


def test_version_1_copy_of_a_published_run_is_not_the_users(published, results):
    entry = json.loads(read_text("archive.jsonl", published).splitlines()[0])
    old_entry = {key: entry[key] for key in ("id", "config", "record", "metrics")} | {"version": 1}
    (results / "study" / "archive.jsonl").write_text(json.dumps(old_entry))
    assert main(["report"]) == 2


def test_named_archive_is_read_and_stays_labeled(published, tmp_path):
    shutil.copy(published / "archive.jsonl", tmp_path / "copy.jsonl")
    for source in (published, "copy.jsonl"):
        assert summarize_cells(source) == {"QMIX": ("0.8", "2")}
        assert "published runs" in read_text("tables.tex")


def test_own_archive_rebuilds_the_report_and_only_grows(results):
    create_battle(results, 1, 0.5, local_results_path="/secret/directory", **SHORT)
    assert main(["report", "--archive"]) == 0
    shutil.rmtree(results / "sacred")
    run_report()
    assert all(read_text(name) == read_text(name, results / "report") for name in TEXT_FILES)
    create_battle(results, 2, 0.7, **SHORT)
    assert main(["report", str(results / "sacred"), "--out", str(results / "report"), "--archive"]) == 0
    shutil.rmtree(results / "sacred")
    assert summarize_cells() == {"QMIX": ("0.6", "2")}
    assert "secret" not in read_text("archive.jsonl", results / "report")


@pytest.mark.parametrize("directory", sorted(CHECKOUT.glob("results/*/published")), ids=lambda path: path.parent.name)
def test_published_tables_rebuild_from_their_archives(directory):
    assert all(run.is_published for run in find_archived_runs(directory))
    run_report(directory)
    committed = [row for row in read_csv("tables.csv", directory) if row["mean"]]
    assert [row for row in read_csv("tables.csv", OUTPUT) if row["mean"]] == committed
