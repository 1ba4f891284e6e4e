import logging
import os

import pytest

from graphmarl.cli.main import main
from graphmarl.tracking.run_directory import Run
from tests.helpers import call_at_step


@pytest.fixture
def train(tmp_path, monkeypatch, capfd):
    def train(arguments, exit_code=0):
        command = "--config=iql --env-config=sc2sim with t_max=1 test_nepisode=1 batch_size_run=1"
        assert main([*command.split(), *arguments.split()]) == exit_code
        return "".join(capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    yield train
    logging.getLogger("graphmarl").setLevel(logging.NOTSET)


@pytest.mark.parametrize(
    "arguments",
    [
        "-F store -n mine -c note -p -f -l INFO",
        "--file_storage=store --name=mine --comment=note --print-config --force",
    ],
)
def test_the_storage_name_and_comment_are_sacreds(train, tmp_path, arguments):
    output = train(arguments)
    record = Run.find(1, "store").record
    assert (record["experiment"]["name"], record["meta"]["comment"], record["status"]) == ("mine", "note", "COMPLETED")
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert output.index("t_max: 1\n") < output.index("Before training")


def test_an_unobserved_run_stores_nothing(train, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHMARL_MONGO_URL", "not a URL")
    assert "Final test" in train("-u")
    assert "conflicts with save_model=True" in train("save_model=True --unobserved", exit_code=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", ["-l warning", "--loglevel=40"])
def test_a_log_level_above_info_hides_progress(train, arguments):
    assert train(arguments) == ""
    assert "Final test" in (Run.find(1).folder / "cout.txt").read_text()


@pytest.mark.parametrize(("mode", "counts"), [("no", [0, 0]), ("sys", [1, 0])])
def test_capture_copies_other_output_and_repeats_none_of_ours(train, monkeypatch, mode, counts):
    call_at_step(monkeypatch, 0, lambda: (print("from Python"), os.write(1, b"from C\n")))
    assert "from Python" in train(f"--capture={mode}")
    log = (Run.find(1).folder / "cout.txt").read_text()
    assert [log.count(text) for text in ("from Python", "from C", "Final test")] == [*counts, 1]


def test_capturing_file_descriptors_repeats_none_of_our_output(train):
    assert train("-C fd").count("Final test") == (Run.find(1).folder / "cout.txt").read_text().count("Final test") == 1


def test_force_does_not_accept_an_unknown_key(train):
    assert "Unknown key 'tmax'" in train("tmax=5 --force", exit_code=2)
