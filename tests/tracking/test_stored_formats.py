"""Runs that earlier releases wrote must still open. Never regenerate these directories."""

import shutil

import pytest

import graphmarl
from graphmarl.config.load import load_stored
from graphmarl.errors import ConfigError
from graphmarl.tracking.archive import find_archived_runs
from graphmarl.tracking.identity import build_identity, get_experiment_settings, get_identity, get_metadata
from graphmarl.tracking.run_directory import Run
from tests.helpers import CHECKOUT


def test_a_run_of_format_1_opens_and_its_weights_load(tmp_path):
    run = Run(CHECKOUT / "tests" / "data" / "format_1" / "1")
    assert (run.status, run.metrics["test_return_mean"]["steps"]) == ("COMPLETED", [0, 605])
    assert run.metrics["test_return_mean"]["values"][-1] == pytest.approx(1.9726, abs=1e-4)
    overrides = run.config | {"checkpoint_path": run.folder, "evaluate": True, "local_results_path": tmp_path}
    assert graphmarl.train("graphcomm", "sc2sim", overrides, quiet=True).metrics["test_return_mean"]["steps"] == [605]


def test_an_interrupted_run_of_format_2_resumes_to_the_curve_of_an_uninterrupted_run(tmp_path):
    run = Run(shutil.copytree(CHECKOUT / "tests" / "data" / "format_2" / "1", tmp_path / "sacred" / "1"))
    assert (run.status, run.metrics["loss"]["steps"]) == ("INTERRUPTED", [60, 120])
    loss = graphmarl.resume(run.folder).metrics["loss"]
    assert loss["steps"] == [60, 120, 180, 240]
    assert loss["values"] == pytest.approx([0.167603, 1.020558, 0.210078, 1.276163], rel=1e-3)
    versions = get_identity(run).code_versions
    assert [version.release == graphmarl.__version__ for version in versions] == [False, True]
    assert [version.digest is None for version in versions] == [True, False]


@pytest.mark.parametrize(
    ("edit_log", "is_repaired"),
    [(lambda log: b"\n" + log.replace(b"\n", b"\r\n"), True), (lambda log: log[:-30], False), (lambda _: b"", False)],
)
def test_a_corrupt_log_of_format_2_is_repaired_or_rejected_before_training(tmp_path, edit_log, is_repaired):
    run = Run(shutil.copytree(CHECKOUT / "tests" / "data" / "format_2" / "1", tmp_path / "sacred" / "1"))
    (run.folder / "metrics.jsonl").write_bytes(edit_log((run.folder / "metrics.jsonl").read_bytes()))
    if is_repaired:
        assert graphmarl.resume(run).metrics["loss"]["steps"] == [60, 120, 180, 240]
    else:
        with pytest.raises(ConfigError, match=r"lacks entries.*checkpoint_path="):
            graphmarl.resume(run)
        assert run.status == "INTERRUPTED"


def test_a_run_of_format_2_resumes_with_soap_and_pending_episodes(tmp_path):
    directory = shutil.copytree(CHECKOUT / "tests" / "data" / "format_2" / "2", tmp_path / "sacred" / "2")
    assert graphmarl.resume(directory).metrics["loss"]["values"] == pytest.approx(
        [0.196716, 0.102069, 0.132486], rel=1e-3
    )


def test_an_interrupted_run_of_format_3_resumes_to_the_curve_of_an_uninterrupted_run(tmp_path):
    directory = shutil.copytree(CHECKOUT / "tests" / "data" / "format_3" / "1", tmp_path / "sacred" / "1")
    loss = graphmarl.resume(directory, allow_code_change=True).metrics["loss"]
    assert loss["values"] == pytest.approx([0.232398, 1.287447, 0.306505, 1.499609], rel=1e-3)


def test_an_archive_of_version_1_opens():
    (run,) = find_archived_runs(CHECKOUT / "tests" / "data" / "format_2")
    assert (run.record["status"], run.config["name"]) == ("COMPLETED", "graphcomm")
    assert run.metrics["test_return_mean"]["values"][-1] == pytest.approx(-11.4776, abs=1e-4)


def test_a_new_seed_counts_with_the_published_runs_whatever_keys_were_added_since():
    runs = find_archived_runs(CHECKOUT / "results")
    assert len(runs) > 10
    for run in runs:
        new_seed = load_stored(run.config, {"seed": 99}).as_dict()
        assert build_identity(new_seed, get_metadata(run.record)) == get_identity(run)
        assert get_identity(run).settings.keys() >= get_experiment_settings(new_seed).keys()
